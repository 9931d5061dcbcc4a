package admit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/sqlstore"
)

// crowd is so many turns of a scope, whose keys and tickets count from first.
func crowd(scope stretto.Scope, first, n int) *sqlstore.Crowd {
	c := &sqlstore.Crowd{Key: fmt.Sprint(scope), Scope: scope}
	for i := first; i < first+n; i++ {
		c.Waiters = append(c.Waiters, sqlstore.Waiter{Conv: int64(i), Ticket: int64(i)})
	}
	return c
}

func TestScopesTakeTurnsAndEachKeepsItsOrder(t *testing.T) {
	crowds := []*sqlstore.Crowd{crowd(stretto.Scope{"tenant": "a"}, 100, 4), crowd(stretto.Scope{"tenant": "b"}, 200, 2), crowd(nil, 300, 2)}
	assert.Equal(t, []int64{100, 200, 300, 101, 201, 301, 102, 103}, newLine(nil).choose(crowds, 20))
}

func TestATenantGainsNothingByItsManyUsersOrByAPairThatAllHave(t *testing.T) {
	l, burst := newLine(nil), []*sqlstore.Crowd{}
	for i := range 1000 {
		burst = append(burst, crowd(stretto.Scope{"region": "eu", "org": "a", "user": fmt.Sprint(i)}, i, 1))
	}
	assert.Len(t, l.choose(burst, 500), 500)
	late := l.choose([]*sqlstore.Crowd{crowd(stretto.Scope{"region": "eu", "org": "b", "user": "x"}, 5000, 500)}, 100)
	assert.EqualValues(t, 5000, late[0])
	assert.Contains(t, late, int64(500), "nor does the one who came late keep the line")
}

func TestEveryCapHoldsAndAFullOneHoldsUpNobodyElse(t *testing.T) {
	l := newLine([]stretto.Quota{{Per: []string{"tenant"}, MaxRunningTurns: 3}, {Per: []string{"tenant", "user"}, MaxRunningTurns: 2}, {MaxTokens: 1}})
	ann := crowd(stretto.Scope{"tenant": "a", "user": "ann"}, 100, 5)
	ann.Starting, ann.Running = 1, 1
	crowds := []*sqlstore.Crowd{ann, crowd(stretto.Scope{"tenant": "a", "user": "bob"}, 200, 5), crowd(stretto.Scope{"tenant": "b", "user": "ann"}, 300, 5), crowd(nil, 400, 4)}
	assert.ElementsMatch(t, []int64{200, 300, 301, 400, 401, 402, 403}, l.choose(crowds, 100))
}

func TestTheWindowGrowsOnlyWhileStartsAreQuick(t *testing.T) {
	after := func(each time.Duration) int {
		var w window
		for i := range 8 { // all that were admitted have come through by the next pass
			w.starting += w.room(time.Unix(0, 0).Add(time.Duration(i)*each), 0, 8)
		}
		return w.starting
	}
	assert.Greater(t, after(backlog/3), 100)
	assert.Equal(t, 8, after(2*backlog))
}
