package sqlite

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/sqlstore"
)

func TestALeaseGoesAheadOfWaitingWritesAndIsCommittedWithoutThem(t *testing.T) {
	d, err := newDriver(t.Context(), filepath.Join(t.TempDir(), "store.db"))
	require.NoError(t, err)
	defer d.Close()

	nothing := func(sqlstore.Tx) error { return nil }
	// It has no loop, so the test plays that part.
	idle := &driver{writer: d.writer, writes: make(chan *write, 1), firsts: make(chan *write, 1)}
	other, lease := &write{fn: nothing}, &write{fn: nothing, first: true}
	idle.writes <- other
	idle.firsts <- lease
	batch, err := idle.commit(idle.waiting())
	require.NoError(t, err)
	require.Len(t, batch, 1)
	assert.Same(t, lease, batch[0])
	assert.Same(t, other, idle.waiting())
}
