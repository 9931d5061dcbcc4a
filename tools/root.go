package tools

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/scoped"
)

// errNoFiles is for a scope whose folder nothing has been written to.
var errNoFiles = errors.New("the root folder has no files yet")

// openRoot opens root, or for one such as data/{scope.tenant} the scope's own
// folder, which a write makes if it must.
func (f *folder) openRoot(root string, scope stretto.Scope, effect stretto.Effect) error {
	shared, own, err := scoped.SplitPath(root)
	if err != nil {
		return err
	}
	for i := range own {
		if own[i], err = scoped.Fill(own[i], scope, folderName); err != nil {
			return err
		}
	}
	if len(own) > 0 && effect == stretto.Write {
		_ = os.MkdirAll(shared, 0o777) // opening it says if it is not there
	}
	if f.given, err = filepath.Abs(shared); err == nil {
		f.real, err = filepath.EvalSymlinks(f.given)
	}
	if err == nil {
		f.Root, err = os.OpenRoot(f.real)
	}
	for _, name := range own {
		if err == nil {
			err = f.descend(name, effect)
		}
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && len(own) > 0 {
		if err = e.Err; errors.Is(err, fs.ErrNotExist) && effect == stretto.Read { // the path would show the scope
			return errNoFiles
		}
	}
	return err
}

// folderName refuses a value rather than mend it, since two could be mended alike.
func folderName(value string) (string, error) {
	// Windows drops a dot or a space at the end.
	if !filepath.IsLocal(value) || value[0] == '.' || strings.TrimRight(value, ". ") != value ||
		strings.ContainsAny(value, `/\`) || strings.ContainsFunc(value, unicode.IsControl) {
		return "", errors.New("cannot name a folder: it may have no slash or control character, nor a dot at either end")
	}
	return value, nil
}

// descend makes a folder within the root the root, and closes the old one. It
// follows no link and no other spelling, either of which could be another scope's.
func (f *folder) descend(name string, effect stretto.Effect) error {
	parent := f.Root
	defer parent.Close()
	if f.hidden(".") || f.hidden(name) {
		return errHidden
	}
	if effect == stretto.Write {
		if err := parent.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return errors.New("the scope's folder is a link or a file")
	}
	if mayBeRespelt(parent, name, info) {
		entries, err := fs.ReadDir(parent.FS(), ".")
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
			return errors.New("the file system takes the scope's folder for one that is spelt otherwise")
		}
	}
	if f.Root, err = parent.OpenRoot(name); err != nil {
		return err
	}
	if opened, err := f.Stat("."); err != nil || !os.SameFile(info, opened) {
		f.Close()
		return errors.New("the scope's folder was replaced as it was opened")
	}
	f.given, f.real = filepath.Join(f.given, name), filepath.Join(f.real, name)
	return nil
}

// mayBeRespelt reports whether name might have reached a folder with another
// name, on a file system that ignores case, normalises Unicode or has short names.
func mayBeRespelt(parent *os.Root, name string, found fs.FileInfo) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return r >= '~' }) ||
		slices.ContainsFunc([]string{strings.ToUpper(name), strings.ToLower(name)}, func(other string) bool {
			info, err := parent.Lstat(other)
			return other != name && err == nil && os.SameFile(info, found)
		})
}

// orEmpty gives the root of a scope with no files the result of an empty one.
func orEmpty(path, empty, out string, err error) (string, error) {
	if errors.Is(err, errNoFiles) && filepath.Clean(path) == "." {
		return empty, nil
	}
	return out, err
}
