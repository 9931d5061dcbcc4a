package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
)

type args = map[string]any

const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"

// call runs a tool as a worker would: only if it and its arguments are valid.
func call(ctx context.Context, tool stretto.Tool, arguments args) (stretto.Result, error) {
	raw, err := json.Marshal(arguments)
	if err == nil {
		err = tool.Validate()
	}
	if err == nil {
		err = schema.Validate(tool.Schema, raw)
	}
	if err != nil {
		panic(err)
	}
	return tool.Run(ctx, raw)
}

func succeeds(t *testing.T, tool stretto.Tool, arguments args) string {
	t.Helper()
	res, err := call(t.Context(), tool, arguments)
	require.NoError(t, err)
	return res.Text
}

func fails(t *testing.T, tool stretto.Tool, arguments args) error {
	t.Helper()
	_, err := call(t.Context(), tool, arguments)
	require.Error(t, err, "%s %v", tool.Name, arguments)
	return err
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
	}
	return root
}

func contents(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func TestBuiltInToolsHaveSafePolicies(t *testing.T) {
	for _, tool := range []stretto.Tool{ReadFile("."), ListDirectory("."), SearchText("."), FetchURL(FetchOptions{}), UseSkill(".")} {
		assert.Equal(t, stretto.Read, tool.Effect, tool.Name)
	}
	shell := RunShell(ShellOptions{})
	for _, tool := range []stretto.Tool{WriteFile("."), EditFile("."), shell} {
		assert.Equal(t, stretto.Write, tool.Effect, tool.Name)
	}
	assert.True(t, shell.Approval(t.Context(), stretto.Call{}))
}

func TestReadFileReturnsTextByLines(t *testing.T) {
	root := tree(t, map[string]string{"a.txt": "one\ntwo\nthree", "empty": "", "wide.txt": "\xff\xfeh\x00i\x00", "bin": "a\x00b"})
	read := ReadFile(root)
	assert.Equal(t, "one\ntwo\nthree", succeeds(t, read, args{"path": "a.txt"}))
	assert.Equal(t, "three", succeeds(t, read, args{"path": filepath.Join(root, "a.txt"), "offset": 3}))
	assert.Equal(t, "two\n[The file goes on: continue with offset 3.]", succeeds(t, read, args{"path": "a.txt", "offset": 2, "limit": 1}))
	assert.Empty(t, succeeds(t, read, args{"path": "empty"}))
	assert.Equal(t, "hi", succeeds(t, read, args{"path": "wide.txt"}))
	assert.ErrorContains(t, fails(t, read, args{"path": "a.txt", "offset": 4}), "the file has 3 lines")
	assert.ErrorIs(t, fails(t, read, args{"path": "bin"}), errBinary)
	assert.ErrorIs(t, fails(t, read, args{"path": "missing"}), os.ErrNotExist)
	assert.ErrorContains(t, fails(t, read, args{"path": "."}), "a folder")
}

func TestReadFileReturnsAnImageAsMedia(t *testing.T) {
	res, err := call(t.Context(), ReadFile(tree(t, map[string]string{"dot": png})), args{"path": "dot"})
	require.NoError(t, err)
	assert.Equal(t, []stretto.Part{stretto.Media("image/png", []byte(png))}, res.Media)
}

func TestFileToolsBoundTheirOutput(t *testing.T) {
	files := map[string]string{
		"lines": strings.Repeat("0123456\n", 300_000),
		"line":  strings.Repeat("x", 5000) + "needle" + strings.Repeat("x", 3*maxReadBytes),
	}
	for i := range maxEntries + 1 {
		files[fmt.Sprint("many/", i)] = ""
	}
	root := tree(t, files)
	for name, note := range map[string]string{"lines": "continue with offset 131073", "line": "Line 1 is cut"} {
		out := succeeds(t, ReadFile(root), args{"path": name})
		assert.Less(t, len(out), maxReadBytes+100)
		assert.Contains(t, out[len(out)-100:], note)
	}
	assert.Contains(t, succeeds(t, SearchText(root), args{"pattern": "0123"}), "lines:200:0123456\n[Stopped after 200 matches")
	found := succeeds(t, SearchText(root), args{"pattern": "needle"})
	assert.Less(t, len(found), 2*maxMatchBytes)
	assert.Regexp(t, `needle.*\n.*could not be searched in full`, found)
	assert.Contains(t, succeeds(t, ListDirectory(root), args{"path": "many"}), "more entries than these 2000")
}

func TestListAndSearch(t *testing.T) {
	root := tree(t, map[string]string{"b.go": "x\r\nHello\r\n", "a/c.md": "hello", ".git/d": "hello", "bin": "hello\x00"})
	assert.Equal(t, ".git/\na/\nb.go (10 bytes)\nbin (6 bytes)", succeeds(t, ListDirectory(root), args{}))
	search := SearchText(root)
	assert.Equal(t, "a/c.md:1:hello", succeeds(t, search, args{"pattern": "hel+o"}))
	assert.Equal(t, "b.go:2:Hello", succeeds(t, search, args{"pattern": "hello$", "ignore_case": true, "glob": "**/*.go"}))
	assert.Equal(t, ".git/d:1:hello", succeeds(t, search, args{"pattern": "hello", "path": ".git"}))
	assert.Equal(t, "[No matches.]", succeeds(t, search, args{"pattern": "bye", "path": "b.go"}))
	assert.ErrorContains(t, fails(t, search, args{"pattern": "("}), "missing closing )")
	assert.ErrorContains(t, fails(t, search, args{"pattern": "x", "glob": "a/*.md"}), "give the folder as path")
}

func TestFileToolsStayInTheRootAndOutOfTheDataFolder(t *testing.T) {
	top := tree(t, map[string]string{"outside/f": "private", "root/.stretto/f": "private", "root/state/f": "private", "root/in/f": "public"})
	root := filepath.Join(top, "root")
	t.Setenv("STRETTO_DATA_DIR", filepath.Join(root, "state"))
	for link, target := range map[string]string{
		"up": "../outside", "abs": filepath.Join(top, "outside"), "data": ".stretto", "file": "../outside/f",
		"dangling": "../outside/new", "good": filepath.Join(root, "in"),
	} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Skip("symbolic links cannot be made here:", err)
		}
	}
	for _, dir := range []string{"../outside", filepath.Join(top, "outside"), "up", "abs", "in/../../outside", ".stretto", ".STRETTO", "data", "state"} {
		for _, err := range []error{
			fails(t, ReadFile(root), args{"path": dir + "/f"}),
			fails(t, ListDirectory(root), args{"path": dir}),
			fails(t, SearchText(root), args{"path": dir, "pattern": "."}),
			fails(t, WriteFile(root), args{"path": dir + "/new/f", "content": "x"}),
			fails(t, EditFile(root), args{"path": dir + "/f", "old_text": "private", "new_text": "x"}),
		} {
			assert.Regexp(t, "outside the root|data folder", err.Error())
		}
	}
	assert.ErrorIs(t, fails(t, ReadFile(root), args{"path": "file"}), errOutside)
	assert.ErrorContains(t, fails(t, WriteFile(root), args{"path": "dangling", "content": "x"}), "link")
	assert.NoFileExists(t, filepath.Join(top, "outside", "new"))
	assert.Equal(t, "in/f:1:public", succeeds(t, SearchText(root), args{"pattern": "."}))
	assert.NotRegexp(t, "stretto|state", succeeds(t, ListDirectory(root), args{}))
	assert.Equal(t, "public", succeeds(t, ReadFile(root), args{"path": "good/f"}))
}

func TestWriteFileIsSeenWholeOrNotAtAll(t *testing.T) {
	root := t.TempDir()
	versions := []string{strings.Repeat("a", 1<<18), strings.Repeat("b", 1<<17)}
	succeeds(t, WriteFile(root), args{"path": "new/f", "content": versions[0]})
	ctx, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for ctx.Err() == nil {
			data, _ := os.ReadFile(filepath.Join(root, "new", "f"))
			assert.True(t, string(data) == versions[0] || string(data) == versions[1], "read %d bytes", len(data))
		}
	})
	for i := range 20 {
		succeeds(t, WriteFile(root), args{"path": "new/f", "content": versions[i%2]})
	}
	stop()
	reader.Wait()
	assert.Equal(t, "f (131072 bytes)", succeeds(t, ListDirectory(root), args{"path": "new"}))
}

func TestEditFileReplacesOnlyWhatIsUnambiguous(t *testing.T) {
	root := tree(t, map[string]string{"f": "a b a", "overlap": "aaa", "dos": "one\r\ntwo\r\n"})
	edit := EditFile(root)
	assert.ErrorContains(t, fails(t, edit, args{"path": "f", "old_text": "a", "new_text": "x"}), "more than once")
	assert.ErrorContains(t, fails(t, edit, args{"path": "overlap", "old_text": "aa", "new_text": "x"}), "more than once")
	assert.ErrorContains(t, fails(t, edit, args{"path": "f", "old_text": "c", "new_text": "x"}), "does not occur")
	assert.ErrorContains(t, fails(t, edit, args{"path": "f", "old_text": "", "new_text": "x"}), "empty")
	succeeds(t, edit, args{"path": "f", "old_text": "b", "new_text": "c"})
	succeeds(t, edit, args{"path": "f", "old_text": "a", "new_text": "x", "replace_all": true})
	assert.Equal(t, "x c x", contents(t, root, "f"))
	succeeds(t, edit, args{"path": "dos", "old_text": "one\ntwo", "new_text": "1\n2"})
	assert.Equal(t, "1\r\n2\r\n", contents(t, root, "dos"))
}

func TestConcurrentEditsAllSurvive(t *testing.T) {
	root := tree(t, map[string]string{"f": "end"})
	var editors sync.WaitGroup
	for range 10 {
		editors.Go(func() {
			_, err := call(t.Context(), EditFile(root), args{"path": "f", "old_text": "end", "new_text": "+end"})
			assert.NoError(t, err)
		})
	}
	editors.Wait()
	assert.Equal(t, "++++++++++end", contents(t, root, "f"))
}

func TestUseSkillListsAndLoadsSkills(t *testing.T) {
	skill := UseSkill(tree(t, map[string]string{
		"release/SKILL.md": "---\r\ndescription: >\r\n  Cut a\r\n  release.\r\n---\r\nSee steps.md.",
		"release/steps.md": "Tag it.",
		"review/SKILL.md":  "---\ndescription: Use when: reviewing\n---\n",
		"other/notes.md":   "not a skill",
	}))
	assert.True(t, strings.HasSuffix(skill.Description, "\n- release: Cut a release.\n- review: Use when: reviewing"), skill.Description)
	assert.Contains(t, succeeds(t, skill, args{"name": "release"}), "See steps.md.")
	assert.Equal(t, "Tag it.", succeeds(t, skill, args{"name": "release", "file": "steps.md"}))
	assert.ErrorContains(t, fails(t, skill, args{"name": ".."}), "the skills are: release, review")
	assert.ErrorIs(t, fails(t, skill, args{"name": "release", "file": "../other/notes.md"}), errOutside)
}
