package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/cli/screen"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/nudge"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/store"
)

const (
	// guestIdentity tells the pollers of run and chat from those of lasting workers.
	guestIdentity = "stretto-guest:"
	// privateInfix is in the name of a queue that one run or chat serves alone.
	privateInfix = ".guest-"
)

// guestFlags are those that run and chat share.
type guestFlags struct {
	conversation, agent string
	scope               stretto.Scope
}

func (a *app) addGuestFlags(cmd *cobra.Command, f *guestFlags) {
	a.addAgentFlags(cmd)
	cmd.Flags().StringVar(&f.agent, "agent", "", "the `name` of the agent that answers (default the conversation's, or the first)")
	cmd.Flags().StringVar(&f.conversation, "conversation", "", "continue or create the conversation with this `id`")
	addScopeFlag(cmd, &f.scope, "a pair of a new conversation's scope")
}

// guest is how run and chat get one conversation served.
//
// If lasting workers serve its queue and no flag changes the agents, the guest
// is only a client. Otherwise it brings a worker, which must not run other
// conversations with its own agents: so it takes the conversation to a private
// queue, and hands it back when it leaves. Two cases stay on the shared queue.
// One is a conversation that has not settled, whose workflows cannot move. The
// other is a run that has the queue to itself, so that if it is killed, any
// later worker finishes its turn.
type guest struct {
	*client.Client
	guestFlags
	app      *app
	store    *store.Store
	db       *db.DB
	temporal *connection
	file     *agentsfile.File // nil if the guest is only a client
	queue    string
	worker   *runningWorker
}

// visit readies a conversation for messages. A brief visit is a run.
func (a *app) visit(ctx context.Context, f guestFlags, brief bool) (g *guest, err error) {
	g = &guest{guestFlags: f, app: a, queue: a.TaskQueue}
	g.conversation = cmp.Or(f.conversation, time.Now().Format("0102-1504-")+randomWord(6))
	if err := cmp.Or(db.CheckID("conversation", g.conversation), db.CheckScope(f.scope)); err != nil {
		return nil, err
	}
	options, err := a.temporalOptions()
	if err != nil {
		return nil, err
	}
	ownAgents := a.agentsFlag || a.model != "" || a.dispatch != ""
	if ownAgents || a.storeIsNew() { // say what is wrong before anything is created
		if err := g.loadAgents(""); err != nil {
			return nil, err
		}
	}
	if g.store, err = a.openStore(ctx); err != nil {
		return nil, err
	}
	g.db = database(g.store)
	at, err := g.db.Placement(ctx, g.conversation)
	if err != nil && !errors.Is(err, stretto.ErrNotFound) {
		return nil, err
	}
	g.queue = cmp.Or(at.Queue, g.queue)
	if !at.Busy {
		g.queue = sharedQueue(g.queue) // a guest that was killed may have left it on its own
	}
	workers, err := g.db.Workers(ctx, g.queue)
	if err == nil && len(workers) == 0 {
		err = g.loadAgents(at.Agent)
	}
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	if g.temporal, err = a.dialWith(ctx, options, dialOptions{identity: fmt.Sprintf("%s%d@%s", guestIdentity, os.Getpid(), host)}); err != nil {
		return nil, err
	}

	alone := g.temporal.embedded != nil && !g.temporal.embedded.Joined
	fleet := !alone && len(workers) > 0 && g.hasLastingPoller(ctx)
	switch {
	case fleet && !ownAgents:
		g.file = nil
	case fleet && at.Busy:
		return nil, configf("conversation %s is busy on other workers, so --agents, --model and --dispatch cannot apply; leave them out, or wait until it settles", g.conversation)
	default:
		if err := g.loadAgents(at.Agent); err != nil {
			return nil, err
		}
		if !at.Busy && (!brief || !alone || g.othersWait(ctx)) {
			g.queue += privateInfix + randomWord(10)
		}
	}
	if at.Queue != "" && at.Queue != g.queue {
		if err := g.move(ctx, g.queue, fleet); err != nil {
			return nil, err
		}
	}
	if g.Client, err = client.New(client.Options{Temporal: g.temporal.Client, Store: g.store, TaskQueue: g.queue}); err != nil || g.file == nil {
		return g, err
	}
	return g, g.startWorker(ctx)
}

func randomWord(n int) string { return strings.ToLower(rand.Text()[:n]) }

func sharedQueue(queue string) string {
	shared, _, _ := strings.Cut(queue, privateInfix)
	return shared
}

// loadAgents also checks the agent that will answer: the flag's, else the conversation's.
func (g *guest) loadAgents(current string) (err error) {
	if g.file == nil {
		if g.file, err = g.app.loadAgents(); err != nil {
			return err
		}
	}
	if names := agentNames(g.file); g.agent == "" && current != "" && !slices.Contains(names, current) {
		return configf("conversation %s is with agent %q, which is not defined here; give its file with --agents, or choose --agent from: %s",
			g.conversation, current, strings.Join(names, ", "))
	}
	if g.agent == "" && current == "" && g.guestFlags.conversation != "" && g.db == nil && !g.app.storeIsNew() {
		return nil // the store has yet to say which agent it is
	}
	return checkAgent(g.file, cmp.Or(g.agent, current))
}

func (g *guest) hasLastingPoller(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, nudge.Timeout)
	defer cancel()
	described, err := g.temporal.DescribeTaskQueue(ctx, g.queue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	pollers := described.GetPollers()
	lasting := func(p *taskqueuepb.PollerInfo) bool { return !strings.HasPrefix(p.GetIdentity(), guestIdentity) }
	return err != nil || slices.ContainsFunc(pollers, lasting)
}

func (g *guest) othersWait(ctx context.Context) bool {
	unsettled, err := g.db.Unsettled(ctx, db.UnsettledFilter{Queue: g.queue, Limit: 1})
	return err != nil || len(unsettled) > 0
}

func (g *guest) startWorker(ctx context.Context) error {
	a := g.app
	logger := a.logger(slog.LevelWarn)
	telemetry, err := a.startTelemetry(ctx, logger, false)
	if err != nil {
		return err
	}
	g.worker, err = a.startWorker(workerSetup{
		temporal: g.temporal, store: g.store, queue: g.queue, agents: g.file.Agents, limits: g.file.Limits, logger: logger, telemetry: telemetry,
	})
	if err == nil {
		a.atExit(g.leave)
	}
	return err
}

// move gives the settled conversation to a queue and closes its workflow, by
// asking it if a worker is there to hear.
func (g *guest) move(ctx context.Context, queue string, served bool) error {
	if err := g.db.Move(ctx, g.conversation, queue); err != nil {
		return err
	}
	id := protocol.ConversationWorkflow(g.conversation)
	if served {
		patience, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if nudge.Send(patience, g.temporal, protocol.Nudge{Workflow: id}) == nil && g.temporal.GetWorkflow(patience, id, "").Get(patience, nil) == nil {
			return nil
		}
		if at, err := g.db.Placement(ctx, g.conversation); err != nil || at.Busy { // a message has kept it open
			return cmp.Or(err, fmt.Errorf("conversation %s got another message just now; try again when it has settled", g.conversation))
		}
	}
	err := g.temporal.TerminateWorkflow(ctx, id, "", "settled, and moved to task queue "+queue)
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return nil
	}
	return err
}

// leave hands the conversation back while the guest's worker can still close its workflow.
func (g *guest) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*nudge.Timeout)
	defer cancel()
	at, err := g.db.Placement(ctx, g.conversation)
	shared := sharedQueue(g.queue)
	switch {
	case err == nil && at.Busy:
		g.app.screen.Printf(screen.Yellow, "Conversation %s has not settled. Carry on with: stretto chat --conversation %[1]s", g.conversation)
		return
	case err == nil && at.Queue == g.queue:
		err = g.move(ctx, shared, true)
	case errors.Is(err, stretto.ErrNotFound):
		err = nil
	}
	if g.worker.stop(); err == nil && shared != g.queue {
		err = g.db.DropQueue(ctx, g.queue)
	}
	if err != nil {
		g.app.logger(slog.LevelWarn).Warn("could not hand the conversation back", "conversation", g.conversation, "queue", shared, "error", err)
	}
}

// awaitReflection keeps the guest's worker up while notes are being taken.
func (g *guest) awaitReflection(ctx context.Context) {
	if g.worker == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for i := 0; ; i++ {
		view, err := g.db.Look(ctx, g.db.Ref(g.conversation))
		if err != nil || view.Reflect == 0 {
			return
		}
		if i == 10 {
			g.app.screen.Printf(screen.Dim, "· taking notes; Ctrl-C skips it")
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// supervise returns a context that ends if the conversation has work and no
// worker on its queue is alive, which a lease that stands still shows.
func (g *guest) supervise(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var fatal chan error
	if g.worker != nil {
		fatal = g.worker.fatal
	}
	go func() {
		var last []db.Beat
		alive, lease := time.Now(), stretto.DefaultLimits().DeadWorkerTimeout
		for ctx.Err() == nil {
			select {
			case err := <-fatal:
				cancel(fmt.Errorf("the worker has stopped: %w", err))
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
			at, _ := g.db.Placement(ctx, g.conversation)
			workers, err := g.db.Workers(ctx, at.Queue)
			if err != nil || !at.Busy || !slices.Equal(workers, last) {
				alive, last = time.Now(), workers
			}
			if len(workers) > 0 {
				lease = workers[0].Lease
			}
			if time.Since(alive) > 2*lease {
				cancel(fmt.Errorf("no worker serves task queue %q any more\nConversation %s is stored, and goes on under `stretto serve` or `stretto chat --conversation %[2]s`",
					at.Queue, g.conversation))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// cancelAndWait cancels the conversation, and returns a context that lasts for as long as settling is worth waiting for.
func (g *guest) cancelAndWait() (context.Context, context.CancelFunc, error) {
	g.app.keyboard.Hide()
	g.app.screen.Printf(screen.Yellow, "Cancelling…")
	ctx, cancel := context.WithTimeoutCause(context.Background(), 10*time.Second, errors.New("cancelled, but the conversation has yet to settle"))
	return ctx, cancel, g.Cancel(ctx, g.conversation)
}

// pendingAsks are the requests that were made before the visit, as their events.
func pendingAsks(c stretto.Conversation) (events []stretto.Event) {
	for kind, calls := range map[stretto.EventType][]stretto.PendingCall{stretto.EventApprovalRequested: c.Approvals, stretto.EventResultRequested: c.Results} {
		for _, k := range calls {
			events = append(events, stretto.Event{Type: kind, Call: k.Call, Tool: k.Tool, Arguments: k.Arguments, Task: k.Task})
		}
	}
	return events
}

// explainAsk says how to answer a request from another terminal.
func (g *guest) explainAsk(e stretto.Event, canPrompt bool) {
	switch {
	case e.Type == stretto.EventApprovalRequested && !canPrompt:
		g.app.screen.Printf(screen.Normal, "  Decide with: stretto approve %s %s [--deny]", g.conversation, e.Call)
	case e.Type == stretto.EventResultRequested:
		g.app.screen.Printf(screen.Normal, "  Answer with: stretto result %s %s TEXT", g.conversation, e.Call)
	}
}
