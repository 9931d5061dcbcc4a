package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func asTenant(t *testing.T, tenant string, tool stretto.Tool, arguments args) (string, error) {
	res, err := call(stretto.WithCall(t.Context(), stretto.Call{Scope: stretto.Scope{"tenant": tenant}}), tool, arguments)
	return res.Text, err
}

// touchNote has each file tool go for note.txt under root, and returns their errors.
func touchNote(t *testing.T, tenant, root, folder string) (errs []error) {
	note := folder + "note.txt"
	for _, c := range []struct {
		stretto.Tool
		args
	}{
		{ReadFile(root), args{"path": note}},
		{ListDirectory(root), args{"path": folder}},
		{SearchText(root), args{"path": folder, "pattern": "."}},
		{EditFile(root), args{"path": note, "old_text": "of", "new_text": "to"}},
		{WriteFile(root), args{"path": note, "content": "replaced"}},
	} {
		_, err := asTenant(t, tenant, c.Tool, c.args)
		errs = append(errs, err)
	}
	return errs
}

func TestEachScopeHasAFolderOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	root := filepath.Join(dir, "data", "t-{scope.tenant}", "files")
	for _, tenant := range []string{"acme", "zoë@example.com", "a b"} {
		listed, err := asTenant(t, tenant, ListDirectory(root), args{})
		require.NoError(t, err)
		assert.Equal(t, emptyFolder, listed)
		found, err := asTenant(t, tenant, SearchText(root), args{"pattern": "."})
		require.NoError(t, err)
		assert.Equal(t, noMatches, found)
		_, err = asTenant(t, tenant, ReadFile(root), args{"path": "note.txt"})
		require.ErrorIs(t, err, errNoFiles)
		assert.NoDirExists(t, filepath.Join(dir, "data", "t-"+tenant), "a read makes nothing")

		_, err = asTenant(t, tenant, WriteFile(root), args{"path": "note.txt", "content": "of " + tenant})
		require.NoError(t, err)
		found, err = asTenant(t, tenant, SearchText(root), args{"pattern": "."})
		require.NoError(t, err)
		assert.Equal(t, "note.txt:1:of "+tenant, found)
		assert.FileExists(t, filepath.Join(dir, "data", "t-"+tenant, "files", "note.txt"))
	}
	assert.Equal(t, make([]error, 5), touchNote(t, "acme", root, ""))
}

func TestNoScopeOrPathReachesAnothersFolder(t *testing.T) {
	dir := tree(t, map[string]string{"note.txt": "of nobody", "data/acme/note.txt": "of acme", "data/globex/own.txt": "", "data/store/note.txt": "of all"})
	root := filepath.Join(dir, "data", "{scope.tenant}")
	t.Setenv("STRETTO_DATA_DIR", filepath.Join(dir, "data", "store"))
	tenants := []string{"", ".", "..", "../data/acme", "acme/", "./acme", "globex/../acme", `globex\..\acme`, "acme.", "acme ", "acme\x00",
		filepath.Join(dir, "data", "acme"), ".stretto", "store", strings.Repeat("a", 512)}
	folders := []string{"../acme/", filepath.Join(dir, "data", "acme") + "/"}
	if os.Symlink("acme", filepath.Join(dir, "data", "linked")) == nil {
		require.NoError(t, os.Symlink("../acme", filepath.Join(dir, "data", "globex", "out")))
		tenants, folders = append(tenants, "linked"), append(folders, "out/")
	}
	for _, tenant := range tenants {
		for _, err := range touchNote(t, tenant, root, "") {
			if assert.Error(t, err, "tenant %q", tenant) {
				assert.NotContains(t, err.Error(), "acme", "the model is not shown the scope")
			}
		}
	}
	for _, folder := range folders {
		for _, err := range touchNote(t, "globex", root, folder) {
			assert.ErrorIs(t, err, errOutside, folder)
		}
	}
	for _, other := range []string{"ACME", "%61cme", "{scope.tenant}"} {
		_, err := asTenant(t, other, ReadFile(root), args{"path": "note.txt"})
		assert.Error(t, err, other)
	}
	note, err := asTenant(t, "acme", ReadFile(root), args{"path": "note.txt"})
	require.NoError(t, err)
	assert.Equal(t, "of acme", note)

	assert.ErrorContains(t, fails(t, ListDirectory(root), args{}), `the conversation's scope has no "tenant"`)
	assert.ErrorContains(t, fails(t, ListDirectory(filepath.Join(dir, "{scope.tenant")), args{}), "{scope.KEY}")
}
