//go:build unix

package crash

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/crew"
)

// overflow is what a client met as its disk filled.
type overflow struct {
	Acked       int
	Error       string
	Unavailable bool
}

func filler(n int) client.Message {
	return client.Message{ID: fmt.Sprint(n), Text: fmt.Sprint(n, strings.Repeat(" filler", 8<<10))}
}

// fillDisk sends messages until one fails, in a process whose files cannot grow past a limit.
func fillDisk(r role) error {
	ctx := context.Background()
	temporal, err := crew.Dial(r.Temporal, slog.Default())
	if err != nil {
		return err
	}
	opened, err := crew.OpenStore(ctx, r.Store)
	if err != nil {
		return err
	}
	c, err := client.New(client.Options{Temporal: temporal, Store: opened, TaskQueue: taskQueue})
	if err != nil {
		return err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
		return err
	}
	for n := 0; ; n++ {
		if _, err := c.Send(ctx, scene, filler(n)); err != nil {
			return json.NewEncoder(os.Stdout).Encode(overflow{n, err.Error(), errors.Is(err, stretto.ErrUnavailable)})
		}
	}
}

func TestFullDiskGivesAClearErrorAndDamagesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{sqlite: true, limits: quick, script: func(st.Request) st.Reply { return done }})
	p, err := spawn(c.dir, role{Name: "filler", Temporal: c.address.String(), Store: c.storeURL})
	require.NoError(t, err)
	p.kill()
	var met overflow
	require.NoError(t, json.Unmarshal([]byte(p.greeting), &met))
	t.Log(met.Error)
	assert.True(t, met.Unavailable)
	assert.Contains(t, met.Error, "disk")
	require.Positive(t, met.Acked)

	raw, err := sql.Open("sqlite", c.storeURL)
	require.NoError(t, err)
	defer raw.Close()
	var verdict string
	require.NoError(t, raw.QueryRow(`PRAGMA integrity_check`).Scan(&verdict))
	assert.Equal(t, "ok", verdict)

	// With room again, the refused message takes the turn that it would have had.
	turn, err := c.client.Send(c.ctx, scene, filler(met.Acked))
	require.NoError(t, err)
	assert.Equal(t, met.Acked+1, turn.Number)
	c.startWorker()
	r := c.settle()
	for n := range met.Acked + 1 {
		assert.Equal(t, []int{n + 1}, r.turnsWith(filler(n).Text))
	}
}
