package db

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

// migrations[i] takes the schema from version i to i+1. A released one never
// changes. BYTES stands for the driver's blob type. Columns hold what queries
// need; the rest is JSON in data, which goes through the codec.
var migrations = [][]string{{
	`CREATE TABLE stretto_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)`,
	`CREATE TABLE stretto_conversations (
		conv BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, root BIGINT NOT NULL, queue TEXT NOT NULL,
		state TEXT NOT NULL, updated BIGINT NOT NULL, data BYTES NOT NULL)`,
	`CREATE INDEX stretto_conversations_root ON stretto_conversations (root)`,
	`CREATE INDEX stretto_conversations_open ON stretto_conversations (queue, conv) WHERE state <> 'settled'`,
	`CREATE TABLE stretto_scopes (conv BIGINT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (conv, name))`,
	`CREATE INDEX stretto_scopes_pair ON stretto_scopes (name, value, conv)`,
	`CREATE TABLE stretto_turns (conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, n))`,
	`CREATE TABLE stretto_calls (conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, n))`,
	`CREATE TABLE stretto_tasks (conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, n))`,
	`CREATE TABLE stretto_messages (conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, n))`,
	`CREATE TABLE stretto_events (conv BIGINT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, n))`,
	`CREATE TABLE stretto_contents (
		conv BIGINT NOT NULL, kind TEXT NOT NULL, n BIGINT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, kind, n))`,
	`CREATE TABLE stretto_receipts (conv BIGINT NOT NULL, id TEXT NOT NULL, data BYTES NOT NULL, PRIMARY KEY (conv, id))`,
	`CREATE TABLE stretto_usage (
		conv BIGINT NOT NULL, id TEXT NOT NULL, root BIGINT NOT NULL, at BIGINT NOT NULL,
		agent TEXT NOT NULL, model TEXT NOT NULL, failed BIGINT NOT NULL, input BIGINT NOT NULL, output BIGINT NOT NULL,
		cache_read BIGINT NOT NULL, cache_write BIGINT NOT NULL, reasoning BIGINT NOT NULL, PRIMARY KEY (conv, id))`,
	`CREATE INDEX stretto_usage_root ON stretto_usage (root)`,
	`CREATE TABLE stretto_slots (
		conv BIGINT PRIMARY KEY, queue TEXT NOT NULL, held BIGINT NOT NULL, cap BIGINT NOT NULL,
		ticket BIGINT NOT NULL, workflow TEXT NOT NULL)`,
	`CREATE TABLE stretto_notes (
		n BIGINT PRIMARY KEY, conv BIGINT NOT NULL, agent TEXT NOT NULL, scope TEXT NOT NULL, data BYTES NOT NULL)`,
	`CREATE INDEX stretto_notes_owner ON stretto_notes (scope, agent)`,
	`CREATE INDEX stretto_notes_conv ON stretto_notes (conv)`,
	`CREATE TABLE stretto_outbox (n BIGINT PRIMARY KEY, queue TEXT NOT NULL, at BIGINT NOT NULL, data BYTES NOT NULL)`,
	`CREATE TABLE stretto_workers (id TEXT PRIMARY KEY, queue TEXT NOT NULL, beat BIGINT NOT NULL, lease BIGINT NOT NULL)`,
	`CREATE TABLE stretto_schedules (id TEXT PRIMARY KEY, data BYTES NOT NULL)`,
	`CREATE TABLE stretto_queues (queue TEXT PRIMARY KEY, data BYTES NOT NULL)`,
}}

// conversationTables are those with rows to delete with their conversation.
var conversationTables = []string{
	"stretto_scopes", "stretto_turns", "stretto_calls", "stretto_tasks", "stretto_messages", "stretto_events",
	"stretto_contents", "stretto_receipts", "stretto_usage", "stretto_notes", "stretto_conversations",
}

func (d *DB) migrate(ctx context.Context, upgrade bool) error {
	var version int
	check := func(t *tx) {
		exists, err := d.driver.HasTable(t.sql, "stretto_meta")
		t.check(err)
		if !exists {
			return
		}
		version, err = strconv.Atoi(t.meta("version"))
		t.must(err)
		if version > len(migrations) {
			t.must(fmt.Errorf("the store has schema version %d, from a newer Stretto; this one knows up to %d. Upgrade Stretto", version, len(migrations)))
		}
		d.id = t.meta("id")
	}
	if err := d.read(ctx, check); err != nil || version == len(migrations) {
		return err
	}
	if !upgrade {
		return fmt.Errorf("the store has schema version %d and needs %d; run `stretto migrate`", version, len(migrations))
	}
	return d.write(ctx, ":migrate", func(t *tx) {
		check(t) // another process may have got there first
		for _, statements := range migrations[version:] {
			for _, s := range statements {
				t.exec(strings.ReplaceAll(s, "BYTES", d.driver.Blob()))
			}
		}
		if version == 0 {
			d.id = strings.ToLower(rand.Text()[:12])
			t.exec(`INSERT INTO stretto_meta (name, value) VALUES ('id', ?), ('version', '')`, d.id)
		}
		t.exec(`UPDATE stretto_meta SET value = ? WHERE name = 'version'`, strconv.Itoa(len(migrations)))
	})
}

func (t *tx) meta(name string) (value string) {
	t.row(`SELECT value FROM stretto_meta WHERE name = ?`, args{name}, &value)
	return value
}
