package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stretto/stretto/internal/sqlstore"
)

const buildTimeout = time.Hour

// Build blocks no writer. If another process is at it, this one goes on without.
func (d *driver) Build(ctx context.Context, indexes []sqlstore.Index) error {
	missing, err := d.missing(ctx, indexes)
	if err != nil || len(missing) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	// The lock is a transaction's, since a pooler keeps no session. A build waits
	// for every snapshot, and the simple protocol leaves this transaction with none.
	guard, err := d.leases.BeginTx(ctx, pgx.TxOptions{BeginQuery: beginWrite + `; SET LOCAL idle_in_transaction_session_timeout = '1h'`})
	if err != nil {
		return brief(err)
	}
	defer func() { _ = guard.Rollback(ctx) }()
	var ours bool
	err = guard.QueryRow(ctx, fmt.Sprintf(`SELECT pg_try_advisory_xact_lock(%d)`, lockKey(":indexes")), pgx.QueryExecModeSimpleProtocol).Scan(&ours)
	if err != nil || !ours {
		return err
	}
	if missing, err = d.missing(ctx, missing); err != nil {
		return err
	}
	for _, index := range missing {
		for _, statement := range []string{
			`DROP INDEX CONCURRENTLY IF EXISTS ` + index.Name, // a build that was interrupted leaves one that is not valid
			`CREATE INDEX CONCURRENTLY ` + index.Name + ` ON ` + index.On,
		} {
			if _, err := d.pool.Exec(ctx, statement); err != nil {
				return fmt.Errorf("building index %s: %w", index.Name, err)
			}
		}
	}
	return nil
}

func (d *driver) missing(ctx context.Context, indexes []sqlstore.Index) ([]sqlstore.Index, error) {
	missing := slices.Clone(indexes)
	err := d.Read(ctx, func(tx sqlstore.Tx) error {
		tx.Query(func(r sqlstore.Row) error {
			var name string
			err := r.Scan(&name)
			missing = slices.DeleteFunc(missing, func(i sqlstore.Index) bool { return i.Name == name })
			return err
		}, `SELECT relname::text FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
			WHERE indisvalid AND relname LIKE 'stretto%' AND pg_catalog.pg_table_is_visible(oid)`)
		return nil
	})
	return missing, err
}
