// Package layout checks what a user of each package has to compile.
package layout

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/stretto/stretto"

// heavy is what only those who ask for it should compile, by import path.
var heavy = map[string][]string{
	"server":    {"go.temporal.io/server", "github.com/temporalio/ui-server"},
	"anthropic": {"github.com/anthropics/anthropic-sdk-go"},
	"openai":    {"github.com/openai/openai-go"},
	"gemini":    {"google.golang.org/genai"},
	"mcp":       {"github.com/modelcontextprotocol/go-sdk"},
	"slack":     {"github.com/slack-go"},
	"telegram":  {"github.com/go-telegram"},
	"discord":   {"github.com/disgoorg"},
	"goldmark":  {"github.com/yuin/goldmark"},
	"sqlite":    {"modernc.org/sqlite"},
	"postgres":  {"github.com/jackc/pgx"},
}

// libraryPackages lists the folders of Go files that users may import or copy.
// It also shows go test's cache what these tests depend on, which a subprocess does not.
func libraryPackages(t *testing.T) (folders []string) {
	t.Helper()
	root := os.DirFS("../..")
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case entry.IsDir() && (under(name, "cmd", "tests", "bench") || entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) == ".go" || name == "go.mod":
			if folder := "./" + path.Dir(name); !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
			_, err = fs.Stat(root, name)
		}
		return err
	}))
	return folders
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = "../..", &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return string(out)
}

// dependencies lists all that each package imports, directly or not, by its
// folder. The root package is under "".
func dependencies(t *testing.T, args ...string) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for line := range strings.Lines(goCommand(t, append([]string{"list", "-deps", "-f", `{{.ImportPath}}|{{join .Deps "|"}}`}, args...)...)) {
		paths := strings.Split(strings.TrimSpace(line), "|")
		if folder, ours := strings.CutPrefix(paths[0], module); ours {
			all[strings.TrimPrefix(folder, "/")] = paths[1:]
		}
	}
	require.NotEmpty(t, all)
	return all
}

func under(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

func heavyIn(deps []string) (names []string) {
	for name, roots := range heavy {
		if slices.ContainsFunc(deps, func(dep string) bool { return under(dep, roots...) }) {
			names = append(names, name)
		}
	}
	return names
}

func TestTheRootPackageImportsOnlyTheSchemaLibraries(t *testing.T) {
	for dep := range strings.FieldsSeq(goCommand(t, "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".")) {
		assert.True(t, under(dep, module, "github.com/google/jsonschema-go", "github.com/santhosh-tekuri/jsonschema/v6", "golang.org/x/text"), "the root package imports %s", dep)
	}
}

func TestEachLibraryPackagePullsInOnlyWhatItIsFor(t *testing.T) {
	// Any package that is not here, such as client, worker or gateway, pulls in none.
	want := map[string][]string{
		"model/anthropic":    {"anthropic"},
		"model/openai":       {"openai"},
		"model/gemini":       {"gemini"},
		"channel":            {"goldmark"},
		"channel/slack":      {"goldmark", "slack"},
		"channel/telegram":   {"goldmark", "telegram"},
		"channel/discord":    {"goldmark", "discord"},
		"store/sqlite":       {"sqlite"},
		"store/postgres":     {"postgres"},
		"tools/mcp":          {"mcp"},
		"agentsfile":         {"anthropic", "openai", "gemini", "mcp"},
		"strettotest/attach": {"sqlite"},
	}
	all := dependencies(t, libraryPackages(t)...)
	for folder := range want {
		require.Contains(t, all, folder)
	}
	for folder, deps := range all {
		switch {
		case slices.Contains(strings.Split(folder, "/"), "internal"):
		case folder == "strettotest/local":
			assert.Contains(t, heavyIn(deps), "server")
		case under(folder, "examples"):
			assert.NotContains(t, heavyIn(deps), "server", folder)
		default:
			assert.ElementsMatch(t, want[folder], heavyIn(deps), "package %q", folder)
		}
	}
}

func TestTheCorePackagesTestsDoNotLinkTheServer(t *testing.T) {
	for folder, deps := range dependencies(t, "-test", ".", "./client", "./worker", "./workflows", "./gateway", "./strettotest/attach") {
		assert.NotContains(t, heavyIn(deps), "server", folder)
	}
}

// With a replace or exclude directive, go install refuses the module.
func TestGoModCanBeInstalledFrom(t *testing.T) {
	var file struct {
		Module           struct{ Path string }
		Replace, Exclude []any
	}
	require.NoError(t, json.Unmarshal([]byte(goCommand(t, "mod", "edit", "-json")), &file))
	assert.Equal(t, module, file.Module.Path)
	assert.Empty(t, file.Replace)
	assert.Empty(t, file.Exclude)
}
