//go:build unix

package crash

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

// The conversation of a test that places its fault exactly.
const scene = "scene"

// onEachStore runs a test on SQLite, which the processes of a host share, and on PostgreSQL.
func onEachStore(t *testing.T, test func(*testing.T, setup)) {
	t.Parallel()
	for _, name := range []string{"sqlite", "postgres"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, setup{sqlite: name == "sqlite", limits: quick})
		})
	}
}

// with returns a setup whose model plays the replies in order, and then only says "done".
func (s setup) with(replies ...st.Reply) setup {
	s.script = st.Sequence(append(replies, slices.Repeat([]st.Reply{done}, 8)...)...)
	return s
}

var done = st.Reply{st.Text("done")}

// plain and held are calls whose marker is the tool's name.
func plain(tool string) st.Action { return st.Call(tool, work{Marker: tool}) }
func held(tool string) st.Action  { return st.Call(tool, work{Marker: tool, Held: true}) }

func (c *cluster) send(name string) *client.Turn {
	c.Helper()
	turn, err := c.submit(c.ctx, scene, name, client.Message{})
	require.NoError(c, err)
	return turn
}

// entries are the ledger's for one marker.
func (c *cluster) entries(marker string) []entry {
	c.Helper()
	all, _, err := c.ledger.Read(0)
	require.NoError(c, err)
	return slices.DeleteFunc(all, func(e entry) bool { return e.Marker != marker })
}

// runs are the starts of a marker's executions.
func (c *cluster) runs(marker string) []entry {
	c.Helper()
	return slices.DeleteFunc(c.entries(marker), func(e entry) bool { return e.Ended })
}

// awaitRun returns a marker's nth execution once it has begun.
func (c *cluster) awaitRun(marker string, n int) entry {
	c.Helper()
	c.until(fmt.Sprintf("run %d of %s", n, marker), func() bool { return len(c.runs(marker)) >= n })
	return c.runs(marker)[n-1]
}

func (c *cluster) awaitEnd(marker string) {
	c.Helper()
	c.until("the end of "+marker, func() bool { return slices.ContainsFunc(c.entries(marker), func(e entry) bool { return e.Ended }) })
}

func (c *cluster) release(markers ...string) {
	c.Helper()
	for _, marker := range markers {
		require.NoError(c, c.ledger.Release(marker))
	}
}

// awaitExit fails the test unless a worker ends its drain by itself.
func (c *cluster) awaitExit(p *process) {
	c.Helper()
	c.until("a worker's exit", p.hasExited)
	require.NoError(c, p.err, p.log)
}

func (c *cluster) until(what string, holds func() bool) {
	c.Helper()
	c.retry(func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// awaitEvent returns the first event, past or future, of that type for which every match holds.
func (c *cluster) awaitEvent(kind stretto.EventType, matches ...func(stretto.Event) bool) stretto.Event {
	c.Helper()
	for e, err := range c.client.Events(c.ctx, scene, 0) {
		require.NoError(c, err, "waiting for %s", kind)
		if e.Type == kind && !slices.ContainsFunc(matches, func(match func(stretto.Event) bool) bool { return !match(e) }) {
			return e
		}
	}
	panic("events end only with an error")
}

func taskCompleted(e stretto.Event) bool { return e.State == stretto.TaskCompleted }

// settle waits until nothing runs, requires that every guarantee held and every
// turn completed, and returns the scene's record.
func (c *cluster) settle() *record {
	c.Helper()
	f := c.inspect()
	c.saveEvidence(f)
	require.Empty(c, f.broken)
	require.Empty(c, f.incomplete)
	return f.records[scene]
}

// outcomes are the real ones of all its calls, in order.
func (r *record) outcomes() (outcomes []stretto.Outcome) {
	for _, k := range r.calls() {
		outcomes = append(outcomes, k.outcome)
	}
	return outcomes
}

const (
	ok      = stretto.OutcomeOK
	unknown = stretto.OutcomeUnknown
	notRun  = stretto.OutcomeNotRun
)
