package tools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

const skillFile = "SKILL.md"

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
			return readFile(ctx, filepath.Join(dir, in.Name), readArguments{Path: cmp.Or(in.File, skillFile)})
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
	skill, err := readFile(context.Background(), dir, readArguments{Path: skillFile})
	rest, ok := strings.CutPrefix(skill.Text, "---")
	if err != nil || !ok {
		return ""
	}
	front, _, _ := strings.Cut(rest, "\n---")
	var meta struct{ Description string }
	if yaml.Unmarshal([]byte(front), &meta) != nil {
		// Many skills have an unquoted colon in their description, which is not YAML.
		_, after, _ := strings.Cut(front, "\ndescription:")
		meta.Description, _, _ = strings.Cut(after, "\n")
	}
	if meta.Description == "" {
		return ""
	}
	return ": " + text.Clip(strings.Join(strings.Fields(meta.Description), " "), 1024)
}
