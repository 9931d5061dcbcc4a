package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
)

var pg *pgtest.Server // nil where none is installed

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "stretto-store")
	if err == nil {
		pg, err = pgtest.Start(dir)
	}
	if err != nil && !errors.Is(err, pgtest.ErrNotInstalled) {
		log.Fatal(err)
	}
	code := m.Run()
	if pg != nil {
		_ = pg.Close()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// fixture is an empty database of one kind.
type fixture struct {
	testing.TB
	*sqlstore.Store
	ctx     context.Context
	address string // a path or a URL
	connect func(converter.PayloadCodec) (*store.Store, error)
}

// conform runs one test against each database: this package is the conformance suite.
func conform(t *testing.T, test func(f *fixture)) {
	conformUnopened(t, func(f *fixture) {
		f.Store = f.open(nil)
		test(f)
	})
}

func conformUnopened(t *testing.T, test func(f *fixture)) {
	for _, kind := range []string{"sqlite", "postgres", "pgbouncer"} {
		t.Run(kind, func(t *testing.T) { test(newFixture(t, kind)) })
	}
}

func newFixture(t testing.TB, kind string) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	f := &fixture{TB: t, ctx: ctx, address: filepath.Join(t.TempDir(), "odd name?#%", "store.db")}
	f.connect = func(c converter.PayloadCodec) (*store.Store, error) {
		return sqlite.Open(ctx, f.address, sqlite.Options{Codec: c})
	}
	if kind == "sqlite" {
		return f
	}
	f.address = newDatabase(t)
	url, listen := f.address, ""
	if kind == "pgbouncer" {
		url, listen = pg.Pooled(t, f.address, "transaction"), f.address
	}
	f.connect = func(c converter.PayloadCodec) (*store.Store, error) {
		return postgres.Open(ctx, url, postgres.Options{Codec: c, ListenURL: listen})
	}
	return f
}

// through returns the fixture as another process has it, which opens PostgreSQL at a URL.
func (f *fixture) through(url string, opts ...postgres.Options) *fixture {
	other := *f
	other.connect = func(converter.PayloadCodec) (*store.Store, error) { return postgres.Open(f.ctx, url, opts...) }
	other.Store = other.open(nil)
	return &other
}

// until waits for something that nothing announces.
func (f *fixture) until(what string, done func() bool) {
	for !done() {
		require.NoError(f, f.ctx.Err(), "waiting until %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}

func newDatabase(t testing.TB) string {
	if pg == nil {
		pgtest.Require(t) // skips, saying why
	}
	url, err := pg.NewDatabase(t.Context())
	require.NoError(t, err)
	return url
}

// open connects once more, as another process would.
func (f *fixture) open(codec converter.PayloadCodec) *sqlstore.Store {
	f.Helper()
	s, err := f.connect(codec)
	require.NoError(f, err)
	f.Cleanup(func() { _ = s.Close() })
	return sqlstore.Of(s)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func apply[R any](f *fixture, cmd engine.Command[R]) (R, error) {
	return sqlstore.Apply(f.ctx, f.Store, cmd)
}
func read[R any](f *fixture, q engine.Query[R]) (R, error) { return sqlstore.Read(f.ctx, f.Store, q) }

func text(s string) []stretto.Part { return []stretto.Part{{Type: stretto.PartText, Text: s}} }

func (f *fixture) message(conversation, s string) engine.Accept {
	return engine.Accept{Ref: f.Ref(conversation), Queue: "q", Parts: text(s)}
}

func (f *fixture) send(conversation, s string) protocol.TurnRef {
	return must(apply(f, f.message(conversation, s))).TurnRef
}

func policy(string) (engine.Policy, error) {
	return engine.Policy{Agent: "a", Model: "m", Limits: stretto.DefaultLimits(), Width: 8}, nil
}

func (f *fixture) begin(turn protocol.TurnRef, step, attempt int) (protocol.Attempt, engine.Begun) {
	in := protocol.Attempt{TurnRef: turn, Step: step, Attempt: attempt}
	return in, must(apply(f, engine.BeginStep{Attempt: in, Policy: policy}))
}

func seal(n int, class order.Class) engine.Piece {
	return engine.Piece{
		Policy: protocol.Call{Call: order.Call{Class: class}, N: n, Timeout: time.Hour},
		Parts:  []stretto.Part{{Type: stretto.PartCall, Call: protocol.CallID(n), Tool: "tool", Arguments: json.RawMessage(`{}`)}},
	}
}

// calls takes a turn through a first message with calls of these classes.
func (f *fixture) calls(turn protocol.TurnRef, classes ...order.Class) (refs []protocol.CallRef) {
	in, begun := f.begin(turn, 1, 1)
	end := engine.FinishStep{Append: engine.Append{Attempt: in, N: 1}, Stop: stretto.StopEnd, Spent: engine.Spent{ID: protocol.TurnWorkflow("", turn.Turn)}}
	for i, class := range classes {
		piece := seal(begun.FirstCall+i, class)
		end.Pieces, end.Parts = append(end.Pieces, piece), append(end.Parts, piece.Parts...)
		refs = append(refs, protocol.CallRef{Ref: turn.Ref, Call: piece.Policy.N})
	}
	must(apply(f, end))
	return refs
}

// answer ends a turn with a step that spends 10 tokens.
func (f *fixture) answer(turn protocol.TurnRef, step int, s string) {
	in, _ := f.begin(turn, step, 1)
	result := must(apply(f, engine.FinishStep{
		Append: engine.Append{Attempt: in, N: 1}, Parts: text(s), Stop: stretto.StopEnd, Ending: engine.Ending{Status: stretto.StatusCompleted},
		Spent: engine.Spent{ID: protocol.TurnWorkflow("answer", turn.Turn), Agent: "a", Model: "m", Usage: stretto.Usage{Output: 10}},
	}))
	require.Equal(f, stretto.StatusCompleted, result.Status)
}

func (f *fixture) join(worker string) {
	must(f.Join(f.ctx, sqlstore.Lease{Worker: worker, Queue: "q", Timeout: time.Second}, engine.Catalog{Limits: stretto.DefaultLimits()}))
}

func (f *fixture) claim(ref protocol.CallRef, worker string) engine.CallView {
	return must(apply(f, engine.Claim{Checked: engine.Checked{CallRef: ref}, Owner: worker, Token: worker}))
}

func (f *fixture) finish(ref protocol.CallRef, token, s string) engine.CallView {
	return must(apply(f, engine.FinishCall{CallRef: ref, Token: token, Result: engine.Result{Result: stretto.Result{Outcome: stretto.OutcomeOK, Text: s}}}))
}

func (f *fixture) transcript(ref protocol.Ref) []stretto.Message {
	c := must(f.Record(f.ctx, ref))
	return must(f.Messages(f.ctx, c.Key, 0, c.Messages))
}

func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

// life names the conversation that has an id now.
func (f *fixture) life(id string) protocol.Ref {
	return new(must(f.Record(f.ctx, f.Ref(id)))).Ref(f.ID())
}
