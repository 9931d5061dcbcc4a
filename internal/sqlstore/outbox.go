package sqlstore

import (
	"context"
	"slices"
	"time"

	"github.com/stretto/stretto/internal/protocol"
)

// Sent takes entries out of the outbox.
func (s *Store) Sent(ctx context.Context, ids []int64) error {
	return classify(ctx, s.driver.Write(ctx, func(tx Tx) error {
		for _, id := range slices.Sorted(slices.Values(ids)) { // one order, so that two sweeps cannot deadlock
			tx.Exec(`DELETE FROM stretto_outbox WHERE n = ?`, id)
		}
		return nil
	}))
}

// Unsent returns the oldest entries of a queue that were recorded before a time.
func (s *Store) Unsent(ctx context.Context, queue string, before time.Time, limit int) (all []protocol.OutboxEntry, err error) {
	err = s.query(ctx, func(r Row) error {
		var (
			e    protocol.OutboxEntry
			data []byte
		)
		err := r.Scan(&e.ID, &data)
		if err == nil {
			err = s.unpack(data, &e)
		}
		all = append(all, e)
		return err
	}, `SELECT n, data FROM stretto_outbox WHERE queue = ? AND at < ? ORDER BY n LIMIT ?`, queue, before.UnixMilli(), limit)
	return all, err
}
