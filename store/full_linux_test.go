package store_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPingFailsWhileSQLiteHasNoRoom(t *testing.T) {
	f := newFixture(t, "sqlite")
	f.Store = f.open(nil)
	require.NoError(t, f.Ping(f.ctx))
	var before syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	room := uint64(must(os.Stat(f.address+"-wal")).Size()) + 64<<10 // enough for a small write
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: before.Max}))
	f.pingFailsUntil(func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) })
}
