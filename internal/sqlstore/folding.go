package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
)

// The transaction that ends a turn leaves a mark in stretto_unfolded, and a
// worker folds the turn's events a little later. Events never change, so that
// takes no lock that a command needs.

const (
	// A turn with fewer events is not worth a transaction.
	worthFolding = 40
	// A fold takes no more events once it has this many bytes.
	foldBytes = 1 << 20
	// Those who follow a turn have read its end by then.
	foldAfter = time.Second
	// A mark is left this long to the process that made it.
	foldGrace = 10 * time.Second
	marksPage = 256

	foldTopic = "f" // within one process

	unfoldedRows = ` FROM stretto_events WHERE conv = ? AND n > ? AND n <= ? AND substr(data, 1, 1) <> ?`
	oldLease     = `SELECT 1 FROM stretto_workers WHERE version < ?`
)

func (u *unit) markForFolding(changes engine.Changes) {
	for _, span := range changes.Finished() {
		if span.Last-span.After >= worthFolding {
			u.marked = true
			u.tx.Exec(`INSERT INTO stretto_unfolded (conv, last, after, process, at) VALUES (?, ?, ?, ?, ?)`,
				span.Conv, span.Last, span.After, u.process, u.now.UnixMilli())
		}
	}
}

// KeepFolding folds the events of turns as they finish, until ctx ends.
func (s *Store) KeepFolding(ctx context.Context, logger *slog.Logger) {
	sub := s.subscribe(foldTopic)
	defer sub.Close()
	for failing := false; sub.Wait(ctx) == nil; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(foldAfter):
		}
		err := s.Fold(ctx, time.Now().Add(-foldGrace))
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, stretto.ErrUnavailable) {
			logger.Warn("A finished turn's events cannot be folded, and stay as they are", "error", secret.Scrub(err.Error()))
		}
		failing = err != nil
	}
}

// Fold folds the turns that this process has finished, and any that finished
// before a time. It does nothing while a worker that cannot read a fold has a lease.
func (s *Store) Fold(ctx context.Context, before time.Time) (failed error) {
	for last := (engine.Span{}); ; {
		var marks []engine.Span
		err := s.query(ctx, func(r Row) error {
			err := r.Scan(&last.Conv, &last.Last, &last.After)
			marks = append(marks, last)
			return err
		}, `SELECT conv, last, after FROM stretto_unfolded WHERE (conv, last) > (?, ?) AND (process = ? OR at < ?)
			AND NOT EXISTS (`+oldLease+`) ORDER BY conv, last LIMIT ?`,
			last.Conv, last.Last, s.process, before.UnixMilli(), int(protocol.Version2), marksPage)
		if err != nil {
			return err
		}
		for _, mark := range marks {
			for more := true; more && err == nil; {
				more, err = s.foldNext(ctx, &mark)
			}
			if errors.Is(err, stretto.ErrUnavailable) || ctx.Err() != nil {
				return err
			}
			failed, err = cmp.Or(failed, err), nil // one that is damaged does not stop the rest
		}
		if len(marks) < marksPage {
			return failed
		}
	}
}

// foldNext folds the first run of single events under a mark, and moves the mark past it.
func (s *Store) foldNext(ctx context.Context, mark *engine.Span) (more bool, err error) {
	var (
		rows [][]byte
		run  = engine.Span{Conv: mark.Conv, After: mark.Last, Last: mark.Last}
		size int
	)
	err = s.query(ctx, func(r Row) error {
		var (
			n    int64
			data []byte
		)
		err := r.Scan(&n, &data)
		if len(rows) == 0 {
			run.After, run.Last = n-1, n-1
		}
		if n == run.Last+1 && size < foldBytes {
			rows, run.Last, size = append(rows, data), n, size+len(data)
		}
		return err
	}, `SELECT n, data`+unfoldedRows+` ORDER BY n LIMIT ?`, mark.Conv, mark.After, mark.Last, []byte{folded}, foldEvents)
	var data []byte
	if err == nil && len(rows) > 0 {
		data, err = s.fold(run.After+1, rows)
	}
	if err != nil {
		return false, err
	}
	err = s.write(ctx, ":fold:"+engine.EventsTopic(mark.Conv), func(tx Tx) error {
		var marked, unreadable, found int
		tx.Query(scanInto(&marked), `UPDATE stretto_unfolded SET after = after WHERE conv = ? AND last = ? RETURNING 1`, mark.Conv, mark.Last)
		tx.Query(scanInto(&unreadable), oldLease, int(protocol.Version2))
		tx.Query(scanInto(&found), `SELECT COUNT(*)`+unfoldedRows, run.Conv, run.After, run.Last, []byte{folded})
		if err := tx.Flush(); err != nil || marked == 0 || unreadable != 0 || found != len(rows) {
			return err // another worker has been here, or a delete
		}
		if len(rows) > 0 {
			tx.Exec(`DELETE FROM stretto_events WHERE conv = ? AND n > ? AND n < ?`, run.Conv, run.After, run.Last)
			tx.Exec(`UPDATE stretto_events SET data = ? WHERE conv = ? AND n = ?`, data, run.Conv, run.Last)
		}
		if mark.After, more = run.Last, run.Last < mark.Last; !more {
			tx.Exec(`DELETE FROM stretto_unfolded WHERE conv = ? AND last = ?`, mark.Conv, mark.Last)
		}
		return nil
	})
	return more, err
}
