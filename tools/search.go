package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxMatches    = 200
	maxMatchBytes = 400

	noMatches = "[No matches.]"
)

type searchArguments struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression (RE2), matched against each line."`
	Path       string `json:"path,omitempty" jsonschema:"The file or folder to search. The default is the root folder."`
	Glob       string `json:"glob,omitempty" jsonschema:"Search only files whose name matches, such as *.go."`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

// SearchText returns search_text, a read that searches the files under root.
func SearchText(root string) stretto.Tool {
	return stretto.NewTool("search_text",
		"Search files for a regular expression. Returns path:line:text. Skips binary files, links, .git and node_modules.",
		func(ctx context.Context, in searchArguments) (string, error) {
			if in.IgnoreCase {
				in.Pattern = "(?i)" + in.Pattern
			}
			pattern, err := regexp.Compile(in.Pattern)
			if err != nil {
				return "", err
			}
			s := &search{pattern: pattern, glob: cmp.Or(strings.TrimPrefix(in.Glob, "**/"), "*")}
			if _, err := path.Match(s.glob, ""); err != nil || strings.ContainsAny(s.glob, "/{") {
				return "", fmt.Errorf("glob %q is not one pattern for a file's name, such as *.go; give the folder as path", in.Glob)
			}
			out, err := inFolder(ctx, root, in.Path, stretto.Read, func(f *folder, name string) (string, error) {
				return s.run(ctx, f, filepath.ToSlash(name))
			})
			return orEmpty(in.Path, noMatches, out, err)
		}, readOnly)
}

type search struct {
	pattern    *regexp.Regexp
	glob       string
	matches    []string
	incomplete int // files and folders that could not be searched in full
}

func (s *search) run(ctx context.Context, f *folder, start string) (string, error) {
	err := fs.WalkDir(f.FS(), start, func(name string, e fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil && name == start:
			return err
		case err != nil:
			s.incomplete++
		case len(s.matches) > maxMatches:
			return fs.SkipAll
		case e.IsDir() && name != start && (e.Name() == ".git" || e.Name() == "node_modules" || f.hidden(name)):
			return fs.SkipDir
		case e.Type().IsRegular():
			if ok, _ := path.Match(s.glob, e.Name()); ok && !s.file(ctx, f, name) {
				s.incomplete++
			}
		}
		return nil
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return "", err
	}
	out := cmp.Or(strings.Join(s.matches[:min(len(s.matches), maxMatches)], "\n"), noMatches)
	if len(s.matches) > maxMatches {
		out += fmt.Sprintf("\n[Stopped after %d matches: narrow the search.]", maxMatches)
	}
	if s.incomplete > 0 {
		out += fmt.Sprintf("\n[%d files or folders could not be searched in full.]", s.incomplete)
	}
	return validText(out), nil
}

// file searches one file, and reports whether it could be read in full.
func (s *search) file(ctx context.Context, f *folder, name string) bool {
	file, err := f.open(name, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	r := textReader(file)
	if isBinary(r) {
		return true
	}
	whole := true
	for n := 1; len(s.matches) <= maxMatches; n++ {
		line, cut, err := readLine(ctx, r)
		if err != nil {
			return whole && errors.Is(err, io.EOF)
		}
		whole = whole && !cut
		// Matching on a credential, or cutting one short, would give it away.
		line = []byte(f.secrets.Blank(string(bytes.TrimRight(line, "\r\n"))))
		if at := s.pattern.FindIndex(line); at != nil {
			s.matches = append(s.matches, fmt.Sprintf("%s:%d:%s", name, n, excerpt(line, at[0])))
		}
	}
	return whole
}

// excerpt shortens a long line to the part around at.
func excerpt(line []byte, at int) string {
	if from := at - maxMatchBytes/2; len(line) > maxMatchBytes && from > 0 {
		return "…" + text.Clip(strings.ToValidUTF8(string(line[from:]), ""), maxMatchBytes)
	}
	return text.Clip(string(line), maxMatchBytes)
}
