package store_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/sqlstore"
)

// stream answers a turn with random 4-byte tokens, so many to a write, and returns the text.
func (f *fixture) stream(turn protocol.TurnRef, tokens, perWrite int) (whole string) {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	random := rand.New(rand.NewPCG(uint64(turn.Turn), 1))
	in, _ := f.begin(turn, 1, 1)
	w := engine.Append{Attempt: in}
	for i := range tokens {
		token := string([]byte{' ', letters[random.IntN(26)], letters[random.IntN(26)], letters[random.IntN(26)]})
		whole, w.Pieces = whole+token, append(w.Pieces, engine.Piece{Delta: stretto.EventText, Text: token})
		if len(w.Pieces) == perWrite || i == tokens-1 {
			w.N++
			require.NoError(f, f.Do(f.ctx, w))
			w.Pieces = nil
		}
	}
	must(apply(f, engine.FinishStep{
		Append: w, Parts: text(whole), Stop: stretto.StopEnd, Ending: engine.Ending{Status: stretto.StatusCompleted},
		Spent: engine.Spent{ID: fmt.Sprint(turn.Turn), Agent: "a", Model: "m"},
	}))
	return whole
}

func (f *fixture) rows(table string) int { return f.number(`SELECT COUNT(*) FROM stretto_` + table) }

// later is a time by which every turn has finished.
func later() time.Time { return time.Now().Add(time.Hour) }

func TestFoldedEventsAreReplayedAsTheyWereFromAnyNumber(t *testing.T) {
	conformUnopened(t, func(f *fixture) {
		codec := converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})
		f.Store = f.open(codec)
		first, queued := f.send("c", "é <b> \x00 \u2028"), f.send("c", "and then") // so their spans overlap
		f.stream(first, 1100, 100)
		f.stream(queued, 50, 7)
		f.send("c", "not finished")
		want := must(f.Events(f.ctx, first.Ref, 0, 5000))

		others := []*sqlstore.Store{f.open(codec), f.open(codec)}
		require.NoError(f, others[0].Fold(f.ctx, time.Now().Add(-time.Hour)))
		require.Equal(f, len(want), f.rows("events"), "it is left to the process that finished it")
		together(2, func(i int) { assert.NoError(f, others[i].Fold(f.ctx, later())) }) // that one has crashed
		require.NoError(f, others[0].Fold(f.ctx, later()))
		assert.LessOrEqual(f, f.rows("events"), 6)
		assert.Zero(f, f.rows("unfolded"))

		assert.Equal(f, want, must(f.Events(f.ctx, first.Ref, 0, 5000)))
		for _, after := range []int{1, 500, 1020, 1023, 1024, 1025, 1106, 1107, len(want) - 2, len(want) - 1} {
			assert.Equal(f, want[after:min(after+5, len(want))], must(f.Events(f.ctx, first.Ref, int64(after), 5)), "after %d", after)
		}
		_, err := f.open(nil).Events(f.ctx, first.Ref, 0, 1)
		assert.ErrorContains(f, err, "written with a codec")
	})
}

func TestATurnIsFoldedUnaskedOnceNoWorkerOfTheFirstReleaseHasALease(t *testing.T) {
	conform(t, func(f *fixture) {
		f.stream(f.send("short", "go"), 5, 5)
		assert.Zero(f, f.rows("unfolded"), "a few deltas are not worth a transaction")
		short := f.rows("events")

		old := sqlstore.Lease{Worker: "old", Version: protocol.Version1}
		must(f.Renew(f.ctx, old))
		f.stream(f.send("c", "go"), 100, 100)
		require.NoError(f, f.Fold(f.ctx, later()))
		assert.Greater(f, f.rows("events"), 100)

		must(f.EndLease(f.ctx, old))
		defer routine.Start(f.ctx, func(ctx context.Context) { f.KeepFolding(ctx, slog.Default()) })()
		f.until("it is folded", func() bool { return f.rows("events") == short+2 }) // the fold, and settled
	})
}

func TestAFoldThatRacesADeleteLeavesNothing(t *testing.T) {
	conform(t, func(f *fixture) {
		for i := range 8 {
			turn := f.send("c", "go")
			f.stream(turn, 100, 100)
			together(2, func(side int) {
				if side == 0 {
					assert.NoError(f, f.Fold(f.ctx, later()))
					return
				}
				time.Sleep(time.Duration(i) * time.Millisecond)
				assert.NoError(f, f.Do(f.ctx, engine.Delete{Ref: turn.Ref}))
			})
		}
		assert.Zero(f, f.rows("events")+f.rows("unfolded"))

		f.stream(f.send("c", "go"), 100, 100)
		f.exec(`DELETE FROM stretto_events`) // as the first release does, which knows of no mark
		require.NoError(f, f.Fold(f.ctx, later()))
		assert.Zero(f, f.rows("events")+f.rows("unfolded"))
	})
}

// counting is a codec that changes nothing.
type counting struct{ decoded atomic.Int64 }

func (c *counting) Encode(p []*commonpb.Payload) ([]*commonpb.Payload, error) { return p, nil }
func (c *counting) Decode(p []*commonpb.Payload) ([]*commonpb.Payload, error) {
	c.decoded.Add(1)
	return p, nil
}

// follow reads from a number to the end of a turn, and checks that there is no gap.
func (f *fixture) follow(r *sqlstore.Reader, after int64) {
	for {
		for _, e := range must(r.Next(f.ctx)) {
			if after++; !assert.Equal(f, after, e.Seq) || e.Type == stretto.EventTurnFinished {
				return
			}
		}
	}
}

func TestReadersShareTheirQueriesAndASlowOneHoldsNobodyBack(t *testing.T) {
	conformUnopened(t, func(f *fixture) {
		var codec counting
		f.Store = f.open(&counting{})
		turn, far := f.send("c", "go"), f.open(&codec)
		readers := make([]*sqlstore.Reader, 50)
		for i := range readers {
			readers[i] = far.Follow(turn.Ref, 0)
			defer readers[i].Close()
			require.Len(f, must(readers[i].Next(f.ctx)), 1)
		}
		assert.EqualValues(f, 1, codec.decoded.Load())

		together(len(readers), func(i int) {
			if i == 0 { // which reads nothing meanwhile
				f.stream(turn, 1000, 20)
			} else {
				f.follow(readers[i], 1)
			}
		})
		f.follow(readers[0], 1)

		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: turn.Ref}))
		together(len(readers), func(i int) {
			var err error
			for err == nil {
				_, err = readers[i].Next(f.ctx)
			}
			assert.ErrorIs(f, err, stretto.ErrNotFound)
		})
	})
}

func TestAReaderThatLeavesOrChangesAnEventTroublesNoOther(t *testing.T) {
	conform(t, func(f *fixture) {
		turn := f.send("c", "go")
		f.answer(turn, 1, "ok")
		want := must(f.Events(f.ctx, turn.Ref, 0, 100))
		leaves, stays := f.Follow(turn.Ref, 0), f.Follow(turn.Ref, 0)
		defer stays.Close()
		for _, e := range must(leaves.Next(f.ctx)) {
			if e.Usage != nil {
				e.Usage.Output++
			}
		}
		assert.Equal(f, want, must(stays.Next(f.ctx)))

		brief, cancel := context.WithTimeout(f.ctx, time.Millisecond)
		defer cancel()
		for brief.Err() == nil {
			_, _ = leaves.Next(brief)
		}
		leaves.Close()
		f.answer(f.send("c", "more"), 1, "ok")
		f.follow(stays, int64(len(want)))
	})
}
