package pgtest

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestCommittedRowsSurviveAStopInTheirOwnDatabase(t *testing.T) {
	ctx := t.Context()
	s := Require(t)
	connect := func(url string) *pgx.Conn {
		conn, err := pgx.Connect(ctx, url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close(ctx) })
		return conn
	}
	url, err := s.NewDatabase(ctx)
	require.NoError(t, err)
	_, err = connect(url).Exec(ctx, "CREATE TABLE kept AS SELECT 7 AS n")
	require.NoError(t, err)

	require.NoError(t, s.Stop())
	_, err = pgx.Connect(ctx, url)
	require.Error(t, err)
	require.NoError(t, s.Start())
	require.NoError(t, s.Restart())

	var n int
	require.NoError(t, connect(url).QueryRow(ctx, "SELECT n FROM kept").Scan(&n))
	require.Equal(t, 7, n)
	other, err := s.NewDatabase(ctx)
	require.NoError(t, err)
	require.ErrorContains(t, connect(other).QueryRow(ctx, "SELECT n FROM kept").Scan(&n), "does not exist")

	require.NoError(t, s.Close())
	require.NoDirExists(t, s.dir)
}

func TestStartSaysWhenPostgreSQLIsNotInstalled(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	defer func(pattern string) { debianPattern = pattern }(debianPattern)
	debianPattern = filepath.Join(t.TempDir(), "*")

	_, err := Start(t.TempDir())
	require.ErrorIs(t, err, ErrNotInstalled)
}
