package channel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/plain"
	"github.com/stretto/stretto/internal/text"
)

var shownEvents = []stretto.EventType{
	stretto.EventMessageAccepted, stretto.EventTurnStarted, stretto.EventTurnFinished,
	stretto.EventStepStarted, stretto.EventText, stretto.EventTextDiscarded, stretto.EventStepFinished,
	stretto.EventToolStarted, stretto.EventToolProgress, stretto.EventToolFinished, stretto.EventTaskUpdated,
	stretto.EventApprovalRequested, stretto.EventApprovalDecided, stretto.EventResultRequested,
}

// The keys of the notes that change. An approval's is its call's id.
const (
	draftKey    = "draft"
	progressKey = "progress"

	maxProgressLines = 10
)

// view is what a chat should show of one log, and how much of that it has. Events
// change it without any I/O; a [stage] stores it and brings the chat into line.
type view struct {
	Log   string `json:"log,omitempty"`
	Seq   int64  `json:"seq,omitempty"` // of the last event applied
	Place Place  `json:"place"`
	Group bool   `json:"group,omitempty"`
	// Bound is set for a subagent with a thread. Any other is Muted, except while it answers the chat.
	Bound bool `json:"bound,omitempty"`
	Muted bool `json:"muted,omitempty"`

	Asked   map[int]string `json:"asked,omitempty"`   // by turn, until it ends: the chat's message that caused it
	Focused map[string]int `json:"focused,omitempty"` // by subagent: how many answers it owes the chat itself
	Turn    int            `json:"turn,omitempty"`    // the running one
	Writing bool           `json:"writing,omitempty"` // a step is streaming whose start was seen
	Said    bool           `json:"said,omitempty"`    // the turn has said something
	Busy    bool           `json:"busy,omitempty"`    // the turn waits for no person
	Calls   []call         `json:"calls,omitempty"`

	Notes []*note `json:"notes,omitempty"` // those that may still change, or are yet to be shown
	Posts int     `json:"posts,omitempty"` // how many have been begun
	// Typing is set while the indicator is on, to the message that it is for.
	Typing *string `json:"typing,omitempty"`
}

// note is one thing that the bot says, in as many messages as it takes.
type note struct {
	Key    string `json:"key,omitempty"` // empty once it is final
	Text   string `json:"text"`          // Markdown
	Ticket string `json:"ticket,omitempty"`
	Shown  bool   `json:"shown,omitempty"` // as it now is
	// Due holds back the next edit of one that is not final.
	Due   time.Time `json:"due,omitzero"`
	Pages []page    `json:"pages,omitempty"`
}

// page is a message. One without an ID may or may not have arrived.
type page struct {
	Key    string `json:"key"`
	ID     string `json:"id,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// call is one that is running.
type call struct {
	ID       string    `json:"id"`
	Tool     string    `json:"tool"`
	Task     string    `json:"task,omitempty"`
	Progress string    `json:"progress,omitempty"`
	Since    time.Time `json:"since"`
}

func viewName(conversation, task string) string { return "view " + conversation + " " + task }

// moment is what applying an event needs to know besides the event.
type moment struct {
	channel  string
	subagent bool
	now      time.Time
	pace     time.Duration
}

func (v *view) apply(e stretto.Event, at moment) {
	v.Seq = e.Seq
	switch e.Type {
	case stretto.EventMessageAccepted:
		v.accept(e, at)
	case stretto.EventTurnStarted:
		if at.subagent && e.Cause == stretto.CauseMessage {
			v.Muted = !v.Bound && v.Asked[e.Turn] == ""
		}
		v.Turn, v.Busy, v.Said = e.Turn, true, false
	case stretto.EventStepStarted:
		v.Turn, v.Busy, v.Writing = e.Turn, true, true
	case stretto.EventText:
		if v.Writing && !v.Muted {
			n := v.open(draftKey, at.now.Add(at.pace/3)) // a short answer is not worth a draft
			n.set(n.Text + e.Text)
		}
	case stretto.EventTextDiscarded:
		v.find(draftKey).set("")
	case stretto.EventStepFinished:
		v.endDraft()
	case stretto.EventTurnFinished:
		v.finish(e)
	case stretto.EventTaskUpdated:
		v.updateTask(e)
	case stretto.EventApprovalRequested, stretto.EventResultRequested:
		if v.Busy = v.Busy && e.Turn != v.Turn; e.Type == stretto.EventApprovalRequested && !at.subagent { // the root's log has them all
			n := v.open(e.Call, time.Time{})
			n.Text, n.Ticket = question(e), digest(v.Log, e.Call)
		}
	case stretto.EventApprovalDecided:
		v.Busy = v.Turn != 0
		v.endApproval(e)
	default:
		v.updateCall(e, at.now)
	}
}

func (v *view) accept(e stretto.Event, at moment) {
	id, ours := strings.CutPrefix(e.Message, at.channel+":")
	switch {
	case !ours:
	case e.Task != "":
		v.Focused = with(v.Focused, e.Task, v.Focused[e.Task]+1)
	default:
		v.Asked = with(v.Asked, e.Turn, id)
	}
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

func (v *view) endDraft() {
	n := v.find(draftKey)
	n.Key, v.Writing, v.Said = "", false, v.Said || strings.TrimSpace(n.Text) != ""
}

func (v *view) finish(e stretto.Event) {
	delete(v.Asked, e.Turn)
	if v.Turn != 0 && v.Turn != e.Turn { // it was still in the queue
		return
	}
	v.endDraft()
	switch {
	case e.Status == stretto.StatusCancelled:
	case e.Status != stretto.StatusCompleted:
		v.say("⚠️ " + literal(cmp.Or(text.Clip(plain.Error(e.Code, e.Error), 500), "This turn ended as "+stateName(e.Status)+".")))
	case !v.Said:
		v.say(e.Text)
	}
	v.Turn, v.Busy, v.Said = 0, false, false
	v.Calls = slices.DeleteFunc(v.Calls, func(k call) bool { return k.Task == "" })
}

func (v *view) updateCall(e stretto.Event, now time.Time) {
	i := slices.IndexFunc(v.Calls, func(k call) bool { return k.ID == e.Call })
	switch {
	case e.Type == stretto.EventToolFinished && e.Outcome != stretto.OutcomeRunning:
		v.endCall(e)
	case i < 0 && e.Type == stretto.EventToolStarted:
		v.Calls = append(v.Calls, call{ID: e.Call, Tool: e.Tool, Task: e.Task, Since: now})
	case i >= 0 && e.Type == stretto.EventToolProgress:
		lines := strings.TrimSpace(e.Text)
		v.Calls[i].Progress = text.Clip(lines[strings.LastIndex(lines, "\n")+1:], 120)
	case i >= 0:
		v.Calls[i].Task = e.Task
	}
}

func (v *view) endCall(e stretto.Event) {
	v.Calls = slices.DeleteFunc(v.Calls, func(k call) bool { return k.ID == e.Call })
	v.endApproval(e)
}

func (v *view) endApproval(e stretto.Event) {
	n := v.find(e.Call)
	n.set(n.Text + "\n" + decision(e))
	n.Key, n.Ticket = "", ""
}

// updateTask announces the end of background work.
func (v *view) updateTask(e stretto.Event) {
	awaited := func(k call) bool { return k.ID == e.Call || k.Tool == "continue_agent" }
	switch {
	case e.Task == "" || e.State.Live():
		return
	case e.Agent == "":
		v.endCall(e)
	case v.Focused[e.Task] > 0:
		if v.Focused[e.Task]--; v.Focused[e.Task] == 0 || e.State != stretto.TaskCompleted {
			delete(v.Focused, e.Task)
		}
		if e.State == stretto.TaskCompleted {
			return
		}
	case slices.ContainsFunc(v.Calls, awaited):
		return
	}
	outcome := stateName(e.State)
	if e.Outcome == stretto.OutcomeUnknown {
		outcome += ", and may or may not have taken effect"
	}
	v.say(fmt.Sprintf("Task %s (%s): %s.", e.Task, literal(cmp.Or(e.Agent, e.Tool)), outcome))
}

// updateProgress lists the calls that began before a time, and reports whether others may join them.
func (v *view) updateProgress(before time.Time) (more bool) {
	var lines []string
	for _, k := range v.Calls {
		line := "⏳ " + literal(k.Tool)
		if k.Task != "" {
			line += ", as task " + k.Task
		}
		if k.Progress != "" {
			line += ": " + literal(k.Progress)
		}
		if k.Since.Before(before) {
			lines = append(lines, line)
		}
	}
	if more = len(lines) < len(v.Calls); len(lines) > maxProgressLines {
		lines = append(lines[:maxProgressLines], fmt.Sprintf("and %d more", len(lines)-maxProgressLines))
	}
	if len(lines) > 0 && !v.Muted {
		v.open(progressKey, time.Time{}).set(strings.Join(lines, "\n"))
	} else {
		n := v.find(progressKey)
		n.set("")
		n.Key = ""
	}
	return more && !v.Muted
}

// bind moves a subagent's view to a thread. What it had begun elsewhere stays as it is.
func (v *view) bind(at Place, group bool, t stretto.Task) {
	*v = view{Log: v.Log, Seq: v.Seq, Posts: v.Posts, Place: at, Group: group, Bound: true}
	v.say(fmt.Sprintf("Task %s, %s: %s. Replies here go to it.", t.ID, literal(describe(t)), stateName(t.State)))
	if !t.State.Live() {
		v.say(t.Result)
	}
}

func (v *view) say(markdown string) {
	if !v.Muted && markdown != "" {
		v.Notes = append(v.Notes, &note{Text: markdown})
	}
}

// find returns the note of that key, or else one that is never shown.
func (v *view) find(key string) *note {
	for _, n := range v.Notes {
		if n.Key == key && key != "" {
			return n
		}
	}
	return &note{}
}

// open is find, but adds the note if there is none.
func (v *view) open(key string, due time.Time) *note {
	n := v.find(key)
	if n.Key == "" {
		n.Key, n.Due, v.Notes = key, due, append(v.Notes, n)
	}
	return n
}

func (n *note) set(markdown string) { n.Text, n.Shown = markdown, n.Shown && n.Text == markdown }
