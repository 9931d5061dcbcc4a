package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// migrations[i] takes the schema from version i to i+1. A released one never
// changes. BYTES stands for the driver's blob type. Columns hold what queries
// need; the rest is JSON in data, which goes through the codec.
//
// Workers of the release before go on running on the new schema. So a migration
// only adds, and gives each new column a default that is true of what they write.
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
}, slices.Concat([]string{
	`CREATE TABLE stretto_unfolded (
		conv BIGINT NOT NULL, last BIGINT NOT NULL, after BIGINT NOT NULL, process BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (conv, last))`,
	`ALTER TABLE stretto_conversations ADD COLUMN touched BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE stretto_conversations ADD COLUMN backlog BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE stretto_workers ADD COLUMN version BIGINT NOT NULL DEFAULT 1`,
}, features.tables)}

// tables are what one feature adds to the second version of the schema.
type tables struct {
	tables          []string // statements
	perConversation []string // the names of those with a conv column, whose rows go with their conversation
	indexes         []Index
}

var features = join(ledgerTables, slotTables, approvalTables, followerTables, channelTables, tokenTables)

func join(all ...tables) (sum tables) {
	for _, t := range all {
		sum = tables{append(sum.tables, t.tables...), append(sum.perConversation, t.perConversation...), append(sum.indexes, t.indexes...)}
	}
	return sum
}

// Index is one that only makes queries quicker.
type Index struct{ Name, On string }

// indexes take time to build on a large store, so they are no part of a migration's transaction.
var indexes = append([]Index{
	{"stretto_conversations_state", "stretto_conversations (state, conv)"},
	{"stretto_conversations_updated", "stretto_conversations (updated)"},
	{"stretto_usage_at", "stretto_usage (at)"},
	{"stretto_slots_line", "stretto_slots (queue, held, ticket)"},
	{"stretto_outbox_queue", "stretto_outbox (queue, n)"},
}, features.indexes...)

// Create is the statement that makes the index inside a transaction.
func (i Index) Create() string { return `CREATE INDEX IF NOT EXISTS ` + i.Name + ` ON ` + i.On }

// conversationTables are those with rows to delete with their conversation.
var conversationTables = append([]string{
	"stretto_unfolded", // first, which waits for a fold that is under way
	"stretto_scopes", "stretto_turns", "stretto_calls", "stretto_tasks", "stretto_messages", "stretto_events",
	"stretto_contents", "stretto_receipts", "stretto_usage", "stretto_notes", "stretto_conversations",
}, features.perConversation...)

func (s *Store) migrate(ctx context.Context, upgrade bool) error {
	var version int
	err := s.read(ctx, func(tx Tx) (err error) {
		version, err = s.identify(tx)
		return err
	})
	switch {
	case err != nil || !upgrade && version == len(migrations):
		return err
	case !upgrade:
		return fmt.Errorf("the store has schema version %d and needs %d; run `stretto migrate`", version, len(migrations))
	case version < len(migrations):
		err = s.upgrade(ctx)
		for deadline := time.Now().Add(slow); gaveWay(err) && time.Now().Before(deadline); err = s.upgrade(ctx) {
			time.Sleep(time.Second) // for the work that it held up
		}
		if err != nil {
			return err
		}
	}
	return classify(ctx, s.driver.Build(ctx, indexes))
}

// gaveWay reports whether a transaction ended in a lock's timeout or a deadlock.
func gaveWay(err error) bool {
	var coded interface{ SQLState() string }
	return errors.As(err, &coded) && (coded.SQLState() == "55P03" || coded.SQLState() == "40P01")
}

func (s *Store) upgrade(ctx context.Context) error {
	return s.write(ctx, ":migrate", func(tx Tx) error {
		tx.Allow(slow)
		version, err := s.identify(tx) // another process may have got there first
		if err != nil {
			return err
		}
		// While it waits for a table, everybody else waits behind it.
		if impatient := s.driver.Dialect().Impatient; impatient != "" {
			tx.Exec(impatient)
		}
		for _, statement := range slices.Concat(migrations[version:]...) {
			tx.Exec(strings.ReplaceAll(statement, "BYTES", s.driver.Dialect().Blob))
			if err := tx.Flush(); err != nil { // the next one may need this one to be prepared
				return err
			}
		}
		if version == 0 {
			for _, index := range indexes {
				tx.Exec(index.Create())
			}
			s.id = strings.ToLower(rand.Text()[:12])
			tx.Exec(`INSERT INTO stretto_meta (name, value) VALUES ('id', ?), ('version', '')`, s.id)
		}
		tx.Exec(`UPDATE stretto_meta SET value = ? WHERE name = 'version'`, strconv.Itoa(len(migrations)))
		return nil
	})
}

// identify reads the store's id, and returns its schema's version, which is zero if it is empty.
func (s *Store) identify(tx Tx) (version int, _ error) {
	var exists bool
	tx.Query(scanInto(&exists), s.driver.Dialect().HasTable, "stretto_meta")
	if err := tx.Flush(); err != nil || !exists {
		return 0, err
	}
	tx.Query(scanInto(&version), `SELECT CAST(value AS BIGINT) FROM stretto_meta WHERE name = 'version'`)
	tx.Query(scanInto(&s.id), `SELECT value FROM stretto_meta WHERE name = 'id'`)
	if err := tx.Flush(); err != nil || version <= len(migrations) {
		return version, err
	}
	return 0, final{fmt.Errorf("the store has schema version %d, from a newer Stretto; this one knows up to %d. Upgrade Stretto", version, len(migrations))}
}
