//go:build unix

package crash

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/protocol"
)

// fault is one kind of mishap. Strike says what it hit, or returns an error if it found nothing to hit.
type fault struct {
	name   string
	strike func(*harness, *mathrand.Rand) (target string, err error)
}

var (
	killDuringWrite = fault{"kill a worker during a write", (*harness).killDuringWrite}
	rollWorker      = fault{"drain a worker", (*harness).rollWorker}

	allFaults = []fault{
		{"kill a worker", (*harness).killWorker},
		killDuringWrite,
		rollWorker,
		{"freeze a worker briefly", func(h *harness, r *mathrand.Rand) (string, error) { return h.freeze(r, 0, 1) }},
		{"freeze a worker past its lease", func(h *harness, r *mathrand.Rand) (string, error) { return h.freeze(r, 1, 3) }},
		{"kill Temporal", (*harness).killTemporal},
		{"crash PostgreSQL", (*harness).crashPostgres},
		{"cut model streams", (*harness).cutStreams},
		reset(protocol.WorkflowConversation), reset(protocol.WorkflowTurn),
		reset(protocol.WorkflowSubagent), reset(protocol.WorkflowBackgroundTool),
	}
)

// How long a fault looks for something to hit.
const aimTime = 5 * time.Second

func (h *harness) replace(p *process) string {
	p.kill()
	return fmt.Sprintf("pid %d, replaced by %d", p.pid(), h.startWorker().pid())
}

func (h *harness) killWorker(rng *mathrand.Rand) (string, error) {
	return h.replace(pick(rng, h.serving()...)), nil
}

// killDuringWrite counts only if the ledger shows that the write had not ended.
func (h *harness) killDuringWrite(*mathrand.Rand) (string, error) {
	ctx, cancel := context.WithTimeout(h.ctx, aimTime)
	defer cancel()
	_, from, err := h.ledger.read(0)
	require.NoError(h, err)
	var hit entry
	err = poll(ctx, 20*time.Millisecond, func() error {
		entries, next, err := h.ledger.read(from)
		require.NoError(h, err)
		from = next
		i := slices.IndexFunc(entries, func(e entry) bool { return isWrite(e.Tool) && !e.Ended && e.Millis >= 400 })
		if i < 0 {
			return errors.New("no long write began")
		}
		hit = entries[i]
		return nil
	})
	if err != nil {
		return "", err
	}
	target := h.replace(h.worker(hit))
	if slices.ContainsFunc(h.entries(hit.Marker), func(e entry) bool { return e.Ended && e.PID == hit.PID }) {
		return "", errors.New("the write ended before the kill of " + target)
	}
	return hit.Marker + " in " + target, nil
}

// rollWorker replaces the oldest worker as a deployment would.
func (h *harness) rollWorker(*mathrand.Rand) (string, error) {
	old := h.serving()[0]
	h.startWorker()
	old.signal(syscall.SIGCONT)
	old.terminate()
	h.awaitExit(old)
	return fmt.Sprintf("pid %d", old.pid()), nil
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
	return fault{"reset a " + workflowType, func(h *harness, rng *mathrand.Rand) (target string, err error) {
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
	_, err = h.temporal.ResetWorkflowExecution(ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: embedded.Namespace, WorkflowExecution: run, WorkflowTaskFinishEventId: point, Reason: "crash test", RequestId: rand.Text(),
	})
	return fmt.Sprintf("%s (%s) to event %d of %d", run.GetWorkflowId(), info.GetStatus(), point, len(history)), err
}
