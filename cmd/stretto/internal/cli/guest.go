package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
)

// guestIdentity tells the pollers of run and chat from those of lasting workers.
const guestIdentity = "stretto-guest:"

// guestFlags are those that run and chat share.
type guestFlags struct {
	conversation, agent, sender string
	scope                       stretto.Scope
	create                      bool
}

func (a *app) addGuestFlags(cmd *cobra.Command, f *guestFlags) {
	a.addAgentFlags(cmd)
	cmd.Flags().StringVar(&f.agent, "agent", "", "the `name` of the agent that answers (default the conversation's, or the first)")
	cmd.Flags().StringVar(&f.conversation, "conversation", "", "continue or create the conversation with this `id`")
	cmd.Flags().BoolVar(&f.create, "create", true, "with --create=false, a --conversation that does not exist is an error")
	addScopeFlag(cmd, &f.scope, "a pair of a new conversation's scope")
	addSenderFlag(cmd, &f.sender)
}

func addSenderFlag(cmd *cobra.Command, sender *string) {
	cmd.Flags().StringVar(sender, "sender", "", "the `name` of whom the message is from, which tools and approvers see")
}

// guest is how run and chat get one conversation served.
//
// If lasting workers serve its queue and no flag asks for other agents, the guest
// is only a client. Otherwise it brings a worker, which must not run other
// conversations with its own agents: so it takes the conversation to a private
// queue, and hands it back when it leaves. Two cases stay on the shared queue.
// One is a conversation that has not settled, whose workflows cannot move. The
// other is a run that has the queue to itself. If a guest is killed, the sweep of
// the shared queue's workers takes its conversation back.
type guest struct {
	*client.Client
	guestFlags
	app      *app
	store    *store.Store
	db       *sqlstore.Store
	temporal *connection
	file     *agentsfile.File // nil if the guest is only a client
	queue    string
	named    bool // the user chose the conversation's id
	brief    bool // it is a run
	worker   *runningWorker
	progress *view.Progress
}

// visit readies a conversation for messages. A brief visit is a run.
func (a *app) visit(ctx context.Context, f guestFlags, brief bool) (g *guest, err error) {
	g = &guest{guestFlags: f, app: a, queue: a.TaskQueue, named: f.conversation != "", brief: brief, progress: view.NewProgress(a.screen)}
	if g.progress.Whole = g.whole; !f.create && !g.named {
		return nil, usagef("--create=false needs --conversation")
	}
	g.conversation = cmp.Or(f.conversation, time.Now().Format("0102-1504-")+randomWord(6))
	if err := cmp.Or(engine.CheckID("conversation", g.conversation), engine.CheckScope(f.scope)); err != nil {
		return nil, err
	}
	options, err := a.temporalOptions()
	if err != nil {
		return nil, err
	}
	if !f.create && a.storeIsNew() {
		return nil, engine.Errorf(stretto.ErrNotFound, "there is no conversation %q: nothing has been stored yet", g.conversation)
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
	g.db = sqlstore.Of(g.store)
	at, err := g.db.Record(ctx, g.db.Ref(g.conversation))
	if err != nil && (!f.create || !errors.Is(err, stretto.ErrNotFound)) {
		return nil, err
	}
	g.queue = cmp.Or(at.Queue, g.queue)
	if !at.Busy {
		g.queue = engine.SharedQueue(g.queue) // a guest that was killed may have left it on its own
	}
	workers, err := g.db.Leases(ctx, g.queue)
	if err == nil && len(workers) == 0 {
		err = g.loadAgents(at.Agent)
	}
	if err != nil {
		return nil, err
	}
	if g.temporal, err = a.dial(ctx, options, dialOptions{identity: guestIdentity + processName()}); err != nil {
		return nil, err
	}

	alone := g.temporal.embedded != nil && !g.temporal.embedded.Joined
	var fleet, alike bool
	if !alone && len(workers) > 0 {
		fleet, alike = g.lastingWorkers(ctx)
	}
	switch {
	case fleet && (!ownAgents || alike):
		g.file = nil
		if !ownAgents {
			a.screen.Printf(screen.Dim, "Running workers answer, with the agents that they started with. Pass --agents to use a file as it is now.")
		}
	case fleet && at.Busy:
		g.file = nil
		a.screen.Printf(screen.Yellow, "Conversation %s is busy on other workers, so their agents answer: --agents, --model and --dispatch do not apply.", g.conversation)
	default:
		if err := g.loadAgents(at.Agent); err != nil {
			return nil, err
		}
		if !at.Busy && (!brief || !alone || g.othersWait(ctx)) {
			g.queue += engine.PrivateQueue + randomWord(10)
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
	a.keepLogins(g.file, g.store)
	return g, g.startWorker(ctx)
}

func randomWord(n int) string { return strings.ToLower(rand.Text()[:n]) }

// loadAgents also checks the agent that will answer: the flag's, else the conversation's.
func (g *guest) loadAgents(current string) (err error) {
	if g.file == nil {
		if g.file, err = g.app.loadAgents(); err != nil {
			return err
		}
		if err := checkPrices(g.file); err != nil {
			g.app.screen.Printf(screen.Yellow, "Warning: %v.", err)
		}
	}
	if names := agentNames(g.file); g.agent == "" && current != "" && !slices.Contains(names, current) {
		return configf("conversation %s is with agent %q, which is not defined here; give its file with --agents, or choose --agent from: %s",
			g.conversation, current, strings.Join(names, ", "))
	}
	if g.agent == "" && g.named && g.db == nil && !g.app.storeIsNew() {
		return nil // the store has yet to say which agent it is
	}
	return checkAgent(g.file, cmp.Or(g.agent, current))
}

// lastingWorkers reports whether any poll the queue, and whether all of those have the guest's agents.
func (g *guest) lastingWorkers(ctx context.Context) (found, alike bool) {
	ctx, cancel := context.WithTimeout(ctx, outbox.Timeout)
	defer cancel()
	described, err := g.temporal.DescribeTaskQueue(ctx, g.queue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return true, false // the store says that there are some
	}
	alike = g.file != nil
	for _, p := range described.GetPollers() {
		if !strings.HasPrefix(p.GetIdentity(), guestIdentity) {
			found, alike = true, alike && strings.Contains(p.GetIdentity(), g.app.agentsMark)
		}
	}
	return found, alike
}

// othersWait reports whether the shared queue has other work, or may be given some by a schedule or a killed guest.
func (g *guest) othersWait(ctx context.Context) bool {
	private, err := g.db.PrivateQueues(ctx, g.queue)
	if err != nil {
		return true
	}
	for _, queue := range append(private, g.queue) {
		if unsettled, err := g.db.Unsettled(ctx, sqlstore.UnsettledFilter{Queue: queue, Limit: 1}); err != nil || len(unsettled) > 0 {
			return true
		}
	}
	schedules, err := sqlstore.Schedules[client.Schedule](ctx, g.db)
	return err != nil || len(schedules) > 0
}

// reclaim takes the conversation back if another guest has had it meanwhile.
func (g *guest) reclaim(ctx context.Context) error {
	if at, err := g.db.Record(ctx, g.db.Ref(g.conversation)); g.worker == nil || err != nil || at.Busy || at.Queue == g.queue {
		return nil
	}
	return g.move(ctx, g.queue, false)
}

func (g *guest) startWorker(ctx context.Context) error {
	a := g.app
	logger := a.logger(slog.LevelError) // its warnings repeat the events
	telemetry, err := a.startTelemetry(ctx, logger, false)
	if err != nil {
		return err
	}
	g.worker, err = a.startWorker(workerSetup{
		temporal: g.temporal, store: g.store, queue: g.queue, agents: g.agents(), limits: g.file.Limits, logger: logger, telemetry: telemetry,
		prices: g.file.Prices, quotas: g.file.Quotas,
	})
	if err == nil {
		a.atExit(g.leave)
	}
	return err
}

// move gives the settled conversation to a queue and closes its workflow, by
// asking it if a worker is there to hear.
func (g *guest) move(ctx context.Context, queue string, served bool) error {
	if err := g.db.Do(ctx, engine.Move{Ref: g.db.Ref(g.conversation), Queue: queue}); err != nil {
		return err
	}
	id := protocol.ConversationWorkflow(g.conversation)
	if served {
		patience, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if outbox.Send(patience, g.temporal, protocol.OutboxEntry{Workflow: id}) == nil && g.temporal.GetWorkflow(patience, id, "").Get(patience, nil) == nil {
			return nil
		}
		if at, err := g.db.Record(ctx, g.db.Ref(g.conversation)); err != nil || at.Busy { // a message has kept it open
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
	ctx, cancel := context.WithTimeout(context.Background(), 2*outbox.Timeout)
	defer cancel()
	at, err := g.db.Record(ctx, g.db.Ref(g.conversation))
	shared := engine.SharedQueue(g.queue)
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
