package activities

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxListedTasks = 200
	// task_log reads this far back in a conversation's events, and shows this much of what it finds.
	logEvents = 5000
	logBytes  = 8 << 10
	// A longer timeout for wait_tasks is as good as none.
	maxWaitSeconds = 365 * 24 * 3600
)

type taskArgs struct {
	Task string `json:"task" jsonschema:"the task's id, such as t1"`
}

type waitTasksArgs struct {
	Tasks          []string `json:"tasks" jsonschema:"the tasks' ids"`
	TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`
}

type readResultArgs struct {
	Call   string `json:"call,omitempty" jsonschema:"the call's id, as the shortened result gave it"`
	Task   string `json:"task,omitempty" jsonschema:"the task's id"`
	Offset int    `json:"offset,omitempty" jsonschema:"in bytes"`
	Limit  int    `json:"limit,omitempty" jsonschema:"in bytes"`
}

// ownTask parses the arguments of a tool that takes one task. An agent
// addresses only its own, so the paths that clients may use are refused.
func ownTask(e *execution) (string, error) {
	in, err := arguments[taskArgs](e)
	if err == nil && protocol.Number("t", in.Task) == 0 {
		err = db.Errorf(stretto.ErrNotFound, "this conversation has no task %q", text.Clip(in.Task, 100))
	}
	return in.Task, err
}

func listTasks(ctx context.Context, e *execution) (db.Result, error) {
	tasks, _, err := e.db.Tasks(ctx, e.in.Ref, -1, maxListedTasks, false)
	if err != nil {
		return db.Result{}, err
	}
	reports := []taskReport{}
	for _, t := range tasks {
		reports = append(reports, reportOf(t))
	}
	return jsonResult(map[string]any{"tasks": reports})
}

// collect reports on tasks, and delivers the results that the model has not had yet.
func (e *execution) collect(ctx context.Context, ids []string) (reports []taskReport, carried db.Result, err error) {
	found, err := e.db.Reports(ctx, e.in.CallRef, ids)
	for _, f := range found {
		r := reportOf(f.Task)
		for i, m := range f.Messages {
			if i < len(f.Messages)-1 {
				r.Earlier = append(r.Earlier, m.Parts[0].Text)
			} else {
				r.Result = m.Parts[0].Text
			}
			carried.Media = append(carried.Media, m.Parts[1:]...)
		}
		reports, carried.Delivers = append(reports, r), append(carried.Delivers, f.Entries...)
	}
	return reports, carried, err
}

func delivering(v any, carried db.Result) (db.Result, error) {
	r, err := jsonResult(v)
	r.Media, r.Delivers = carried.Media, carried.Delivers
	return r, err
}

func getTask(ctx context.Context, e *execution) (db.Result, error) {
	id, err := ownTask(e)
	if err != nil {
		return db.Result{}, err
	}
	reports, carried, err := e.collect(ctx, []string{id})
	if err != nil || len(reports) == 0 {
		return db.Result{}, cmp.Or(err, db.ErrSuperseded)
	}
	report := reports[0]
	if report.Result == nil && !report.State.Live() {
		task, err := e.db.Task(ctx, e.in.Ref, id)
		if err != nil {
			return db.Result{}, err
		}
		report = report.withResult(task, e.agent.Limits.MaxShownBytes, "task", id)
	}
	return delivering(report, carried)
}

func awaitTasks(ctx context.Context, e *execution, prepared db.Prepared) (db.Call, error) {
	in, err := arguments[waitTasksArgs](e)
	if err == nil && (len(in.Tasks) == 0 || len(in.Tasks) > maxListedTasks) {
		err = db.Errorf(stretto.ErrInvalid, "give between 1 and %d tasks to wait for", maxListedTasks)
	}
	if err != nil {
		return db.Call{}, err
	}
	var timeout time.Duration
	if s := in.TimeoutSeconds; s != nil && *s < maxWaitSeconds {
		timeout = max(time.Duration(max(*s, 0)*float64(time.Second)), time.Millisecond)
	}
	return e.db.AwaitTasks(ctx, prepared, in.Tasks, timeout)
}

func awaited(ctx context.Context, e *execution) (db.Result, error) {
	var ids []string
	for _, n := range e.call.Awaits {
		ids = append(ids, protocol.TaskID(n))
	}
	reports, carried, err := e.collect(ctx, ids)
	if err != nil {
		return db.Result{}, err
	}
	out := struct {
		Tasks    []taskReport `json:"tasks"`
		TimedOut bool         `json:"timed_out,omitempty"`
	}{Tasks: reports}
	for i, r := range reports {
		if r.State.Live() {
			out.TimedOut = true
		} else if r.Result == nil {
			reports[i].Note = "You have been given its result already. get_task shows it again."
		}
	}
	return delivering(out, carried)
}

func cancelTask(ctx context.Context, e *execution) (db.Result, error) {
	id, err := ownTask(e)
	if err != nil {
		return db.Result{}, err
	}
	task, err := e.db.CancelTask(ctx, e.in.Ref, id, true)
	if err != nil {
		return db.Result{}, err
	}
	report := reportOf(task)
	if task.State.Live() {
		report.Note = "It has been told to stop."
	}
	return jsonResult(report)
}

func taskLog(ctx context.Context, e *execution) (db.Result, error) {
	id, err := ownTask(e)
	if err != nil {
		return db.Result{}, err
	}
	log, err := e.db.TaskLog(ctx, e.in.Ref, id)
	if err != nil {
		return db.Result{}, err
	}
	events, err := e.db.Events(ctx, log.Ref, max(log.Seq, log.Last-logEvents), logEvents)
	if err != nil {
		return db.Result{}, err
	}
	var b strings.Builder
	for _, event := range events {
		if log.Has(event) {
			b.WriteString(logLine(event))
		}
	}
	tail := strings.ToValidUTF8(b.String()[max(0, b.Len()-logBytes):], "")
	return jsonResult(map[string]string{"task": id, "log": strings.TrimSpace(tail)})
}

func logLine(e stretto.Event) string {
	switch e.Type {
	case stretto.EventText:
		return e.Text
	case stretto.EventTextDiscarded:
		return " [withdrawn]\n"
	case stretto.EventToolSealed:
		return fmt.Sprintf("\n[%s %s]\n", e.Tool, text.Clip(string(e.Arguments), 200))
	case stretto.EventToolProgress:
		return e.Text + "\n"
	case stretto.EventToolFinished:
		return fmt.Sprintf("[%s: %s]\n", e.Tool, e.Outcome)
	case stretto.EventTaskUpdated:
		return fmt.Sprintf("\n[%s]\n", strings.TrimSpace(e.Task+" "+string(e.State)))
	}
	return ""
}

func readResult(ctx context.Context, e *execution) (db.Result, error) {
	in, err := arguments[readResultArgs](e)
	if err != nil {
		return db.Result{}, err
	}
	by, id := "call", in.Call
	if id == "" {
		by, id = "task", in.Task
	}
	if protocol.Number("c", id) == 0 && protocol.Number("t", id) == 0 {
		return db.Result{}, db.Errorf(stretto.ErrInvalid, "give the call (such as c3) or the task (such as t1) that the shortened result named")
	}
	whole, err := e.db.ReadResult(ctx, e.in.Ref, id)
	if err != nil {
		return db.Result{}, err
	}
	if in.Offset < 0 || in.Offset > len(whole) {
		return db.Result{}, db.Errorf(stretto.ErrInvalid, "offset %d is outside the result, which has %d bytes", in.Offset, len(whole))
	}
	for in.Offset < len(whole) && !utf8.RuneStart(whole[in.Offset]) {
		in.Offset++
	}
	limit := e.agent.Limits.MaxShownBytes
	if in.Limit > 0 {
		limit = min(limit, max(in.Limit, utf8.UTFMax))
	}
	return db.Result{Result: stretto.Result{Outcome: stretto.OutcomeOK, Text: db.ClipAt(whole, in.Offset, limit, by, id)}}, nil
}
