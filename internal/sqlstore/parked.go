package sqlstore

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/text"
)

// FollowerStatus is how a follower is doing.
type FollowerStatus struct {
	Name string
	Wants
	Owner string // empty unless it has been seen lately
	Seen  time.Time

	Pending, Failing, Parked int64
	Lag                      time.Duration
	Delivered, Failures      int64
	Failure
}

// live is for people to read and act on. Owners themselves compare no clocks.
func live(owner string, seen, lease int64) bool {
	return owner != "" && time.Since(time.UnixMilli(seen)) < 2*time.Duration(lease)
}

// Followers lists them by name.
func (s *Store) Followers(ctx context.Context) (all []FollowerStatus, err error) {
	err = s.search(ctx, func(tx Tx) error {
		tx.Allow(slow)
		tx.Query(func(r Row) error {
			var (
				f                   FollowerStatus
				wants               string
				seen, lease, oldest int64
				failure             []byte
			)
			err := r.Scan(&f.Name, &wants, &f.Owner, &seen, &lease, &f.Delivered, &f.Failures, &failure, &f.Pending, &oldest, &f.Failing, &f.Parked)
			if err == nil && len(failure) > 0 {
				err = s.unpack(failure, &f.Failure)
			}
			_ = json.Unmarshal([]byte(wants), &f.Wants) // its next owner replaces a damaged one
			if !live(f.Owner, seen, lease) {
				f.Owner = ""
			}
			if seen > 0 {
				f.Seen = time.UnixMilli(seen).UTC()
			}
			if oldest > 0 {
				f.Lag = max(0, time.Since(time.UnixMilli(oldest)))
			}
			all = append(all, f)
			return err
		}, `SELECT name, wants, owner, seen, lease, delivered, failures, failure,
				(SELECT COUNT(*) FROM stretto_follower_marks WHERE follower = f.follower),
				(SELECT COALESCE(MIN(at), 0) FROM stretto_follower_marks WHERE follower = f.follower),
				(SELECT COUNT(*) FROM stretto_follower_cursors WHERE follower = f.follower AND attempts > 0),
				(SELECT COUNT(*) FROM stretto_follower_parked WHERE follower = f.follower)
			FROM stretto_followers f ORDER BY name`)
		return nil
	})
	return all, err
}

// findFollower returns a follower's key, and whether it has a live owner.
func findFollower(tx Tx, name string) (key int64, owned bool, _ error) {
	var (
		owner       string
		seen, lease int64
	)
	if engine.Storable(name) {
		tx.Query(scanInto(&key, &owner, &seen, &lease), `SELECT follower, owner, seen, lease FROM stretto_followers WHERE name = ?`, name)
	}
	err := tx.Flush()
	if err == nil && key == 0 {
		err = final{engine.Errorf(stretto.ErrNotFound, "there is no follower %q", text.Clip(name, 100))}
	}
	return key, live(owner, seen, lease), err
}

// LogID names a log among those of all stores. With an underscore and a number after it, it names an event.
func (s *Store) LogID(conv int64) string { return "evt_" + s.id + "_" + strconv.FormatInt(conv, 36) }

// parseEventID returns zeros for what is no event of this store.
func (s *Store) parseEventID(id string) (conv, seq int64) {
	rest, ours := strings.CutPrefix(id, "evt_"+s.id+"_")
	if key, n, _ := strings.Cut(rest, "_"); ours {
		conv, _ = strconv.ParseInt(key, 36, 64)
		seq, _ = strconv.ParseInt(n, 10, 64)
	}
	return conv, seq
}

// Parked is an event that a follower has given up on.
type Parked struct {
	Place            int64 // in the list
	ID, Conversation string
	Seq              int64
	Type             stretto.EventType
	Failure
}

// Parked lists a follower's parked events after a place, the oldest first.
func (s *Store) Parked(ctx context.Context, name string, after int64, limit int) (all []Parked, err error) {
	err = s.search(ctx, func(tx Tx) error {
		key, _, err := findFollower(tx, name)
		tx.Query(func(r Row) error {
			var (
				p    Parked
				conv int64
				data []byte
				e    parkedEvent
			)
			err := r.Scan(&p.Place, &conv, &p.Seq, &data, &p.Conversation)
			if err == nil {
				err = s.unpack(data, &e)
			}
			p.ID, p.Type, p.Failure = s.LogID(conv)+"_"+strconv.FormatInt(p.Seq, 10), e.Type, e.Failure
			all = append(all, p)
			return err
		}, `SELECT place, conv, n, data, COALESCE((SELECT id FROM stretto_conversations WHERE conv = p.conv), '')
			FROM stretto_follower_parked p WHERE follower = ? AND place > ? ORDER BY place LIMIT ?`, key, after, limit)
		return err
	})
	return all, err
}

// Replay makes parked events due again: these, or with no ids all. It ends the
// back-off of their conversations, or with no ids of all.
func (s *Store) Replay(ctx context.Context, name string, ids []string) (replayed int64, err error) {
	var key int64
	err = s.write(ctx, followerLock(name), func(tx Tx) (err error) {
		if key, _, err = findFollower(tx, name); err != nil {
			return err
		}
		now, counts := time.Now().UnixMilli(), make([]int64, max(1, len(ids)))
		move := func(count *int64, which string, args ...any) {
			tx.Query(scanInto(count), `SELECT COUNT(*) FROM stretto_follower_parked WHERE `+which, args...)
			tx.Exec(`INSERT INTO stretto_follower_marks (follower, conv, n, at) SELECT follower, conv, n, ? FROM stretto_follower_parked WHERE `+which+
				` ON CONFLICT (follower, conv, n) DO NOTHING`, append([]any{now}, args...)...)
			tx.Exec(`DELETE FROM stretto_follower_parked WHERE `+which, args...)
		}
		if tx.Allow(slow); len(ids) == 0 {
			tx.Exec(`UPDATE stretto_follower_cursors SET retry = 0, attempts = 1 WHERE follower = ? AND attempts > 0`, key)
			move(&counts[0], `follower = ?`, key)
		}
		for i, id := range ids {
			conv, seq := s.parseEventID(id)
			tx.Exec(`UPDATE stretto_follower_cursors SET retry = 0, attempts = 1 WHERE conv = ? AND follower = ? AND attempts > 0`, conv, key)
			move(&counts[i], `conv = ? AND follower = ? AND n = ?`, conv, key, seq)
		}
		tx.Notify([]string{followerTopic(key)})
		if err := tx.Flush(); err != nil {
			return err
		}
		for i, n := range counts {
			if replayed += n; n == 0 && len(ids) > 0 {
				return final{engine.Errorf(stretto.ErrNotFound, "follower %q has no parked event %q", name, text.Clip(ids[i], 100))}
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	s.hub.publish([]string{followerTopic(key)})
	return replayed, nil
}

// RemoveFollower forgets a follower that has no live owner, with all that was due to it.
func (s *Store) RemoveFollower(ctx context.Context, name string) error {
	var key int64
	err := s.write(ctx, followerLock(name), func(tx Tx) (err error) {
		var owned bool
		if key, owned, err = findFollower(tx, name); owned {
			err = final{engine.Errorf(stretto.ErrConflict, "follower %q is running; first take it out of every process that has it", name)}
		}
		if err != nil {
			return err
		}
		tx.Allow(slow)
		for _, table := range append([]string{"stretto_followers"}, followerRows...) {
			tx.Exec(`DELETE FROM `+table+` WHERE follower = ?`, key)
		}
		return nil
	})
	if err == nil {
		err = routine.Sleep(ctx, rosterLife) // until no process leaves marks for it
	}
	if err != nil {
		return err
	}
	return s.exec(ctx, followerLock(name), `DELETE FROM stretto_follower_marks WHERE follower = ?`, key)
}
