package sqlstore

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/stretto/stretto/internal/engine"
)

var slotTables = join(lineTables, tables{tables: []string{`ALTER TABLE stretto_slots ADD COLUMN scope TEXT NOT NULL DEFAULT '{}'`}})

// How much of a queue's line one command sees. The next command serves more of it.
const lineHead = 64

func (u *unit) Slots(queue string, root int64) (slots []*engine.Slot, err error) {
	const selected = `SELECT conv, held, cap, ticket, workflow, scope FROM stretto_slots WHERE `
	u.tx.Lock(":slots:" + queue) // always after a tree's
	u.tx.Query(func(r Row) error {
		slot, held, scope := &engine.Slot{Queue: queue}, 0, ""
		err := r.Scan(&slot.Conv, &held, &slot.Cap, &slot.Ticket, &slot.Workflow, &scope)
		slot.Held, slots = held == 1, append(slots, slot)
		return cmp.Or(err, json.Unmarshal([]byte(scope), &slot.Scope))
	}, fmt.Sprintf(`%[1]s queue = ? AND held = 1
		UNION SELECT * FROM (%[1]s queue = ? AND held = 0 ORDER BY ticket LIMIT %[2]d) AS head
		UNION %[1]s queue = ? AND held = 0 AND ticket IN (SELECT MIN(ticket) FROM stretto_slots WHERE queue = ? AND held = 0 GROUP BY scope)
		UNION %[1]s conv IN (SELECT conv FROM stretto_conversations WHERE root = ?) ORDER BY ticket`, selected, lineHead), queue, queue, queue, queue, root)
	err = u.flush()
	return slots, err
}

// saveSlot reports whether the write was a slot's.
func (u *unit) saveSlot(w engine.Write) bool {
	if w.Key.Kind != engine.KindSlot {
		return false
	}
	if v, ok := w.Value.(*engine.Slot); ok {
		u.tx.Exec(`INSERT INTO stretto_slots (conv, queue, held, cap, ticket, workflow, scope) VALUES (?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT (conv) DO UPDATE SET held = excluded.held, workflow = excluded.workflow`, v.Conv, v.Queue, bit(v.Held), v.Cap, v.Ticket, v.Workflow, scopeText(v.Scope))
	} else {
		u.tx.Exec(`DELETE FROM stretto_slots WHERE conv = ?`, w.Key.Conv)
	}
	return true
}
