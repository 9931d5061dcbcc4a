package embedded

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Release 1 calls flock(2) on these files, and one of its processes may share the folder.
func TestEachLockExcludesThatOfRelease1(t *testing.T) {
	f, err := openFolder(t.TempDir())
	require.NoError(t, err)
	defer f.close()
	for name, ours := range map[string]*flock.Flock{"temporal.gate.lock": f.gate, "temporal.owner.lock": f.owner, "temporal.joiners.lock": f.joiners} {
		theirs, err := os.Create(filepath.Join(f.dir, name))
		require.NoError(t, err)
		require.NoError(t, syscall.Flock(int(theirs.Fd()), syscall.LOCK_EX))
		locked, err := ours.TryRLock()
		require.NoError(t, err)
		require.False(t, locked, name)

		require.NoError(t, syscall.Flock(int(theirs.Fd()), syscall.LOCK_UN))
		locked, err = ours.TryLock()
		require.NoError(t, err)
		require.True(t, locked, name)
		require.ErrorIs(t, syscall.Flock(int(theirs.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK, name)
		require.NoError(t, theirs.Close())
	}
}
