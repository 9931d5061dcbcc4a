//go:build unix

package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/tests/internal/audit"
	"github.com/stretto/stretto/tests/internal/crew"
)

// tally counts by name.
type tally map[string]int

func (t tally) total() (sum int) {
	for _, n := range t {
		sum += n
	}
	return sum
}

func (t tally) String() string {
	var b strings.Builder
	fmt.Fprint(&b, t.total())
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&b, "\n  %6d %s", t[name], name)
	}
	return b.String()
}

// findings are what a cluster at rest shows.
type findings struct {
	broken   []string        // guarantees
	suspects map[string]bool // the root conversations that broke them

	records    map[string]*record // by conversation, subagents' too
	executions []entry
	stops      map[string][]window // by root conversation
	deleted    map[string]bool     // lives
	acked      int
	turns      tally
	incomplete tally // turns, by why
	outcomes   tally // of the ledger's tools, once any offload has ended
	calls      tally // by tool
	offloads   int
	repeats    int // executions beyond a call's first
}

func newFindings() *findings {
	return &findings{suspects: map[string]bool{}, records: map[string]*record{}, turns: tally{}, incomplete: tally{}, outcomes: tally{}, calls: tally{}}
}

// record is one conversation or subagent, with its own tasks.
type record struct {
	audit.Log
	id    string
	tasks []stretto.Task
}

func (f *findings) breach(conversation, format string, args ...any) {
	f.broken = append(f.broken, conversation+": "+fmt.Sprintf(format, args...))
	f.suspects[protocol.Root(conversation)] = true
}

func (f *findings) String() string {
	return fmt.Sprintf("acknowledged messages: %d\nturns: %s\nturns that did not complete: %s\ncalls: %s\n"+
		"outcomes of the ledger's tools: %s\noffloads: %d\nexecutions: %d, of which repeats: %d\nbroken guarantees: %d\n%s",
		f.acked, f.turns, f.incomplete, f.calls, f.outcomes, f.offloads, len(f.executions), f.repeats, len(f.broken), strings.Join(f.broken, "\n"))
}

// inspect waits until nothing is running, and then checks every guarantee on every conversation.
func (c *cluster) inspect() *findings {
	c.Helper()
	f := newFindings()
	ctx, cancel := context.WithTimeout(c.ctx, patience/2)
	defer cancel()
	var open []string
	if err := poll(ctx, 200*time.Millisecond, func() error { return c.atRest(ctx, &open) }); err != nil {
		f.breach("cluster", "not at rest: %v", err)
		for _, id := range open {
			f.suspects[protocol.Root(id)] = true
		}
	}
	for _, err := range c.model.Refused()[c.refusedOld:] {
		f.breach("cluster", "a vendor would have refused a request: %v", err)
	}
	for _, p := range c.workers {
		if p.hasExited() && !p.doomed.Load() {
			f.breach("cluster", "a worker died by itself (%v); see %s", p.err, p.log)
		}
		if slices.ContainsFunc(crew.Panics(p.logged()), func(line string) bool { return !c.excused(p, line) }) {
			f.breach("cluster", "a workflow panicked or did not replay; see %s", p.log)
		}
	}

	c.readRecords(f)
	entries, _, err := c.ledger.Read(0)
	require.NoError(c, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	f.stops, f.deleted = c.stops, c.deleted
	f.check(c.acked, entries)
	return f
}

// excused reports whether the old worker refused a newer run, as it must once the others have given it up for dead.
func (c *cluster) excused(p *process, panicked string) bool {
	lapsed := func(other *process) bool {
		return strings.Contains(other.logged(), "lease has lapsed worker="+c.oldLease)
	}
	return p == c.old && strings.Contains(panicked, "upgrade the worker") && slices.ContainsFunc(c.workers, lapsed)
}

// atRest says what is left running in the store or in Temporal, and lists the conversations concerned.
func (c *cluster) atRest(ctx context.Context, open *[]string) error {
	unsettled, err := c.db().Unsettled(ctx, sqlstore.UnsettledFilter{Queue: taskQueue, Limit: 100})
	if err != nil {
		return err
	}
	running, err := c.list(ctx, `ExecutionStatus = "Running"`)
	if err != nil {
		return err
	}
	*open = nil
	for _, u := range unsettled {
		*open = append(*open, u.ID)
	}
	for _, info := range running {
		*open = append(*open, strings.TrimPrefix(info.GetExecution().GetWorkflowId(), protocol.ConversationWorkflow("")))
	}
	if len(*open) > 0 {
		return fmt.Errorf("unsettled in the store: %v; running in Temporal: %v", (*open)[:len(unsettled)], (*open)[len(unsettled):])
	}
	if unsent, err := c.db().Unsent(ctx, taskQueue, time.Now().Add(time.Hour), 10); err != nil || len(unsent) > 0 {
		return errors.Join(err, fmt.Errorf("the outbox holds %+v", unsent))
	}
	if c.postgres == nil {
		return nil
	}
	for _, table := range []string{"turns", "calls", "tasks", "messages", "events", "contents"} {
		var orphans int
		err := c.sql(`SELECT count(*) FROM stretto_`+table+` t WHERE NOT EXISTS (SELECT FROM stretto_conversations WHERE conv = t.conv)`, &orphans)
		if err != nil || orphans > 0 {
			return errors.Join(err, fmt.Errorf("%d %s of deleted conversations are in the store", orphans, table))
		}
	}
	var slots, leases int
	err = c.sql(`SELECT (SELECT count(*) FROM stretto_slots), (SELECT count(*) FROM stretto_workers)`, &slots, &leases)
	if err == nil && (slots != 0 || leases != len(c.serving())) {
		err = fmt.Errorf("%d subagent slots are taken, and %d workers hold %d leases", slots, len(c.serving()), leases)
	}
	return err
}

func (c *cluster) list(ctx context.Context, query string) (all []*workflowpb.WorkflowExecutionInfo, _ error) {
	for request := (&workflowservice.ListWorkflowExecutionsRequest{Query: query}); ; {
		page, err := c.temporal.ListWorkflow(ctx, request)
		all = append(all, page.GetExecutions()...)
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return all, err
		}
	}
}

// readRecords reads every conversation in the store, acknowledged or not.
func (c *cluster) readRecords(f *findings) {
	c.Helper()
	read := func(root, task string) {
		log, err := audit.Read(c.ctx, c.client, root, task)
		require.NoError(c, err)
		id := strings.TrimSuffix(root+"/"+strings.ReplaceAll(task, ".", "/"), "/")
		f.records[id] = &record{Log: log, id: id}
	}
	for page := (client.Page{}); ; {
		list, err := c.client.Conversations(c.ctx, client.Filter{}, page)
		require.NoError(c, err)
		for _, conversation := range list.Conversations {
			read(conversation.ID, "")
			tasks, err := c.client.Tasks(c.ctx, conversation.ID, client.Page{Limit: 1000})
			require.NoError(c, err)
			for _, task := range tasks.Tasks {
				if task.Agent != "" {
					read(conversation.ID, task.ID)
				}
				if task.Outcome != "" && task.Outcome != stretto.OutcomeOK { // a list leaves out why
					task, err = c.client.Task(c.ctx, conversation.ID, task.ID)
					require.NoError(c, err)
				}
				var owner string
				owner, task.ID = protocol.Resolve(conversation.ID, task.ID)
				f.records[owner].tasks = append(f.records[owner].tasks, task)
			}
		}
		if page.Cursor = list.Next; list.Next == "" {
			return
		}
	}
}

// checkUsers holds the record against what the users saw and decided.
func (u *crowd) checkUsers(f *findings) {
	ctx, cancel := context.WithTimeout(u.ctx, patience/2)
	defer cancel()
	u.readersMu.Lock()
	defer u.readersMu.Unlock()
	for id, r := range u.readers {
		if f.records[id] == nil { // its receipts report that
			continue
		}
		stored := f.records[id].Events
		err := poll(ctx, 20*time.Millisecond, func() error {
			if n := len(r.seen()); n < len(stored) {
				return fmt.Errorf("a live reader has %d of %d events", n, len(stored))
			}
			return nil
		})
		if err != nil {
			f.breach(id, "%v", err)
		} else if !reflect.DeepEqual(r.seen(), stored) {
			f.breach(id, "a live reader's events are not the stored ones")
		}
	}
	for _, e := range f.executions {
		if e.Tool == "guarded_write" && !u.approves(e.Marker) {
			f.breach(e.Conversation, "call %s ran, though the user denied it", e.Call)
		}
		if e.Held && poll(ctx, 20*time.Millisecond, func() error { return u.stopped(e) }) != nil {
			f.breach(e.Conversation, "call %s (%s) was stopped or deleted, and its tool still runs", e.Call, e.Marker)
		}
	}
}

func (c *cluster) stopped(e entry) error {
	if c.ledger.Holds(e) && !c.worker(e).hasExited() {
		return errors.New("it is still held")
	}
	return nil
}
