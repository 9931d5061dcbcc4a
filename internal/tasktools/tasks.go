package tasktools

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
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

// ofOwnTask refuses the paths that clients may use: an agent addresses only its own tasks.
func ofOwnTask(fn func(context.Context, Call, string) (engine.Result, error)) func(context.Context, Call) (engine.Result, error) {
	return parsed(func(ctx context.Context, c Call, in prompts.TaskArgs) (engine.Result, error) {
		if protocol.Number("t", in.Task) == 0 {
			return engine.Result{}, engine.Errorf(stretto.ErrNotFound, prompts.UnknownTask, text.Clip(in.Task, 100))
		}
		return fn(ctx, c, in.Task)
	})
}

func listTasks(ctx context.Context, c Call) (engine.Result, error) {
	page, err := sqlstore.Read(ctx, c.Store, engine.ListTasks{Ref: c.Ref, Backward: true, Limit: maxListedTasks})
	reports := []prompts.Report{}
	for _, t := range page.Tasks {
		reports = append(reports, reportOf(t))
	}
	return ok(map[string]any{"tasks": reports}), err
}

// reserve reports on tasks. The result, once it has its text, delivers what the model has not had yet.
func (c Call) reserve(ctx context.Context, ids []string) (reports []prompts.Report, result engine.Result, _ error) {
	reserved, err := sqlstore.Apply(ctx, c.Store, engine.ReserveReports{CallRef: c.CallRef, Tasks: ids})
	for _, task := range reserved {
		r := reportOf(task.Task)
		for i, m := range task.Reports {
			if i < len(task.Reports)-1 {
				r.Earlier = append(r.Earlier, m.Parts[0].Text)
			} else {
				r.Result = m.Parts[0].Text
			}
			result.Media = append(result.Media, m.Parts[1:]...)
		}
		reports, result.Delivers = append(reports, r), append(result.Delivers, task.Entries...)
	}
	result.Outcome = stretto.OutcomeOK
	return reports, result, err
}

func getTask(ctx context.Context, c Call, id string) (engine.Result, error) {
	reports, result, err := c.reserve(ctx, []string{id})
	if len(reports) == 0 {
		return result, cmp.Or(err, engine.ErrSuperseded)
	}
	if reports[0].Result == nil && !reports[0].State.Live() {
		var task stretto.Task
		task, err = sqlstore.Read(ctx, c.Store, engine.GetTask{Ref: c.Ref, Path: id})
		reports[0] = c.reportWithResult(task, "task", id)
	}
	result.Text = ok(reports[0]).Text
	return result, err
}

func awaitTasks(ctx context.Context, c Call, in prompts.WaitTasksArgs) (engine.CallView, error) {
	if len(in.Tasks) == 0 || len(in.Tasks) > maxListedTasks {
		return c.View, engine.Errorf(stretto.ErrInvalid, prompts.TooManyWaits, maxListedTasks)
	}
	wait := engine.AwaitTasks{Checked: c.Checked, Tasks: in.Tasks}
	if s := in.TimeoutSeconds; s != nil && *s < maxWaitSeconds {
		wait.Timeout = max(time.Duration(max(*s, 0)*float64(time.Second)), time.Millisecond)
	}
	return sqlstore.Apply(ctx, c.Store, wait)
}

func awaited(ctx context.Context, c Call) (engine.Result, error) {
	var ids []string
	for _, n := range c.View.Awaits {
		ids = append(ids, protocol.TaskID(n))
	}
	reports, result, err := c.reserve(ctx, ids)
	out := map[string]any{"tasks": reports}
	for i, r := range reports {
		if r.State.Live() {
			out["timed_out"] = true
		} else if r.Result == nil {
			reports[i].Note = prompts.AlreadyGiven
		}
	}
	result.Text = ok(out).Text
	return result, err
}

func cancelTask(ctx context.Context, c Call, id string) (engine.Result, error) {
	task, err := sqlstore.Apply(ctx, c.Store, engine.CancelTask{Ref: c.Ref, Path: id, Quiet: true})
	report := reportOf(task)
	if task.State.Live() {
		report.Note = prompts.ToldToStop
	}
	return ok(report), err
}

func taskLog(ctx context.Context, c Call, id string) (engine.Result, error) {
	log, err := sqlstore.Read(ctx, c.Store, engine.LocateLog{Ref: c.Ref, Path: id})
	if err != nil {
		return engine.Result{}, err
	}
	events, err := c.Store.Events(ctx, log.Ref, max(log.Seq, log.Last-logEvents), logEvents)
	var b strings.Builder
	for _, event := range events {
		if log.Has(event) {
			b.WriteString(prompts.LogLine(event))
		}
	}
	tail := strings.ToValidUTF8(b.String()[max(0, b.Len()-logBytes):], "")
	return ok(map[string]string{"task": id, "log": strings.TrimSpace(tail)}), err
}

func readResult(ctx context.Context, c Call, in prompts.ReadResultArgs) (r engine.Result, _ error) {
	by, id := "call", in.Call
	if id == "" {
		by, id = "task", in.Task
	}
	if protocol.Number("c", id) == 0 && protocol.Number("t", id) == 0 {
		return r, engine.Errorf(stretto.ErrInvalid, prompts.WhichResult)
	}
	whole, err := sqlstore.Read(ctx, c.Store, engine.GetWholeResult{Ref: c.Ref, Path: id})
	if err != nil || in.Offset < 0 || in.Offset > len(whole) {
		return r, cmp.Or(err, engine.Errorf(stretto.ErrInvalid, prompts.BadOffset, in.Offset, len(whole)))
	}
	for in.Offset < len(whole) && !utf8.RuneStart(whole[in.Offset]) {
		in.Offset++
	}
	limit := c.Agent.Limits.MaxShownBytes
	if in.Limit > 0 {
		limit = min(limit, max(in.Limit, utf8.UTFMax))
	}
	r.Outcome, r.Text = stretto.OutcomeOK, prompts.Page(whole, in.Offset, limit, by, id)
	return r, nil
}
