package sqlstore

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
)

// The transaction that stores an event leaves a mark for each follower that
// wants it, and the follower's owner removes the mark as it moves its cursor on.
// So no order of commits can hide an event, and finding work costs nothing for
// conversations that have none. Commands only add marks and owners only remove
// them, so neither waits for the other's rows.

var followerTables = tables{
	tables: []string{
		`CREATE TABLE stretto_followers (
			name TEXT PRIMARY KEY, follower BIGINT NOT NULL, wants TEXT NOT NULL, since BIGINT NOT NULL, scanned BIGINT NOT NULL,
			owner TEXT NOT NULL DEFAULT '', beat BIGINT NOT NULL DEFAULT 0, lease BIGINT NOT NULL DEFAULT 0, seen BIGINT NOT NULL DEFAULT 0,
			delivered BIGINT NOT NULL DEFAULT 0, failures BIGINT NOT NULL DEFAULT 0, failure BYTES)`,
		`CREATE TABLE stretto_follower_marks (
			follower BIGINT NOT NULL, conv BIGINT NOT NULL, n BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (follower, conv, n))`,
		`CREATE TABLE stretto_follower_cursors (
			conv BIGINT NOT NULL, follower BIGINT NOT NULL, n BIGINT NOT NULL,
			attempts BIGINT NOT NULL, failing BIGINT NOT NULL, retry BIGINT NOT NULL, PRIMARY KEY (conv, follower))`,
		`CREATE INDEX stretto_follower_cursors_failing ON stretto_follower_cursors (follower) WHERE attempts > 0`,
		`CREATE TABLE stretto_follower_parked (
			follower BIGINT NOT NULL, place BIGINT NOT NULL, conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (follower, place))`,
		`CREATE UNIQUE INDEX stretto_follower_parked_event ON stretto_follower_parked (conv, follower, n)`,
	},
	// Marks hold nothing that was said, and their owner drops those of a conversation that has gone.
	perConversation: []string{"stretto_follower_cursors", "stretto_follower_parked"},
}

var followerRows = []string{"stretto_follower_marks", "stretto_follower_cursors", "stretto_follower_parked"}

// Wants is a follower's filter.
type Wants struct {
	Events    []stretto.EventType `json:"events,omitempty"`
	Scope     stretto.Scope       `json:"scope,omitempty"`
	Subagents bool                `json:"subagents,omitempty"`
}

// Has reports whether an event of a conversation passes the filter.
func (w Wants) Has(c *engine.Conversation, e *stretto.Event) bool {
	return !e.Copied && (len(w.Events) == 0 || slices.Contains(w.Events, e.Type)) && w.Log(c)
}

// Log reports whether any event of a conversation can pass.
func (w Wants) Log(c *engine.Conversation) bool {
	for name, value := range w.Scope {
		if got, ok := c.Scope[name]; !ok || got != value {
			return false
		}
	}
	return w.Subagents || c.Key == c.Root
}

// A process reads the list of followers again once it is this old. In between, a
// command whose events nobody wants has no statement to run for them.
const rosterLife = 250 * time.Millisecond

type roster struct {
	read  time.Time
	wants map[int64]Wants
}

// expectFollowers adds the roster to a command's first round trip if it is stale.
func (u *unit) expectFollowers(tx Tx) {
	if u.followers = u.roster.Load(); u.followers != nil && time.Since(u.followers.read) < rosterLife {
		return
	}
	u.followers = &roster{time.Now(), map[int64]Wants{}}
	tx.Query(func(r Row) error {
		var (
			key   int64
			text  string
			wants Wants
		)
		if err := r.Scan(&key, &text); err != nil {
			return err
		}
		_ = json.Unmarshal([]byte(text), &wants) // a damaged filter must fail no turn
		u.followers.wants[key] = wants
		return nil
	}, `SELECT follower, wants FROM stretto_followers`)
}

func (u *unit) markForFollowers(changes engine.Changes) {
	if u.followers == nil {
		return // it is no command, and so has no events
	}
	if u.roster.Store(u.followers); len(u.followers.wants) == 0 {
		return
	}
	conversations := map[int64]*engine.Conversation{}
	for _, w := range changes.Writes {
		if c, ok := w.Value.(*engine.Conversation); ok {
			conversations[c.Key] = c
		}
	}
	for _, w := range changes.Writes {
		e, _ := w.Value.(*stretto.Event)
		c := conversations[w.Key.Conv]
		if e == nil || c == nil || slices.Contains(changes.Deleted, c.Key) {
			continue
		}
		for key, wants := range u.followers.wants {
			if !wants.Has(c, e) {
				continue
			}
			u.tx.Exec(`INSERT INTO stretto_follower_marks (follower, conv, n, at) VALUES (?, ?, ?, ?)`, key, c.Key, e.Seq, u.now.UnixMilli())
			if topic := followerTopic(key) + ":" + strconv.FormatInt(c.Key, 36); !slices.Contains(u.followed, topic) {
				u.followed = append(u.followed, topic)
			}
		}
	}
	u.tx.Notify(u.followed)
}

// followerTopic is notified when a follower must look for work. With a colon
// and a conversation's key after it, it is notified for a new mark.
func followerTopic(key int64) string { return "F" + strconv.FormatInt(key, 36) }

func followerLock(name string) string { return ":follower:" + name }

// ErrDeposed means that a follower has another owner, or has been removed.
var ErrDeposed = engine.Errorf(engine.ErrSuperseded, "the follower has another owner")

// Follower is a follower as one process runs it.
type Follower struct {
	Name  string
	Wants Wants
	Owner string // this process, whether or not it has its turn
	Lease time.Duration
	Key   int64
	// Since is when it got this filter.
	Since time.Time
}

// Tenure is who has a follower. Its beat counts up while that owner lives.
type Tenure struct {
	Owner string
	Beat  int64
	Lease time.Duration
}

// AddFollower registers a follower unless the store has it, and returns who has
// it. Every command that begins after that leaves marks for it.
func (s *Store) AddFollower(ctx context.Context, f Follower) (t Tenure, err error) {
	found := false
	err = s.query(ctx, func(r Row) error {
		found = true
		return r.Scan(&t.Owner, &t.Beat, (*int64)(&t.Lease))
	}, `SELECT owner, beat, lease FROM stretto_followers WHERE name = ?`, f.Name)
	if err != nil || found {
		return t, err
	}
	wants, _ := json.Marshal(f.Wants) // strings
	now := time.Now()
	err = s.exec(ctx, followerLock(f.Name), `INSERT INTO stretto_followers (name, follower, wants, since, scanned)
		VALUES (?, ?, ?, ?, COALESCE((SELECT CAST(? AS BIGINT) FROM stretto_workers WHERE version < ? LIMIT 1), 0)) ON CONFLICT (name) DO NOTHING`,
		f.Name, newKey(), string(wants), now.UnixMicro(), now.UnixMilli(), int(protocol.Version2))
	if err != nil {
		return t, err
	}
	return t, routine.Sleep(ctx, rosterLife)
}

// TakeFollower makes f's process the owner, with f's filter, if the tenure is still as it was seen.
func (s *Store) TakeFollower(ctx context.Context, f Follower, seen Tenure) (Follower, error) {
	wants, _ := json.Marshal(f.Wants) // strings
	var since int64
	err := s.writeFollower(ctx, f.Name, func(tx Tx) error {
		tx.Query(scanInto(&f.Key, &since), `UPDATE stretto_followers
			SET owner = ?, beat = beat + 1, lease = ?, seen = ?, since = CASE WHEN wants = ? THEN since ELSE ? END, wants = ?
			WHERE name = ? AND beat = ? RETURNING follower, since`,
			f.Owner, int64(f.Lease), time.Now().UnixMilli(), string(wants), time.Now().UnixMicro(), string(wants), f.Name, seen.Beat)
		return nil
	})
	if f.Since = time.UnixMicro(since); err == nil && since == 0 {
		err = ErrDeposed
	}
	s.roster.Store(nil)
	return f, err
}

// writeFollower is for the short transactions that a tenure rests on.
func (s *Store) writeFollower(ctx context.Context, name string, fn func(Tx) error) error {
	return classify(ctx, s.driver.WriteFirst(ctx, locked(":tenure:"+name, fn)))
}

// RenewFollower adds a beat. Mixed says that [Store.MarkUnmarked] has work.
func (s *Store) RenewFollower(ctx context.Context, f Follower) (mixed bool, err error) {
	scanned := int64(-1)
	err = s.writeFollower(ctx, f.Name, func(tx Tx) error {
		tx.Query(scanInto(&scanned), `UPDATE stretto_followers SET beat = beat + 1, seen = ? WHERE name = ? AND owner = ? RETURNING scanned`,
			time.Now().UnixMilli(), f.Name, f.Owner)
		return nil
	})
	if err == nil && scanned < 0 {
		err = ErrDeposed
	}
	return scanned > 0, err
}

// ReleaseFollower lets another process take a follower at once.
func (s *Store) ReleaseFollower(ctx context.Context, f Follower) error {
	return s.writeFollower(ctx, f.Name, func(tx Tx) error {
		tx.Exec(`UPDATE stretto_followers SET owner = '', beat = beat + 1 WHERE name = ? AND owner = ?`, f.Name, f.Owner)
		return nil
	})
}

// MarkUnmarked stands in for workers of the first release, which leave no marks.
// It marks the end of each log that has lately changed, and so has the owner read
// from its cursor to there. Once the last such worker has gone it is not needed again.
func (s *Store) MarkUnmarked(ctx context.Context, f Follower) error {
	now := time.Now().UnixMilli()
	err := s.write(ctx, followerLock(f.Name), func(tx Tx) error {
		var old, scanned int64
		tx.Query(scanInto(&old), oldLease, int(protocol.Version2))
		tx.Query(scanInto(&scanned), `SELECT scanned FROM stretto_followers WHERE follower = ?`, f.Key)
		if err := tx.Flush(); err != nil || scanned == 0 {
			return err
		}
		tx.Allow(slow)
		tx.Exec(`INSERT INTO stretto_follower_marks (follower, conv, n, at)
			SELECT ?, conv, last, updated FROM (
				SELECT conv, updated, (SELECT MAX(n) FROM stretto_events WHERE conv = c.conv) AS last FROM stretto_conversations c WHERE updated > ?) AS lately
			WHERE last > COALESCE((SELECT n FROM stretto_follower_cursors WHERE conv = lately.conv AND follower = ?), 0)
			ON CONFLICT (follower, conv, n) DO NOTHING`, f.Key, scanned-keyLag.Milliseconds(), f.Key)
		tx.Exec(`UPDATE stretto_followers SET scanned = ? WHERE follower = ?`, old*now, f.Key)
		return nil
	})
	s.hub.publish([]string{followerTopic(f.Key)})
	return err
}
