package scoped

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// SplitPath parts a path into the folder that all scopes share and the names,
// from the first that has a {scope.KEY}, that lead from there to a scope's own.
// It refuses a path that could give two scopes one folder.
func SplitPath(path string) (shared string, own []string, _ error) {
	keys, err := Keys(path)
	if len(keys) == 0 {
		return path, nil, err
	}
	slashed := filepath.ToSlash(path)
	start := strings.LastIndexByte(slashed[:placeholder.FindStringIndex(slashed)[0]], '/') + 1
	own = slices.DeleteFunc(strings.Split(slashed[start:], "/"), func(name string) bool { return name == "" || name == "." })
	for _, name := range own {
		switch keys, err := Keys(name); {
		case err != nil:
			return "", nil, err
		case name == "..":
			return "", nil, errors.New(".. cannot follow a {scope.KEY}")
		case len(keys) > 1:
			return "", nil, errors.New("give each {scope.KEY} a folder of its own, as in {scope.tenant}/{scope.user}")
		}
	}
	return filepath.Clean(path[:start]), own, nil
}
