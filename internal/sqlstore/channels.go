package sqlstore

import (
	"context"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

var channelTables = tables{
	tables: []string{
		// A message that has been dealt with keeps its row, without data, so that a repeat is known.
		`CREATE TABLE stretto_channel_inbox (
			channel TEXT NOT NULL, id TEXT NOT NULL, lane TEXT NOT NULL, n BIGINT NOT NULL, data BYTES, PRIMARY KEY (channel, id))`,
		`CREATE INDEX stretto_channel_inbox_waiting ON stretto_channel_inbox (channel, lane, n) WHERE data IS NOT NULL`,
		`CREATE TABLE stretto_channel_state (
			channel TEXT NOT NULL, name TEXT NOT NULL, conv BIGINT, version BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (channel, name))`,
		`CREATE INDEX stretto_channel_state_conv ON stretto_channel_state (conv)`,
	},
	perConversation: []string{"stretto_channel_state"},
}

// Channel is the part of the store that belongs to one chat channel.
type Channel struct {
	store *Store
	name  string
}

// Channel returns the part of the channel of that name.
func (s *Store) Channel(name string) Channel { return Channel{s, name} }

func (c Channel) lock(name string) string { return ":channel:" + c.name + ":" + name }

// Receive puts a message at the end of a lane, unless one of that id has been received.
func (c Channel) Receive(ctx context.Context, lane, id string, message any) error {
	data, err := c.store.pack(message)
	if err != nil {
		return classify(ctx, err)
	}
	return c.store.exec(ctx, c.lock(lane), `INSERT INTO stretto_channel_inbox (channel, id, lane, n, data) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (channel, id) DO NOTHING`, c.name, id, lane, newKey(), data)
}

// Lanes lists those in which a message waits.
func (c Channel) Lanes(ctx context.Context) (lanes []string, err error) {
	err = c.store.query(ctx, func(r Row) error {
		lanes = append(lanes, "")
		return r.Scan(&lanes[len(lanes)-1])
	}, `SELECT DISTINCT lane FROM stretto_channel_inbox WHERE channel = ? AND data IS NOT NULL`, c.name)
	return lanes, err
}

// Next reads the first message that waits in a lane. Its id is empty if none does.
func (c Channel) Next(ctx context.Context, lane string, message any) (id string, _ error) {
	var data []byte
	err := c.store.query(ctx, scanInto(&id, &data),
		`SELECT id, data FROM stretto_channel_inbox WHERE channel = ? AND lane = ? AND data IS NOT NULL ORDER BY n LIMIT 1`, c.name, lane)
	if err != nil || id == "" {
		return "", err
	}
	return id, c.store.unpack(data, message)
}

// Done takes a message out of its lane.
func (c Channel) Done(ctx context.Context, lane, id string) error {
	return c.store.exec(ctx, c.lock(lane), `UPDATE stretto_channel_inbox SET data = NULL WHERE channel = ? AND id = ?`, c.name, id)
}

// Forget drops the ids of the messages that were received before a time, and are done.
func (c Channel) Forget(ctx context.Context, before time.Time) error {
	return c.store.write(ctx, c.lock(""), func(tx Tx) error {
		tx.Allow(slow)
		tx.Exec(`DELETE FROM stretto_channel_inbox WHERE channel = ? AND data IS NULL AND n < ?`, c.name, keyAt(before))
		return nil
	})
}

// Get reads a value, and returns how often it has been put. If never, it leaves v as it is.
func (c Channel) Get(ctx context.Context, name string, v any) (version int64, _ error) {
	var data []byte
	err := c.store.query(ctx, scanInto(&version, &data), `SELECT version, data FROM stretto_channel_state WHERE channel = ? AND name = ?`, c.name, name)
	if err != nil || version == 0 {
		return 0, err
	}
	return version, c.store.unpack(data, v)
}

// Put replaces that version of a value, or else is a [stretto.ErrConflict]. A value that is given
// a conversation is deleted with it, and without one of that id Put is a [stretto.ErrNotFound].
func (c Channel) Put(ctx context.Context, name string, version int64, conversation string, v any) error {
	data, err := c.store.pack(v)
	if err != nil {
		return classify(ctx, err)
	}
	var stored, owned bool
	return c.store.write(ctx, c.lock(name), func(tx Tx) error {
		tx.Query(scanInto(&stored, &owned), `INSERT INTO stretto_channel_state (channel, name, conv, version, data)
			VALUES (?, ?, (SELECT conv FROM stretto_conversations WHERE id = ?), ?, ?)
			ON CONFLICT (channel, name) DO UPDATE SET conv = excluded.conv, version = excluded.version, data = excluded.data
			WHERE stretto_channel_state.version = excluded.version - 1 RETURNING TRUE, conv IS NOT NULL`, c.name, name, conversation, version+1, data)
		switch err := tx.Flush(); {
		case err != nil:
			return err
		case !stored:
			return final{engine.Errorf(stretto.ErrConflict, "another process has taken over channel %q", c.name)}
		case conversation != "" && !owned:
			return final{engine.Errorf(stretto.ErrNotFound, "conversation %q has been deleted", conversation)}
		}
		return nil
	})
}

// RequireLog is a [stretto.ErrNotFound] unless that log's conversation still has the id.
func (c Channel) RequireLog(ctx context.Context, conversation, log string) error {
	record, err := c.store.Record(ctx, c.store.Ref(conversation))
	if err == nil && c.store.LogID(record.Key) != log {
		err = engine.Errorf(stretto.ErrNotFound, "conversation %q has been deleted", conversation)
	}
	return err
}
