package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/tools/internal/wire"
)

const (
	maxReadBytes = 1 << 20  // of text in one result, and of one line
	maxFileBytes = 20 << 20 // of a file that is held whole
	maxEntries   = 2000

	emptyFolder = "[The folder is empty.]"
)

var readOnly = stretto.ToolOptions{Effect: stretto.Read}

type readArguments struct {
	Path   string `json:"path" jsonschema:"The file's path, relative to the root folder."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to return, counted from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most lines to return."`
}

// ReadFile returns read_file, a read of text, images and PDFs under root.
//
// No file tool can leave its root, by a symbolic link or otherwise, or see into
// a folder that is named .stretto or that STRETTO_DATA_DIR names.
//
// A root such as "data/{scope.tenant}" gives each scope a folder of its own, made
// at its first write. A call fails if its scope lacks the key, or has a value that
// is not a plain name.
func ReadFile(root string) stretto.Tool {
	return stretto.NewTool("read_file", "Read a text file, an image or a PDF.",
		func(ctx context.Context, in readArguments) (stretto.Result, error) {
			return readFile(ctx, root, in)
		}, readOnly)
}

func readFile(ctx context.Context, root string, in readArguments) (stretto.Result, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return stretto.Result{}, errors.New("offset and limit cannot be negative")
	}
	return inFolder(ctx, root, in.Path, stretto.Read, func(f *folder, name string) (stretto.Result, error) {
		file, err := f.open(name, 0)
		if err != nil {
			return stretto.Result{}, err
		}
		defer file.Close()
		r := textReader(file)
		head, _ := r.Peek(512)
		if wire.IsMedia(http.DetectContentType(head)) {
			data, err := readAll(r, "the file", maxFileBytes)
			return result(data, ""), err
		}
		if isBinary(r) {
			return stretto.Result{}, errBinary
		}
		lines, err := readLines(ctx, r, max(in.Offset, 1), in.Limit)
		return stretto.Result{Text: validText(lines)}, err
	})
}

func readLines(ctx context.Context, r *bufio.Reader, first, limit int) (string, error) {
	var out strings.Builder
	for n := 1; ; n++ {
		line, cut, err := readLine(ctx, r)
		switch {
		case errors.Is(err, io.EOF) && first > 1 && n <= first:
			return "", fmt.Errorf("offset %d is past the end: the file has %d lines", first, n-1)
		case errors.Is(err, io.EOF):
			return out.String(), nil
		case err != nil:
			return "", err
		case n < first:
			continue
		case n > first && (n-first == limit || out.Len()+len(line) > maxReadBytes):
			return fmt.Sprintf("%s[The file goes on: continue with offset %d.]", &out, n), nil
		}
		out.Write(line)
		if cut {
			fmt.Fprintf(&out, "\n[Line %d is cut at %d bytes.]\n", n, maxReadBytes)
		}
	}
}

// readLine returns the next line with its ending, less what is past maxReadBytes.
func readLine(ctx context.Context, r *bufio.Reader) (line []byte, cut bool, err error) {
	for ctx.Err() == nil {
		piece, err := r.ReadSlice('\n')
		if room := maxReadBytes - len(line); len(piece) > room {
			piece, cut = piece[:room], true
		}
		line = append(line, piece...)
		if errors.Is(err, io.EOF) && len(line) > 0 {
			err = nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, cut, err
		}
	}
	return nil, false, ctx.Err()
}

// textReader reads r as UTF-8, or as its byte-order mark says.
func textReader(r io.Reader) *bufio.Reader {
	return bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

var errBinary = errors.New("a binary file, not text")

func isBinary(r *bufio.Reader) bool {
	head, _ := r.Peek(r.Size())
	return bytes.IndexByte(head, 0) >= 0
}

func readAll(r io.Reader, what string, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, tooLarge(what, limit)
	}
	return data, err
}

type listArguments struct {
	Path string `json:"path,omitempty" jsonschema:"The folder's path, relative to the root folder. The default is the root."`
}

// ListDirectory returns list_directory, a read of the folders under root.
func ListDirectory(root string) stretto.Tool {
	return stretto.NewTool("list_directory", "List a folder, one entry per line. Folders end in /, links in @, and files show their size.",
		func(ctx context.Context, in listArguments) (string, error) {
			out, err := inFolder(ctx, root, in.Path, stretto.Read, listDirectory)
			return orEmpty(in.Path, emptyFolder, out, err)
		}, readOnly)
}

func listDirectory(f *folder, name string) (string, error) {
	dir, err := f.open(name, fs.ModeDir)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	var lines []string
	for _, e := range entries[:min(len(entries), maxEntries)] {
		if !f.hidden(filepath.Join(name, e.Name())) {
			lines = append(lines, validText(e.Name())+entrySuffix(e))
		}
	}
	slices.Sort(lines)
	if len(entries) > maxEntries {
		lines = append(lines, fmt.Sprintf("[The folder has more entries than these %d.]", maxEntries))
	}
	return cmp.Or(strings.Join(lines, "\n"), emptyFolder), nil
}

func entrySuffix(e fs.DirEntry) string {
	switch e.Type() {
	case fs.ModeDir:
		return "/"
	case fs.ModeSymlink:
		return "@"
	case 0:
		if info, err := e.Info(); err == nil {
			return fmt.Sprintf(" (%d bytes)", info.Size())
		}
	}
	return ""
}
