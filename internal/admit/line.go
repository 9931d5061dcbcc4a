package admit

import (
	"cmp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Shares are halved after so many admissions, which bounds how long a scope that
// comes late has the line to itself.
const halfLife = 32

// line is a copy of the places that wait, so that choosing need not read them again.
type line struct {
	quotas   []stretto.Quota
	scopes   map[string]*waiting
	shares   engine.Shares
	admitted int
}

// waiting are the places of one scope, oldest first.
type waiting struct {
	key     string
	scope   stretto.Scope
	caps    []allowance
	waiters []sqlstore.Waiter
}

// allowance is one account under one quota.
type allowance struct {
	quota   int
	account string
}

func newLine(quotas []stretto.Quota) *line {
	return &line{quotas: quotas, scopes: map[string]*waiting{}, shares: engine.Shares{}}
}

func (l *line) capsOf(scope stretto.Scope) (caps []allowance) {
	for i, q := range l.quotas {
		if account, bound := engine.Account(q.Per, scope); bound && q.MaxRunningTurns > 0 {
			caps = append(caps, allowance{i, account})
		}
	}
	return caps
}

func byAge(a, b sqlstore.Waiter) int {
	return cmp.Or(cmp.Compare(a.Ticket, b.Ticket), cmp.Compare(a.Conv, b.Conv))
}

// choose takes in what the store has said, and takes out up to room places.
func (l *line) choose(crowds []*sqlstore.Crowd, room int) (convs []int64) {
	running := map[allowance]int{}
	for _, c := range crowds {
		caps := l.capsOf(c.Scope)
		for _, a := range caps {
			running[a] += c.Starting + c.Running
		}
		if len(c.Waiters) == 0 {
			continue
		}
		w := cmp.Or(l.scopes[c.Key], &waiting{key: c.Key, scope: c.Scope, caps: caps})
		slices.SortFunc(c.Waiters, byAge)
		for _, waiter := range c.Waiters {
			at, _ := slices.BinarySearchFunc(w.waiters, waiter, byAge)
			w.waiters = slices.Insert(w.waiters, at, waiter)
		}
		l.scopes[c.Key] = w
	}
	for len(convs) < room {
		w := l.next(running)
		if w == nil {
			break
		}
		convs, w.waiters = append(convs, w.waiters[0].Conv), w.waiters[1:]
		if len(w.waiters) == 0 {
			delete(l.scopes, w.key)
		}
		for _, a := range w.caps {
			running[a]++
		}
		l.shares.Add(w.scope)
		if l.admitted++; l.admitted%halfLife == 0 {
			l.shares.Fade()
		}
	}
	return convs
}

// next is the scope that has lately had the least, of those that are under all their caps.
func (l *line) next(running map[allowance]int) (best *waiting) {
	var least float64
	for _, w := range l.scopes {
		if slices.ContainsFunc(w.caps, func(a allowance) bool { return running[a] >= l.quotas[a.quota].MaxRunningTurns }) {
			continue
		}
		if share := l.shares.Of(w.scope); best == nil || cmp.Or(cmp.Compare(share, least), byAge(w.waiters[0], best.waiters[0])) < 0 {
			best, least = w, share
		}
	}
	return best
}
