package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// folder is the root of the file tools, open for one call. os.Root is what
// confines them, also against a link that changes during the call; resolve is
// there to see where links lead, so that the data folder stays hidden.
type folder struct {
	*os.Root
	given string      // absolute
	real  string      // given, without links
	data  fs.FileInfo // STRETTO_DATA_DIR, if there is one
	// secrets are what the model sees blanked in its files.
	secrets secret.Values
}

// inFolder runs fn on the root and on path resolved within it.
func inFolder[T any](ctx context.Context, root, path string, effect stretto.Effect, fn func(f *folder, name string) (T, error)) (out T, err error) {
	f := &folder{secrets: secret.Local(ctx)}
	f.data, _ = os.Stat(os.Getenv("STRETTO_DATA_DIR"))
	if err := f.openRoot(root, stretto.CallFrom(ctx).Scope, effect); err != nil {
		return out, fmt.Errorf("opening the root folder: %w", err)
	}
	defer f.Close()
	name, err := f.resolve(path)
	if err == nil {
		out, err = fn(f, name)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if err != nil {
		return out, fmt.Errorf("%s: %w", filepath.ToSlash(filepath.Clean(path)), err)
	}
	return out, nil
}

var (
	errOutside = errors.New("the path leads outside the root folder")
	errHidden  = errors.New("the path is in Stretto's data folder, which tools cannot use")
)

// resolve returns path relative to the root, without links. Its end need not exist.
func (f *folder) resolve(path string) (string, error) {
	path = filepath.Clean(path)
	if filepath.IsAbs(path) {
		rel, ok := within(f.given, path)
		if !ok {
			rel, _ = within(f.real, path)
		}
		path = rel
	}
	if !filepath.IsLocal(path) {
		return "", errOutside
	}
	existing, rest := filepath.Join(f.real, path), ""
	for existing != f.real {
		if _, err := os.Lstat(existing); err == nil {
			break
		}
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
	}
	existing, err := filepath.EvalSymlinks(existing)
	if err != nil {
		return "", errors.New("the path has a link that cannot be followed")
	}
	name, ok := within(f.real, filepath.Join(existing, rest))
	if !ok {
		return "", errOutside
	}
	for at := name; !f.hidden(at); at = filepath.Dir(at) {
		if at == "." {
			return name, nil
		}
	}
	return "", errHidden
}

func within(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// hidden reports whether name is a data folder, which holds every conversation.
func (f *folder) hidden(name string) bool {
	if strings.EqualFold(filepath.Base(filepath.Join(f.real, name)), ".stretto") {
		return true
	}
	if f.data == nil {
		return false
	}
	info, err := f.Lstat(name)
	return err == nil && os.SameFile(info, f.data)
}

// open opens name for reading without waiting on a named pipe, and refuses it
// unless its type is want: zero for a file, or fs.ModeDir.
func (f *folder) open(name string, want fs.FileMode) (*os.File, error) {
	if err := checkType(want)(f.Stat(name)); err != nil {
		return nil, err
	}
	file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := checkType(want)(file.Stat()); err != nil { // it may have been swapped
		file.Close()
		return nil, err
	}
	return file, nil
}

func checkType(want fs.FileMode) func(fs.FileInfo, error) error {
	return func(info fs.FileInfo, err error) error {
		switch {
		case err != nil || info.Mode().Type() == want:
			return err
		case want == fs.ModeDir:
			return errors.New("not a folder")
		case info.IsDir():
			return errors.New("a folder, not a file")
		}
		return errors.New("not a regular file")
	}
}
