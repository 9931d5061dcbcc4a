package sqlstore

import (
	"context"
	"slices"

	"github.com/stretto/stretto/internal/engine"
)

// PrivateQueues lists those that commands have made beside a queue, and not dropped.
func (s *Store) PrivateQueues(ctx context.Context, shared string) (all []string, err error) {
	err = s.query(ctx, func(r Row) error {
		all = append(all, "")
		return r.Scan(&all[len(all)-1])
	}, `SELECT queue FROM stretto_queues WHERE queue LIKE ?`, "%"+engine.PrivateQueue+"%")
	return slices.DeleteFunc(all, func(queue string) bool { return engine.SharedQueue(queue) != shared }), err
}

// OnQueue lists all the conversations and subagents of a queue. No index has the settled ones, so it is for rare use.
func (s *Store) OnQueue(ctx context.Context, queue string) (all []*engine.Conversation, err error) {
	err = s.read(ctx, func(tx Tx) error {
		tx.Query(collect(s, &all), `SELECT data FROM stretto_conversations WHERE queue = ? ORDER BY conv`, queue)
		return nil
	})
	return all, err
}
