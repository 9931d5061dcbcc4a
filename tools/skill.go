package tools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

const (
	skillFile = "SKILL.md"
	// The format allows 1,024 characters.
	maxSkillDescription = 1024 * utf8.UTFMax
)

type skillArguments struct {
	Name string `json:"name" jsonschema:"The skill's name."`
	File string `json:"file,omitempty" jsonschema:"Another file in the skill's folder, if its instructions refer to one."`
}

// UseSkill returns use_skill, a read that loads dir/NAME/SKILL.md. The tool's
// description lists the skills that dir holds now, each with the description in
// its front matter; their text is read at each call.
func UseSkill(dir string) stretto.Tool {
	description := "Load a skill: instructions for one kind of task. Load it before starting such a task. The skills:"
	for _, name := range skillNames(dir) {
		description += "\n- " + name + skillSummary(filepath.Join(dir, name))
	}
	return stretto.NewTool("use_skill", description,
		func(ctx context.Context, in skillArguments) (stretto.Result, error) {
			if names := skillNames(dir); !slices.Contains(names, in.Name) {
				return stretto.Result{}, fmt.Errorf("there is no skill %q; the skills are: %s", in.Name, cmp.Or(strings.Join(names, ", "), "none"))
			}
			folder, err := filepath.Abs(filepath.Join(dir, in.Name))
			if err != nil {
				return stretto.Result{}, err
			}
			file := cmp.Or(in.File, skillFile)
			res, err := readFile(ctx, folder, readArguments{Path: file})
			if err == nil && file == skillFile {
				res.Text += "\n\n[Paths in this skill are relative to its folder: " + folder + "]"
			}
			return res, err
		}, readOnly)
}

func skillNames(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // a missing folder has no skills
	for _, e := range entries {
		if _, err := os.Stat(filepath.Join(dir, e.Name(), skillFile)); err == nil {
			names = append(names, e.Name())
		}
	}
	return names
}

func skillSummary(dir string) string {
	skill, _ := readFile(context.Background(), dir, readArguments{Path: skillFile}) // a call says why it cannot be read
	description := strings.Join(strings.Fields(skillDescription(skill.Text)), " ")
	if description == "" {
		return ""
	}
	return ": " + text.Clip(description, maxSkillDescription)
}

var (
	descriptionKey = regexp.MustCompile(`(?i)^["']?description["']?\s*:`)
	blockHeader    = regexp.MustCompile(`^[>|][-+\d]*\s*(#.*)?\n`)
)

// skillDescription reads that one entry of the front matter, because the whole
// is often not YAML, as with "argument-hint: [city] [days]".
func skillDescription(skill string) string {
	rest, ok := strings.CutPrefix(strings.TrimSpace(strings.ReplaceAll(skill, "\r", "\n")), "---")
	if !ok {
		return ""
	}
	front, _, _ := strings.Cut(rest, "\n---")
	var value []string
	margin := -1 // the indentation of the keys
	for line := range strings.Lines(front) {
		words := strings.TrimLeftFunc(line, unicode.IsSpace)
		indent := len(line) - len(words)
		if words == "" || words[0] == '#' && (value == nil || indent <= margin) {
			continue
		}
		if margin < 0 {
			margin = indent
		}
		if value != nil && indent <= margin {
			break
		}
		if key := descriptionKey.FindString(words); value != nil {
			value = append(value, words)
		} else if key != "" && indent <= margin {
			value = []string{words[len(key):]}
		}
	}
	written := strings.TrimSpace(strings.Join(value, " "))
	// Only quoted text needs YAML, which would refuse a colon in plain text and cut it at a #.
	var unquoted string
	if strings.IndexAny(written, `"'`) == 0 && yaml.Unmarshal([]byte(written), &unquoted) == nil {
		return unquoted
	}
	return blockHeader.ReplaceAllString(written, "")
}
