//go:build unix

package crash

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"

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
	exceptFlag  = flag.String("except", "^$", "and one that leaves faults out")
	workersFlag = flag.Int("workers", 3, "worker processes in TestCrash")
	aheadFlag   = flag.Bool("ahead", true, "whether workers run ahead")
	usersFlag   = flag.Int("users", 12, "users who talk at once in TestCrash")
)

func TestCrash(t *testing.T) {
	require.True(t, *workersFlag > 0 && *usersFlag > 0, "-workers and -users must be positive")
	only, err := regexp.Compile(*onlyFlag)
	require.NoError(t, err, "-only")
	except, err := regexp.Compile(*exceptFlag)
	require.NoError(t, err, "-except")
	kinds := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return !only.MatchString(f.name) || except.MatchString(f.name) })
	require.NotEmpty(t, kinds, "-only and -except leave no fault")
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
		"which nobody asked for": func(r *record, _ *[]entry) {
			r.Events[slices.IndexFunc(r.Events, func(e stretto.Event) bool { return e.Type == stretto.EventTurnFinished })].Status = stretto.StatusCancelled
		},
		"holds something of u0-0~0, which was deleted": func(r *record, _ *[]entry) { r.Events[0].Text = resultOf("u0-0~0-m1.0.0") },
		"event 3 has seq 4":                            func(r *record, _ *[]entry) { r.Events = slices.Delete(r.Events, 2, 3) },
		"having begun 0 times and ended 0":             func(_ *record, l *[]entry) { *l = nil },
		`of put is "not_run"`:                          func(_ *record, l *[]entry) { *l = append(*l, entry{Conversation: scene, Call: "c3"}) },
		"ran, but is not in the transcript":            func(_ *record, l *[]entry) { *l = append(*l, entry{Conversation: scene, Call: "c9"}) },
	} {
		f := newFindings()
		f.deleted = map[string]bool{"u0-0~0": true}
		c.readRecords(f)
		entries, _, err := c.ledger.Read(0)
		require.NoError(t, err)
		damage(f.records[scene], &entries)
		f.check(c.acked, entries)
		assert.Contains(t, fmt.Sprint(f.broken), want)
	}
}
