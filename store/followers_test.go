package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

// conformFollowers is conform for tests that mostly wait.
func conformFollowers(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	conform(t, test)
}

// sink keeps what a follower has taken.
type sink struct {
	refuse func(context.Context, follow.Batch) error

	mu     sync.Mutex
	events map[string][]stretto.Event // by conversation
	ids    []string
}

func (s *sink) handle(ctx context.Context, b follow.Batch) error {
	if s.refuse != nil {
		if err := s.refuse(ctx, b); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events == nil {
		s.events = map[string][]stretto.Event{}
	}
	for _, e := range b.Events {
		s.events[b.Conversation], s.ids = append(s.events[b.Conversation], e), append(s.ids, b.ID(e))
	}
	return nil
}

func (s *sink) of(conversation string) []stretto.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events[conversation])
}

func (s *sink) texts(conversation string) (all []string) {
	for _, e := range s.of(conversation) {
		all = append(all, e.Text)
	}
	return all
}

var accepted = []stretto.EventType{stretto.EventMessageAccepted}

// run starts followers as another process would.
func (f *fixture) run(followers ...follow.Follower) (stop func()) {
	s := must(f.connect(nil))
	stop = must(follow.Start(f.ctx, follow.Options{Store: s, Followers: followers, Logger: slog.New(slog.DiscardHandler)}))
	f.Cleanup(func() { stop(); _ = s.Close() })
	return stop
}

func (f *fixture) status(name string) sqlstore.FollowerStatus {
	all := must(f.Followers(f.ctx))
	return all[slices.IndexFunc(all, func(s sqlstore.FollowerStatus) bool { return s.Name == name })]
}

func (f *fixture) caughtUp(name string) {
	f.until(name+" has caught up", func() bool { return f.status(name).Pending == 0 })
}

func (f *fixture) wholeLog(conversation string) []stretto.Event {
	return must(f.Events(f.ctx, f.life(conversation), 0, 10_000))
}

func TestAFollowerGetsWhatItWantsOnceAndInOrderFromManyWriters(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		f.answer(f.send("c0", "before"), 1, "ok")
		before := len(f.wholeLog("c0"))
		var all, some sink
		followers := []follow.Follower{
			{Name: "all", Handle: all.handle, MaxBatch: 3, Concurrency: 4},
			{Name: "some", Handle: some.handle, Events: accepted, Scope: stretto.Scope{"tenant": "a"}},
		}
		f.run(followers...)
		f.run(followers...) // which stands by
		together(12, func(i int) {
			for turn := range 3 {
				m := f.message(fmt.Sprint("c", i), fmt.Sprint(turn))
				if i > 0 {
					m.Scope = stretto.Scope{"tenant": []string{"a", "b"}[i%2], "user": "u"}
				}
				f.answer(must(apply(f, m)).TurnRef, 1, "ok")
			}
		})
		f.caughtUp("all")
		f.caughtUp("some")

		assert.Equal(f, f.wholeLog("c0")[before:], all.of("c0"))
		for i := 1; i < 12; i++ {
			id := fmt.Sprint("c", i)
			assert.Equal(f, f.wholeLog(id), all.of(id))
			assert.Equal(f, [][]string{{"0", "1", "2"}, nil}[i%2], some.texts(id))
		}
		assert.Len(f, slices.Compact(slices.Sorted(slices.Values(all.ids))), int(f.status("all").Delivered), "each has an id of its own")
		assert.Subset(f, all.ids, some.ids)
	})
}

func TestAFollowerCatchesUpOnFoldedAndDeletedLogs(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		var got sink
		follower := follow.Follower{Name: "f", Handle: got.handle}
		f.run(follower)()
		in, _ := f.begin(f.send("long", "go"), 1, 1)
		end := engine.FinishStep{
			Append: engine.Append{Attempt: in, N: 1}, Parts: text("ok"), Stop: stretto.StopEnd,
			Ending: engine.Ending{Status: stretto.StatusCompleted}, Spent: engine.Spent{ID: "request"},
		}
		for i := range 700 {
			end.Pieces = append(end.Pieces, engine.Piece{Delta: []stretto.EventType{stretto.EventText, stretto.EventReasoning}[i%2], Text: fmt.Sprint(i)})
		}
		must(apply(f, end))
		require.NoError(f, f.Fold(f.ctx, later()))
		require.Less(f, f.number(`SELECT COUNT(*) FROM stretto_events`), 10)
		f.send("again", "first life")
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref("again")}))
		f.send("again", "second life")
		status := f.status("f")
		assert.Empty(f, status.Owner)
		assert.EqualValues(f, len(f.wholeLog("long"))+2, status.Pending)

		f.run(follower)
		f.caughtUp("f")
		assert.Equal(f, f.wholeLog("long"), got.of("long"))
		assert.Equal(f, []string{"second life"}, got.texts("again"))
	})
}

func TestAStuckConversationHoldsBackOnlyItself(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		defer secret.Register("hunter2hunter2")()
		var (
			mended  atomic.Bool
			release = make(chan struct{})
			got     = sink{refuse: func(ctx context.Context, b follow.Batch) error {
				switch {
				case b.Conversation == "hung":
					select {
					case <-release:
					case <-ctx.Done():
					}
				case b.Conversation == "refused" && !mended.Load():
					return follow.Later(errors.New("no entry for hunter2hunter2"), time.Hour)
				}
				return ctx.Err()
			}}
		)
		f.run(follow.Follower{Name: "f", Events: accepted, Handle: got.handle, Concurrency: 2},
			follow.Follower{Name: "dead", Handle: func(context.Context, follow.Batch) error { panic("broken") }})
		for _, s := range []string{"one", "two"} {
			for _, id := range []string{"hung", "refused", "fine"} {
				f.send(id, s)
			}
		}
		f.until("the others have gone by", func() bool {
			s := f.status("f")
			return s.Pending == 4 && s.Failing == 1 && f.status("dead").Failing == 3
		})
		assert.Equal(f, []string{"one", "two"}, got.texts("fine"))
		assert.Equal(f, "no entry for [redacted]", f.status("f").Error)
		assert.Equal(f, "panic: broken", f.status("dead").Error)
		assert.Positive(f, f.status("f").Lag)

		close(release)
		mended.Store(true)
		assert.Zero(f, must(f.Replay(f.ctx, "f", nil)), "it ends the hour's wait")
		f.caughtUp("f")
		assert.Equal(f, []string{"one", "two"}, got.texts("hung"))
		assert.Equal(f, []string{"one", "two"}, got.texts("refused"))
		assert.Zero(f, f.status("f").Failing)
	})
}

func TestWhatKeepsFailingIsParkedAndCanBeReplayed(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		var (
			mended   atomic.Bool
			attempts atomic.Int64
			c        = f.client(nil)
			got      = sink{refuse: func(_ context.Context, b follow.Batch) error {
				switch text := b.Events[0].Text; {
				case mended.Load() || text == "fine":
					return nil
				case text == "hopeless":
					return follow.Permanent(errors.New("never"))
				}
				attempts.Add(1)
				return errors.New("not now")
			}}
		)
		f.run(follow.Follower{Name: "f", Events: accepted, Handle: got.handle, MaxBatch: 1, RetryFor: 200 * time.Millisecond})
		for _, s := range []string{"failing", "hopeless", "fine", "hopeless"} {
			f.send("c", s)
		}
		f.caughtUp("f")
		assert.Equal(f, []string{"fine"}, got.texts("c"))
		assert.GreaterOrEqual(f, attempts.Load(), int64(2))
		first := must(c.Parked(f.ctx, "f", client.Page{Limit: 2}))
		rest := must(c.Parked(f.ctx, "f", client.Page{Cursor: first.Next}))
		require.Len(f, first.Parked, 2)
		require.Len(f, rest.Parked, 1)
		assert.Equal(f, client.ParkedEvent{
			ID: first.Parked[0].ID, Conversation: "c", Seq: 1, Type: stretto.EventMessageAccepted, Error: "not now", Time: first.Parked[0].Time,
		}, first.Parked[0])

		assert.EqualValues(f, 1, must(c.Replay(f.ctx, "f", first.Parked[1].ID)))
		f.caughtUp("f")
		assert.EqualValues(f, 3, f.status("f").Parked, "it has failed again")

		mended.Store(true)
		_, err := c.Replay(f.ctx, "f", first.Parked[0].ID, "nonsense")
		require.ErrorIs(f, err, stretto.ErrNotFound)
		_, err = c.Replay(f.ctx, "g\x00")
		require.ErrorIs(f, err, stretto.ErrNotFound)
		assert.EqualValues(f, 1, must(c.Replay(f.ctx, "f", rest.Parked[0].ID, rest.Parked[0].ID)))
		f.caughtUp("f")
		assert.EqualValues(f, 2, must(c.Replay(f.ctx, "f")))
		f.caughtUp("f")
		assert.Equal(f, []string{"fine", "hopeless", "failing", "hopeless"}, got.texts("c"))
		assert.Equal(f, []string{rest.Parked[0].ID, first.Parked[0].ID, first.Parked[1].ID}, got.ids[1:])

		mended.Store(false)
		f.send("c", "hopeless")
		f.caughtUp("f")
		require.EqualValues(f, 1, f.status("f").Parked)
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref("c")}))
		assert.Zero(f, f.status("f").Parked)
	})
}

func TestAFollowerHasOneOwnerAtATime(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		frozen := sqlstore.Follower{Name: "f", Owner: "frozen", Lease: time.Second, Wants: sqlstore.Wants{Events: accepted}}
		frozen = must(f.TakeFollower(f.ctx, frozen, must(f.AddFollower(f.ctx, frozen))))
		f.send("c", "one")
		var (
			got    sink
			owners atomic.Int64
			began  = make(chan int, 8)
			stops  [2]func()
		)
		for i := range stops {
			stops[i] = f.run(follow.Follower{Name: "f", Events: accepted, Handle: got.handle, Run: func(ctx context.Context) error {
				assert.EqualValues(f, 1, owners.Add(1))
				defer owners.Add(-1)
				began <- i
				<-ctx.Done()
				return nil
			}})
		}
		first := <-began
		f.caughtUp("f")
		err := f.Advance(f.ctx, frozen, []sqlstore.Progress{{Conv: f.life("c").Key, Cursor: sqlstore.Cursor{Seq: 100}}})
		require.ErrorIs(f, err, sqlstore.ErrDeposed)
		require.ErrorIs(f, f.RemoveFollower(f.ctx, "f"), stretto.ErrConflict)

		stops[first]()
		f.send("c", "two")
		assert.Equal(f, 1-first, <-began)
		f.caughtUp("f")
		assert.Equal(f, []string{"one", "two"}, got.texts("c"))

		stops[1-first]()
		f.send("c", "three")
		require.NoError(f, f.RemoveFollower(f.ctx, "f"))
		f.send("c", "four")
		assert.Zero(f, f.number(`SELECT (SELECT COUNT(*) FROM stretto_follower_marks) + (SELECT COUNT(*) FROM stretto_follower_cursors)`))
	})
}

func TestAnOwnerThatIsReplacedStopsAndARunThatFailsIsShown(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		var runs atomic.Int64
		running, ended := make(chan struct{}), make(chan struct{})
		f.run(follow.Follower{Name: "f", Handle: new(sink).handle, Run: func(ctx context.Context) error {
			if runs.Add(1) != 2 {
				return follow.Later(errors.New("bad token"), time.Millisecond)
			}
			close(running)
			<-ctx.Done()
			close(ended)
			return ctx.Err()
		}})
		<-running
		assert.Equal(f, "bad token", f.status("f").Error)
		f.exec(`UPDATE stretto_followers SET owner = 'another', lease = 3600000000000`)
		<-ended
	})
}

func TestAFollowerFindsWhatTheFirstReleaseWrote(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		old := sqlstore.Lease{Worker: "old", Version: protocol.Version1}
		must(f.Renew(f.ctx, old))
		f.send("c", "before")
		var got sink
		follower := follow.Follower{Name: "f", Events: accepted, Handle: got.handle}
		asOld := func(s string) {
			f.send("c", s)
			f.exec(`DELETE FROM stretto_follower_marks`)
		}
		f.run(follower)()
		asOld("from a worker")
		must(f.EndLease(f.ctx, old))
		stop := f.run(follower)
		f.until("it is found", func() bool { return len(got.of("c")) == 1 && f.number(`SELECT scanned FROM stretto_followers`) == 0 })
		stop()

		asOld("from a client")
		f.send("c", "marked")
		f.run(follower)
		f.caughtUp("f")
		assert.Equal(f, []string{"from a worker", "from a client", "marked"}, got.texts("c"))
	})
}

func TestADamagedLogIsShownAndStopsNoOther(t *testing.T) {
	conformFollowers(t, func(f *fixture) {
		var got sink
		follower := follow.Follower{Name: "f", Handle: got.handle}
		f.run(follower)()
		f.send("damaged", "one")
		f.exec(`UPDATE stretto_events SET data = substr(data, 1, 5)`)
		f.send("whole", "two")
		f.run(follower)
		f.until("one is failing", func() bool { s := f.status("f"); return s.Failing == 1 && s.Pending == 1 })
		assert.Contains(f, f.status("f").Error, "damaged")
		assert.Equal(f, []string{"two"}, got.texts("whole"))

		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref("damaged")}))
		f.caughtUp("f")
	})
}
