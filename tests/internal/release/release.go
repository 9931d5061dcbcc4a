// Package release builds a worker of the last release from git. The file commit
// names that release, for .ci/compat too.
package release

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed commit
var commit string

// crew is today's source of the worker, which is compiled in the release's tree.
const crew = "tests/internal/crew"

// Worker returns the path of package crew's command, built with the last release.
// It is cached, so only a change to that package costs a build. Without git or
// the commit it skips the test, or with STRETTO_TEST_STRICT=1 fails it.
func Worker(t testing.TB) string {
	t.Helper()
	commit := strings.TrimSpace(commit)
	root, err := run("", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		_, err = run("", "git", "cat-file", "-e", commit)
	}
	if err != nil && os.Getenv("STRETTO_TEST_STRICT") != "1" {
		t.Skipf("the last release is built from git, and needs commit %s: %v", commit, err)
	}
	require.NoError(t, err, "the last release is built from git, and needs commit %s", commit)
	path, err := build(root, commit)
	require.NoError(t, err)
	return path
}

func build(root, commit string) (string, error) {
	source := os.DirFS(filepath.Join(root, crew))
	sum, err := digest(source)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "stretto-ci")
	path := filepath.Join(cache, fmt.Sprintf("worker-%.7s-%s-%.8x", commit, runtime.Version(), sum))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}

	// Other tests may be building it too, so it only gets its name once it is whole.
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	tree, err := os.MkdirTemp(cache, "tree-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(tree)
	if _, err := run(root, "git", "archive", "-o", filepath.Join(tree, "release.tar"), commit, "--", ".", ":!tests"); err != nil {
		return "", err
	}
	if _, err := run(tree, "tar", "-xf", "release.tar"); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(tree, crew), source); err != nil {
		return "", err
	}
	if _, err := run(tree, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "built", "./"+crew+"/cmd"); err != nil {
		return "", err
	}
	return path, os.Rename(filepath.Join(tree, "built"), path)
}

func digest(source fs.FS) ([]byte, error) {
	sum := sha256.New()
	err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(source, name)
		fmt.Fprintf(sum, "%s %q", name, data)
		return err
	})
	return sum.Sum(nil), err
}

func run(dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
