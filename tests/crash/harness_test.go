//go:build unix

package crash

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretto/stretto/tests/internal/release"
)

// plan is one run of the harness.
type plan struct {
	turns, faults  int
	workers, users int
	kinds          []fault
	prepare        func(*cluster) // runs before the first of today's workers starts
}

func (f fault) is(other fault) bool { return f.name == other.name }
func (p plan) has(f fault) bool     { return slices.ContainsFunc(p.kinds, f.is) }

// harness is a cluster under load, with faults striking it.
type harness struct {
	*crowd
	deck     []fault
	draining []*process
	ledgerAt int // how far the faults have read

	striking sync.WaitGroup
	strikeMu sync.Mutex
	struck   tally
	pending  int // faults that are striking aside
}

// runHarness returns what the checks found once everything has come to rest.
func runHarness(t *testing.T, p plan) *findings {
	t.Helper()
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	w := &workload{seed: seed, team: p.has(killTeam)}
	deadline, limited := t.Deadline()
	if !limited {
		deadline = time.Now().Add(24 * time.Hour)
	}
	s := setup{limits: quick, script: chatting(w.script), handoff: time.Second, proxied: p.has(silenceStore)}
	s.limits.OffloadAfter = 2 * time.Second              // so that a fault can push any call over its threshold
	s.limits.Subagents.MaxConcurrent = max(4, p.users/3) // and some subagents have to queue
	s.limits.SweepPeriod = 2 * time.Second
	if p.has(replaceOld) { // if this skips, the other faults go on
		t.Run("the last release builds", func(t *testing.T) { s.release = release.Worker(t) })
	}
	s.timeout = time.Until(deadline)
	c := newCluster(t, s)
	c.model.DiscardRequests()
	hook, chat := newReceiver(c), newChat(c, "discord")
	if p.prepare != nil {
		p.prepare(c)
	}
	for len(c.workers) < p.workers || c.workers[len(c.workers)-1] == c.old {
		c.startWorker()
	}
	if w.team {
		c.startTeam()
	}

	stopTalking := chat.keepTalking()
	began := time.Now()
	h := &harness{crowd: newCrowd(c, w, p.users), struck: tally{}}
	h.wreak(p, deadline.Add(-min(patience, time.Until(deadline)/4)))
	for _, worker := range c.serving() {
		worker.signal(syscall.SIGCONT)
	}
	h.leave()
	stopTalking()
	for _, worker := range h.draining {
		h.awaitExit(worker)
	}
	loaded := time.Since(began)
	f := c.inspect()
	h.checkUsers(f)
	hook.check(f)
	chat.check(f)
	for name := range w.mixed.Range {
		f.breach(conversationOf(name.(string)), "the model's request for %s held something of another life", name)
	}
	c.saveEvidence(f)
	t.Logf("seed %d, %s under load and %s of checks, %d workers, %d users\nusers' turns: %d\nfaults: %s\nstreams cut: %d\n%s",
		seed, loaded.Round(time.Second), (time.Since(began) - loaded).Round(time.Second), p.workers, p.users, h.finished.Load(), h.struck, w.cut.Load(), f)
	return f
}

// wreak spreads the faults over the turns, and waits for no recovery but what the turns need.
func (h *harness) wreak(p plan, deadline time.Time) {
	defer h.striking.Wait()
	rng := dice(h.seed, "faults")
	reach := func(turns int) bool {
		h.until("the users' turns", func() bool { return h.finished.Load() >= int64(turns) || h.Failed() || time.Now().After(deadline) })
		if time.Now().After(deadline) {
			h.Errorf("stopping early, to leave time for the checks; raise -timeout")
		}
		return !h.Failed()
	}
	for n := 0; ; n++ {
		if h.dealt() >= p.faults {
			h.striking.Wait() // one may yet miss
		}
		dealt := h.dealt()
		next, found := h.deal(p, rng, dealt)
		if dealt >= p.faults || !found {
			reach(p.turns)
			return
		}
		due := p.turns * dealt / p.faults
		if next.is(replaceOld) {
			due = max(due, p.turns/upgradeShare)
		}
		if !reach(due) {
			return
		}
		sleep(h.ctx, between(rng, 0, 400*time.Millisecond))
		h.strike(next, dice(h.seed, fmt.Sprint("fault ", n)))
	}
}

// The old worker serves for one part in this many of a run.
const upgradeShare = 5

// deal takes faults like cards from a deck, so that even a short run has every kind.
func (h *harness) deal(p plan, rng *rand.Rand, dealt int) (next fault, found bool) {
	upgrading := !h.upgraded.Load()
	playable := func(f fault) bool { return !upgrading || !f.upgraded }
	kinds := slices.DeleteFunc(slices.Clone(p.kinds), replaceOld.is)
	if upgrading && (dealt >= p.faults/upgradeShare || !slices.ContainsFunc(kinds, playable)) {
		return replaceOld, true
	}
	if !slices.ContainsFunc(h.deck, playable) {
		h.deck = kinds
		rng.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	}
	i := slices.IndexFunc(h.deck, playable)
	if i < 0 {
		return fault{}, false
	}
	next = h.deck[i]
	h.deck = slices.Delete(h.deck, i, i+1)
	return next, true
}

func (h *harness) dealt() int {
	h.strikeMu.Lock()
	defer h.strikeMu.Unlock()
	return h.struck.total() + h.pending
}

func (h *harness) strike(f fault, rng *rand.Rand) {
	h.strikeMu.Lock()
	h.pending++
	h.strikeMu.Unlock()
	strike := func() {
		began := time.Now()
		target, err := f.strike(h, rng)
		h.strikeMu.Lock()
		defer h.strikeMu.Unlock()
		if h.pending--; err != nil {
			target = "missed: " + err.Error()
		} else {
			h.struck[f.name]++
		}
		h.Logf("%s to %s, %d turns: %s: %s", began.Format("15:04:05.000"), time.Now().Format("05.000"), h.finished.Load(), f.name, target)
	}
	if f.aside {
		h.striking.Go(strike)
	} else {
		strike()
	}
}
