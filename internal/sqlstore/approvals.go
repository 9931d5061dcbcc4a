package sqlstore

import (
	"context"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// stretto_approvals orders the calls that wait for a decision. The first release
// does not keep it. So a row may outlast its wait, and is checked when it is read;
// and a conversation which that release wrote while it waited is unlisted, until
// it stops waiting, and is read whole. Only this release keeps listed equal to updated.
const (
	unlisted = `state || '' = 'waiting' AND listed <> updated AND root = conv`
	// relist is part of any statement that sets updated, and takes the same value.
	relist = `listed = CASE WHEN listed = updated OR state <> 'waiting' THEN ? ELSE listed END`
)

var approvalTables = tables{
	tables: []string{
		`CREATE TABLE stretto_approvals (conv BIGINT NOT NULL, n BIGINT NOT NULL, root BIGINT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (conv, n))`,
		`CREATE INDEX stretto_approvals_at ON stretto_approvals (at, conv, n)`,
		`CREATE INDEX stretto_approvals_root ON stretto_approvals (root)`,
		`ALTER TABLE stretto_conversations ADD COLUMN listed BIGINT NOT NULL DEFAULT 0`,
	},
	perConversation: []string{"stretto_approvals"},
	indexes:         []Index{{"stretto_conversations_unlisted", "stretto_conversations (conv) WHERE " + unlisted}},
}

func (u *unit) indexApprovals(changes engine.Changes) {
	for _, w := range changes.Writes {
		switch asked, _ := w.Value.(*engine.Asked); {
		case w.Key.Kind != engine.KindAsked:
		case asked == nil:
			u.tx.Exec(`DELETE FROM stretto_approvals WHERE conv = ? AND n = ?`, w.Key.Conv, w.Key.N)
		case asked.For == protocol.WaitApproval:
			u.tx.Exec(`INSERT INTO stretto_approvals (conv, n, root, at) VALUES (?, ?, ?, ?)`, w.Key.Conv, w.Key.N, asked.Root, asked.At)
		}
	}
}

// Approvals lists, from one snapshot, the calls after a position that wait for a
// decision. Next is where to go on from, if there may be more.
func (s *Store) Approvals(ctx context.Context, scope stretto.Scope, after engine.Position, limit int) (page []engine.Pending, next engine.Position, err error) {
	err = s.search(ctx, func(tx Tx) error {
		var roots []string
		old := newPath("stretto_conversations", unlisted)
		old.scope("d.conv", scope)
		tx.Query(func(r Row) error {
			roots = append(roots, "")
			return r.Scan(&roots[len(roots)-1])
		}, `SELECT id`+old.from(), old.args...)
		listed, err := listedApprovals(tx, scope, after, limit+1)
		if err != nil {
			return err
		}
		return s.inspect(ctx, tx, func(env engine.Env) error {
			waits, err := engine.WaitsIn(env, roots)
			if err != nil {
				return err
			}
			waits = slices.DeleteFunc(append(waits, listed...), func(w engine.Wait) bool { return w.For != protocol.WaitApproval || w.Compare(after) <= 0 })
			slices.SortFunc(waits, func(a, b engine.Wait) int { return a.Compare(b.Position) })
			if waits = slices.Compact(waits); len(waits) > limit {
				waits, next = waits[:limit], waits[limit-1].Position
			}
			page, err = engine.Describe(env, waits)
			return err
		})
	})
	return page, next, err
}

// listedApprovals walks a scope's conversations if it has few, and else the approvals in order.
func listedApprovals(tx Tx, scope stretto.Scope, after engine.Position, limit int) (waits []engine.Wait, _ error) {
	p, order := newPath("stretto_approvals", "(at, conv, n) > (?, ?, ?)", after.Requested, after.Conv, after.Call), "at"
	if len(scope) > 0 {
		narrow, err := narrowest(tx, scopePaths(scope), few)
		if err != nil {
			return nil, err
		}
		if tx.Allow(slow); narrow != nil {
			p, order = newPath("stretto_approvals", "(at + 0, conv, n) > (?, ?, ?)", p.args...), "at + 0"
			p.and(true, "root IN (SELECT conv"+narrow.from()+")", narrow.args...)
		}
		p.scope("d.root", scope)
	}
	p.and(true, "(SELECT state FROM stretto_conversations WHERE conv = d.conv) = 'waiting'")
	tx.Query(func(r Row) error {
		w := engine.Wait{For: protocol.WaitApproval}
		err := r.Scan(&w.Requested, &w.Conv, &w.Call, &w.Conversation)
		waits = append(waits, w)
		return err
	}, `SELECT at, conv, n, (SELECT id FROM stretto_conversations WHERE conv = d.conv)`+p.from()+` ORDER BY `+order+`, conv, n LIMIT ?`, append(p.args, limit)...)
	err := tx.Flush()
	return waits, err
}

// Pending lists the pending calls of these root conversations.
func (s *Store) Pending(ctx context.Context, roots []string) (all []engine.Pending, err error) {
	err = s.read(ctx, func(tx Tx) error {
		return s.inspect(ctx, tx, func(env engine.Env) error {
			waits, err := engine.WaitsIn(env, roots)
			if err == nil {
				all, err = engine.Describe(env, waits)
			}
			return err
		})
	})
	return all, err
}

// inspect lets the engine read across trees.
func (s *Store) inspect(ctx context.Context, tx Tx, read func(engine.Env) error) error {
	u := s.newUnit()
	err := read(u.begin(ctx, tx, nil))
	if err != nil && u.err == nil {
		return final{err}
	}
	return u.err
}
