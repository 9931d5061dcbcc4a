//go:build unix

package crash

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

var (
	seedFlag    = flag.Uint64("seed", 1, "fixes the workload and the faults; 0 picks one")
	turnsFlag   = flag.Int("turns", 60, "TestCrash goes on until users have had this many turns")
	faultsFlag  = flag.Int("faults", len(allFaults), "and until this many faults have struck")
	onlyFlag    = flag.String("only", "", "a regular expression that selects TestCrash's faults by name, such as reset")
	workersFlag = flag.Int("workers", 3, "worker processes in TestCrash")
	usersFlag   = flag.Int("users", 12, "users who talk at once in TestCrash")
)

// plan is one run of the harness.
type plan struct {
	turns, faults  int
	workers, users int
	kinds          []fault
	prepare        func(*cluster) // runs before the first worker starts
}

// harness is a cluster under load, with faults striking it.
type harness struct {
	*crowd
	workload *workload
}

// runHarness returns what the checks found once everything has come to rest.
func runHarness(t *testing.T, p plan) *findings {
	t.Helper()
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	limits := quick
	limits.OffloadAfter = 2 * time.Second // so that a fault can push any call over its threshold
	limits.Subagents.MaxConcurrent = 4    // and some subagents have to queue
	w := &workload{seed: seed}
	deadline, limited := t.Deadline()
	if !limited {
		deadline = time.Now().Add(24 * time.Hour)
	}
	c := newCluster(t, setup{limits: limits, script: w.script, timeout: time.Until(deadline)})
	c.model.DiscardRequests()
	if p.prepare != nil {
		p.prepare(c)
	}
	for range p.workers {
		c.startWorker()
	}

	began := time.Now()
	h := &harness{newCrowd(c, seed, p.users), w}
	struck := h.wreak(p, deadline.Add(-min(patience, time.Until(deadline)/4)))
	for _, worker := range c.serving() {
		worker.signal(syscall.SIGCONT)
	}
	h.leave()
	f := c.inspect()
	h.checkUsers(f)
	c.saveEvidence(f)
	t.Logf("seed %d, %s, %d workers, %d users\nusers' turns: %d\nfaults: %s\nstreams cut: %d\n%s",
		seed, time.Since(began).Round(time.Second), p.workers, p.users, h.finished.Load(), struck, w.cut.Load(), f)
	return f
}

// wreak spreads the faults over the turns. It deals them like a deck of cards,
// so that even a short run has every kind.
func (h *harness) wreak(p plan, deadline time.Time) tally {
	rng, struck := dice(h.seed, "faults"), tally{}
	var deck []fault
	for n := 0; ; n++ {
		due := int64(p.turns)
		if struck.total() < p.faults {
			due = int64(p.turns * struck.total() / p.faults)
		}
		h.until("the users' turns", func() bool { return h.finished.Load() >= due || h.Failed() || time.Now().After(deadline) })
		if time.Now().After(deadline) {
			h.Errorf("stopping early, to leave time for the checks; raise -timeout")
		}
		if struck.total() >= p.faults || h.Failed() {
			return struck
		}
		sleep(h.ctx, between(rng, 0, 2*time.Second))
		if len(deck) == 0 {
			deck = slices.Clone(p.kinds)
			rng.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		next, at := deck[0], time.Now().Format("15:04:05.000")
		deck = deck[1:]
		target, err := next.strike(h, dice(h.seed, fmt.Sprint("fault ", n)))
		if err != nil {
			target = "missed: " + err.Error()
		} else {
			struck[next.name]++
		}
		h.Logf("%s, %d turns: %s: %s", at, h.finished.Load(), next.name, target)
	}
}

func TestCrash(t *testing.T) {
	require.True(t, *workersFlag > 0 && *usersFlag > 0, "-workers and -users must be positive")
	only, err := regexp.Compile(*onlyFlag)
	require.NoError(t, err, "-only")
	kinds := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return !only.MatchString(f.name) })
	require.NotEmpty(t, kinds, "-only matches no fault's name")
	f := runHarness(t, plan{turns: *turnsFlag, faults: *faultsFlag, workers: *workersFlag, users: *usersFlag, kinds: kinds})
	assert.Empty(t, f.broken)
}

func TestRollingRestartUnderLoadFailsNoTurnAndLeavesNoWriteUnknown(t *testing.T) {
	f := runHarness(t, plan{turns: 30, faults: 4, workers: 2, users: 6, kinds: []fault{rollWorker}})
	assert.Empty(t, f.broken)
	assert.Empty(t, f.incomplete)
	assert.Zero(t, f.outcomes[string(stretto.OutcomeUnknown)])
	assert.Zero(t, f.repeats, "no call of any effect ran twice")
}

// forgetClaims turns claims off from inside the database: when a worker goes, its
// calls look as if nobody had started them, which is all that a bare activity retry knows.
const forgetClaims = `
CREATE FUNCTION forget_claims() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	UPDATE stretto_calls SET data = convert_to((convert_from(data, 'UTF8')::jsonb - 'state' - 'owner' - 'token')::text, 'UTF8')
	WHERE convert_from(data, 'UTF8')::jsonb @> jsonb_build_object('state', 'running', 'owner', OLD.id);
	RETURN OLD;
END $$;
CREATE TRIGGER forget_claims BEFORE DELETE ON stretto_workers FOR EACH ROW EXECUTE FUNCTION forget_claims()`

func TestHarnessFindsARepeatedWriteWhenClaimsAreOff(t *testing.T) {
	f := runHarness(t, plan{
		turns: 1, faults: 1, workers: 2, users: 4, kinds: []fault{killDuringWrite},
		prepare: func(c *cluster) { require.NoError(t, c.sql(forgetClaims)) },
	})
	assert.Regexp(t, `a write ran 2 times under marker`, fmt.Sprint(f.broken))
	assert.Regexp(t, `a write ran 2 times under key`, fmt.Sprint(f.broken))
}

func TestChecksFindEachKindOfDamageToARealRecord(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{sqlite: true, limits: quick}.with(st.Reply{plain("write"), held("slow_write"), plain("put")}))
	c.startWorker()
	_, err := c.send("one").Wait(c.ctx)
	require.NoError(t, err)
	c.release("slow_write")
	require.Equal(t, []stretto.Outcome{ok, ok, notRun}, c.settle().outcomes())

	role := func(role stretto.Role) func(stretto.Message) bool {
		return func(m stretto.Message) bool { return m.Role == role }
	}
	for want, damage := range map[string]func(*record, *[]entry){
		"is in the transcript at turns []": func(r *record, _ *[]entry) { r.Messages = slices.DeleteFunc(r.Messages, role(stretto.RoleUser)) },
		"have no result":                   func(r *record, _ *[]entry) { r.Messages = slices.DeleteFunc(r.Messages, role(stretto.RoleTool)) },
		"result was delivered 0 times":     func(r *record, _ *[]entry) { r.Messages = slices.DeleteFunc(r.Messages, role(stretto.RoleTask)) },
		"owed 1 reports, and 2 were delivered": func(r *record, _ *[]entry) {
			r.Messages = append(r.Messages, r.Messages[slices.IndexFunc(r.Messages, role(stretto.RoleTask))])
		},
		"which finished 0 times": func(r *record, _ *[]entry) {
			r.Events = r.Events[:slices.IndexFunc(r.Events, func(e stretto.Event) bool { return e.Type == stretto.EventTurnFinished })]
		},
		"event 3 has seq 4":                 func(r *record, _ *[]entry) { r.Events = slices.Delete(r.Events, 2, 3) },
		"having begun 0 times and ended 0":  func(_ *record, l *[]entry) { *l = nil },
		`of put is "not_run"`:               func(_ *record, l *[]entry) { *l = append(*l, entry{Conversation: scene, Call: "c3"}) },
		"ran, but is not in the transcript": func(_ *record, l *[]entry) { *l = append(*l, entry{Conversation: scene, Call: "c9"}) },
	} {
		f := newFindings()
		c.readRecords(f)
		entries, _, err := c.ledger.read(0)
		require.NoError(t, err)
		damage(f.records[scene], &entries)
		f.check(c.acked, entries)
		assert.Contains(t, fmt.Sprint(f.broken), want)
	}
}
