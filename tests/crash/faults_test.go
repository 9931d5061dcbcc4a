//go:build unix

package crash

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/protocol"
)

// fault is one kind of mishap. Strike says what it hit, or returns an error if it found nothing to hit.
type fault struct {
	name   string
	strike func(*harness, *mathrand.Rand) (target string, err error)
	// aside: it touches no process, so the next fault need not wait for it.
	aside bool
	// upgraded: the last release does not survive it, so it waits until that worker has gone.
	upgraded bool
}

var (
	killDuringWrite = fault{name: "kill a worker during a write", strike: (*harness).killDuringWrite}
	rollWorker      = fault{name: "drain a worker", strike: (*harness).rollWorker}

	// A run has a team's activities, a proxy or an old worker only if it has the fault that needs one.
	killTeam     = fault{name: "kill the worker of a team's activity", strike: (*harness).killTeam}
	silenceStore = fault{name: "drop store connections in silence", strike: (*harness).silenceStore, aside: true, upgraded: true}
	replaceOld   = fault{name: "replace the last release's worker", strike: (*harness).replaceOld}

	allFaults = append([]fault{
		{name: "kill a worker", strike: (*harness).killWorker},
		{name: "kill a worker while it is ahead", strike: (*harness).killAhead, upgraded: true},
		killDuringWrite, rollWorker, killTeam, silenceStore, replaceOld,
		{name: "freeze a worker briefly", strike: func(h *harness, r *mathrand.Rand) (string, error) { return h.freeze(r, 0, 1) }},
		{name: "freeze a worker past its lease", strike: func(h *harness, r *mathrand.Rand) (string, error) { return h.freeze(r, 1, 3) }},
		{name: "kill Temporal", strike: (*harness).killTemporal},
		{name: "crash PostgreSQL", strike: (*harness).crashPostgres},
		{name: "cut model streams", strike: (*harness).cutStreams},
		reset(protocol.WorkflowConversation), reset(protocol.WorkflowTurn),
		reset(protocol.WorkflowSubagent), reset(protocol.WorkflowBackgroundTool),
	}, stopFaults()...)
)

// How long a fault looks for something to hit.
const aimTime = 5 * time.Second

func (h *harness) replace(p *process) string {
	p.kill()
	return fmt.Sprintf("pid %d, replaced by %d", p.pid(), h.startWorker().pid())
}

func (h *harness) killWorker(rng *mathrand.Rand) (string, error) {
	return h.replace(pick(rng, h.replaceable()...)), nil
}

// replaceable leaves out the old worker, which could not start again on a migrated store.
func (h *harness) replaceable() []*process {
	return slices.DeleteFunc(h.serving(), func(p *process) bool { return p == h.old })
}

func (h *harness) killTeam(*mathrand.Rand) (string, error) {
	// With nothing to aim at it is killed all the same, as its open polls may be given tasks.
	hit, _ := h.aim(func(e entry) bool { return e.PID == h.team.pid() && e.Millis >= 200 })
	h.team.kill()
	h.startTeam()
	return "during " + cmp.Or(hit.Marker, "nothing"), nil
}

// silenceStore then uses the client's store itself, since the users may all be waiting for turns.
func (h *harness) silenceStore(*mathrand.Rand) (string, error) {
	list := func() {
		h.insist(h.ctx, "listing conversations", promptly(func(ctx context.Context) error {
			_, err := h.client.Conversations(ctx, client.Filter{}, client.Page{Limit: 1})
			return err
		}))
	}
	list() // which leaves a connection in the pool
	dropped := h.proxy.silence()
	list()
	return fmt.Sprint(dropped, " connections"), nil
}

// replaceOld ends the upgrade, with a drain or a kill.
func (h *harness) replaceOld(rng *mathrand.Rand) (string, error) {
	how := pick(rng, "drained", "killed")
	if how == "killed" {
		h.replace(h.old)
	} else {
		h.drain(h.old)
	}
	h.retry(func() error {
		var leases int
		err := h.sql(fmt.Sprintf(`SELECT count(*) FROM stretto_workers WHERE id = '%s'`, h.oldLease), &leases)
		if err == nil && (leases > 0 || !h.old.hasExited()) {
			err = errors.New("the old worker is still there")
		}
		return err
	})
	h.refusedOld = len(h.model.Refused())
	h.upgraded.Store(true)
	return fmt.Sprintf("pid %d, %s", h.old.pid(), how), nil
}

// aim returns the next execution to begin that matches.
func (h *harness) aim(match func(entry) bool) (entry, error) { return h.aimFor(aimTime, match) }

func (h *harness) aimFor(d time.Duration, match func(entry) bool) (hit entry, err error) {
	ctx, cancel := context.WithTimeout(h.ctx, d)
	defer cancel()
	_, h.ledgerAt, err = h.ledger.Read(h.ledgerAt)
	require.NoError(h, err)
	from := h.ledgerAt
	err = poll(ctx, 20*time.Millisecond, func() error {
		entries, next, err := h.ledger.Read(from)
		require.NoError(h, err)
		from = next
		i := slices.IndexFunc(entries, func(e entry) bool { return !e.Ended && match(e) })
		if i < 0 {
			return errors.New("no such call began")
		}
		hit = entries[i]
		return nil
	})
	return hit, err
}

// killDuringWrite counts only if the ledger shows that the write had not ended.
func (h *harness) killDuringWrite(*mathrand.Rand) (string, error) {
	hit, err := h.aim(func(e entry) bool {
		return isWrite(e.Tool) && e.Millis >= 400 && slices.ContainsFunc(h.replaceable(), func(p *process) bool { return p.pid() == e.PID })
	})
	if err != nil {
		return "", err
	}
	target := h.replace(h.worker(hit))
	since, _, err := h.ledger.Read(h.ledgerAt)
	require.NoError(h, err)
	if slices.ContainsFunc(since, func(e entry) bool { return e.Marker == hit.Marker && e.Ended && e.PID == hit.PID }) {
		return "", errors.New("the write ended before the kill of " + target)
	}
	return hit.Marker + " in " + target, nil
}

// killAhead stops Temporal, so that a call which begins after that can only be running ahead.
func (h *harness) killAhead(*mathrand.Rand) (target string, err error) {
	const tries, freeze = 8, 600 * time.Millisecond
	for range tries {
		h.server.signal(syscall.SIGSTOP)
		since := time.Now().Add(50 * time.Millisecond)
		var hit entry
		hit, err = h.aimFor(freeze, func(e entry) bool {
			return e.Time.After(since) && strings.HasSuffix(e.Tool, "read") &&
				slices.ContainsFunc(h.replaceable(), func(p *process) bool { return p.pid() == e.PID })
		})
		if err == nil {
			victim := h.worker(hit)
			victim.kill()
			h.server.signal(syscall.SIGCONT)
			return hit.Marker + " in " + h.replace(victim), nil
		}
		h.server.signal(syscall.SIGCONT)
		sleep(h.ctx, freeze)
	}
	return "", err
}

// rollWorker replaces the oldest worker as a deployment would.
func (h *harness) rollWorker(*mathrand.Rand) (string, error) {
	oldest := h.replaceable()[0]
	h.drain(oldest)
	return fmt.Sprintf("pid %d", oldest.pid()), nil
}

// drain does not wait for the worker's exit, so other faults strike while it drains.
func (h *harness) drain(p *process) {
	h.startWorker()
	p.signal(syscall.SIGCONT)
	p.terminate()
	h.draining = append(h.draining, p)
}

// freeze stops a worker for between least and most times the dead-worker timeout. Other faults go on meanwhile.
func (h *harness) freeze(rng *mathrand.Rand, least, most time.Duration) (string, error) {
	p, d := pick(rng, h.serving()...), between(rng, least*h.limits.DeadWorkerTimeout, most*h.limits.DeadWorkerTimeout)
	p.signal(syscall.SIGSTOP)
	time.AfterFunc(d, func() { p.signal(syscall.SIGCONT) })
	return fmt.Sprintf("pid %d for %s", p.pid(), d.Round(time.Millisecond)), nil
}

func (h *harness) outage(rng *mathrand.Rand) string {
	d := pick(rng, 0, between(rng, 0, time.Second), between(rng, 0, 2*h.limits.DeadWorkerTimeout))
	sleep(h.ctx, d)
	return "down for " + d.Round(time.Millisecond).String()
}

func (h *harness) killTemporal(rng *mathrand.Rand) (string, error) {
	h.server.kill()
	defer h.startTemporal()
	return h.outage(rng), nil
}

func (h *harness) crashPostgres(rng *mathrand.Rand) (string, error) {
	require.NoError(h, h.postgres.Stop())
	defer h.startPostgres()
	return h.outage(rng), nil
}

func (h *harness) cutStreams(rng *mathrand.Rand) (string, error) {
	n := 2 + rng.Int64N(7)
	h.workload.cuts.Add(n)
	return fmt.Sprintf("the next %d", n), nil
}

// reset takes a run of a workflow, most often a running one, back to a random point.
func reset(workflowType string) fault {
	return fault{name: "reset a " + workflowType, aside: true, strike: func(h *harness, rng *mathrand.Rand) (target string, err error) {
		ctx, cancel := context.WithTimeout(h.ctx, aimTime)
		defer cancel()
		query := fmt.Sprintf("WorkflowType = %q AND ExecutionStatus = %q", workflowType, pick(rng, "Running", "Running", "Running", "Completed"))
		err = poll(ctx, 100*time.Millisecond, func() error {
			list, err := h.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 10})
			if err == nil && len(list.GetExecutions()) == 0 {
				err = errors.New("nothing matches " + query)
			}
			if err == nil {
				target, err = h.resetRun(ctx, rng, pick(rng, list.GetExecutions()...))
			}
			return err
		})
		return target, err
	}}
}

func (h *harness) resetRun(ctx context.Context, rng *mathrand.Rand, info *workflowpb.WorkflowExecutionInfo) (string, error) {
	run := info.GetExecution()
	history, err := h.history(ctx, run)
	if err != nil {
		return "", err
	}
	var points []int64
	for _, e := range history {
		if e.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			points = append(points, e.GetEventId())
		}
	}
	if len(points) == 0 {
		return "", errors.New(run.GetWorkflowId() + " has not begun")
	}
	point := pick(rng, points...)
	h.stopMu.Lock()
	defer h.stopMu.Unlock()
	if root, _ := protocol.RootOfWorkflow(run.GetWorkflowId()); h.stoppable[root] {
		return "", errors.New(root + " has been stopped")
	}
	_, err = h.temporal.ResetWorkflowExecution(ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: embedded.Namespace, WorkflowExecution: run, WorkflowTaskFinishEventId: point, Reason: "crash test", RequestId: rand.Text(),
	})
	return fmt.Sprintf("%s (%s) to event %d of %d", run.GetWorkflowId(), info.GetStatus(), point, len(history)), err
}
