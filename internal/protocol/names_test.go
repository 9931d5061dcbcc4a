package protocol

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzIDsAndPaths(f *testing.F) {
	for _, path := range []string{"c3", "t1.t2.c3", "t01", "t+1", "t2147483648", ".c1", "t1/t2.c1", "..", ""} {
		f.Add(path, uint16(1))
	}
	f.Fuzz(func(t *testing.T, path string, task uint16) {
		if n := Number("t", path); n != 0 {
			require.Equal(t, path, TaskID(n), "a task has one name")
		}
		owner, last := Resolve("root", path)
		require.Equal(t, "root", Root(owner), "no path leaves its tree")
		if !strings.Contains(path, "/") && owner != "root" {
			require.Equal(t, path, Path("root", owner)+"."+last)
		}
		parent, n := Parent(Child(owner, int(task)+1))
		require.Equal(t, []any{owner, int(task) + 1}, []any{parent, n})
		root, ok := RootOfWorkflow(TurnWorkflow(owner, int(task)))
		require.Equal(t, []any{"root", true}, []any{root, ok})
	})
}
