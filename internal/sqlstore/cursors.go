package sqlstore

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// Cursor is a follower's place in one log.
type Cursor struct {
	Seq int64 // the last event that it is done with
	// After a failure: how many there have been for the next event, since when
	// nothing has been delivered, and when to try again, in milliseconds.
	Attempts, Failing, Retry int64
}

// Mark says that an event is due. One at or before the cursor is a replay.
type Mark struct{ Seq, At int64 }

// Due is what a follower has to do in one log.
type Due struct {
	Conversation *engine.Conversation // nil if it has been deleted
	Cursor       Cursor
	Marks        []Mark // the first few, in order
}

// Failure is why something was not delivered.
type Failure struct {
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

// Progress is what an owner has done in one log. With no Conv it is only a failure.
type Progress struct {
	Conv      int64
	Gone      bool  // the conversation has been deleted
	From      int64 // the cursor's Seq before
	Cursor    Cursor
	Replayed  []int64 // marks at or before From that are done with
	Delivered int
	Failure   *Failure
	Parked    []stretto.Event // for that failure
}

type parkedEvent struct {
	Type stretto.EventType `json:"type"`
	Failure
}

// WatchFollower calls marked, which must not block, with each conversation that
// gets a mark. The subscription wakes when it is worth asking for [Store.Behind].
func (s *Store) WatchFollower(f Follower, marked func(conv int64)) (_ *Subscription, stop func()) {
	sub := s.subscribe(followerTopic(f.Key))
	deafen := s.Hear(followerTopic(f.Key), func(name string) {
		if conv, err := strconv.ParseInt(name, 36, 64); err == nil {
			marked(conv)
		}
	})
	return sub, func() { deafen(); sub.Close() }
}

// Behind calls each, which must not use the store, for the conversations that have marks and need not wait.
func (s *Store) Behind(ctx context.Context, f Follower, each func(conv int64, failing bool)) error {
	return s.search(ctx, func(tx Tx) error {
		tx.Allow(slow)
		// It steps from one conversation to the next, however many marks each has.
		tx.Query(func(r Row) error {
			var conv, attempts int64
			err := r.Scan(&conv, &attempts)
			each(conv, attempts > 0)
			return err
		}, `WITH RECURSIVE marked (conv) AS (
				SELECT MIN(conv) FROM stretto_follower_marks WHERE follower = ?
				UNION ALL
				SELECT (SELECT MIN(conv) FROM stretto_follower_marks WHERE follower = ? AND conv > marked.conv) FROM marked WHERE conv IS NOT NULL)
			SELECT marked.conv, COALESCE(attempts, 0) FROM marked LEFT JOIN stretto_follower_cursors c ON c.conv = marked.conv AND c.follower = ?
			WHERE marked.conv IS NOT NULL AND COALESCE(retry, 0) <= ?`, f.Key, f.Key, f.Key, time.Now().UnixMilli())
		return nil
	})
}

// Due reads a follower's cursor in a log, and up to limit marks.
func (s *Store) Due(ctx context.Context, f Follower, conv int64, limit int) (d Due, err error) {
	var (
		owner string
		found []*engine.Conversation
	)
	err = s.read(ctx, func(tx Tx) error {
		tx.Query(scanInto(&owner), `SELECT owner FROM stretto_followers WHERE name = ?`, f.Name)
		tx.Query(scanInto(&d.Cursor.Seq, &d.Cursor.Attempts, &d.Cursor.Failing, &d.Cursor.Retry),
			`SELECT n, attempts, failing, retry FROM stretto_follower_cursors WHERE conv = ? AND follower = ?`, conv, f.Key)
		tx.Query(func(r Row) error {
			var m Mark
			err := r.Scan(&m.Seq, &m.At)
			d.Marks = append(d.Marks, m)
			return err
		}, `SELECT n, at FROM stretto_follower_marks WHERE follower = ? AND conv = ? ORDER BY n LIMIT ?`, f.Key, conv, limit)
		tx.Query(collect(s, &found), `SELECT data FROM stretto_conversations WHERE conv = ?`, conv)
		return nil
	})
	if d.Conversation = append(found, nil)[0]; err == nil && owner != f.Owner {
		err = ErrDeposed
	}
	return d, err
}

// Advance saves an owner's progress in one transaction, unless it is the owner no more.
func (s *Store) Advance(ctx context.Context, f Follower, all []Progress) error {
	var (
		delivered, failures int
		latest              []byte
		parked              = make([][][]byte, len(all))
	)
	for i, p := range all { // the codec may be slow, so it goes before the lock
		if delivered += p.Delivered; p.Failure == nil {
			continue
		}
		var err error
		failures++
		latest, err = s.pack(p.Failure)
		for _, e := range p.Parked {
			data, failed := s.pack(parkedEvent{e.Type, *p.Failure})
			parked[i], err = append(parked[i], data), cmp.Or(err, failed)
		}
		if err != nil {
			return classify(ctx, err)
		}
	}
	return s.write(ctx, followerLock(f.Name), func(tx Tx) error {
		var owned bool
		tx.Query(scanInto(&owned), `UPDATE stretto_followers SET delivered = delivered + ?, failures = failures + ? WHERE name = ? AND owner = ? RETURNING TRUE`,
			delivered, failures, f.Name, f.Owner)
		if err := tx.Flush(); err != nil {
			return err
		} else if !owned {
			return final{ErrDeposed}
		}
		if latest != nil {
			tx.Exec(`UPDATE stretto_followers SET failure = ? WHERE name = ?`, latest, f.Name)
		}
		for i, p := range all {
			if p.Gone { // an earlier Advance may have crossed with the deletion
				for _, table := range followerRows {
					tx.Exec(`DELETE FROM `+table+` WHERE follower = ? AND conv = ?`, f.Key, p.Conv)
				}
				continue
			}
			tx.Exec(`DELETE FROM stretto_follower_marks WHERE follower = ? AND conv = ? AND n > ? AND n <= ?`, f.Key, p.Conv, p.From, p.Cursor.Seq)
			for _, n := range p.Replayed {
				tx.Exec(`DELETE FROM stretto_follower_marks WHERE follower = ? AND conv = ? AND n = ?`, f.Key, p.Conv, n)
			}
			tx.Exec(`INSERT INTO stretto_follower_cursors (conv, follower, n, attempts, failing, retry) SELECT conv, ?, ?, ?, ?, ? FROM stretto_conversations WHERE conv = ?
				ON CONFLICT (conv, follower) DO UPDATE SET n = excluded.n, attempts = excluded.attempts, failing = excluded.failing, retry = excluded.retry`,
				f.Key, p.Cursor.Seq, p.Cursor.Attempts, p.Cursor.Failing, p.Cursor.Retry, p.Conv)
			for j, e := range p.Parked {
				tx.Exec(`INSERT INTO stretto_follower_parked (follower, place, conv, n, data) SELECT ?, ?, conv, ?, ? FROM stretto_conversations WHERE conv = ?
					ON CONFLICT (conv, follower, n) DO NOTHING`, f.Key, newKey(), e.Seq, parked[i][j], p.Conv)
			}
		}
		return nil
	})
}
