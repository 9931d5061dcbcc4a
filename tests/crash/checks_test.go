//go:build unix

package crash

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

// check holds the transcripts, the receipts and the ledger against each other.
func (f *findings) check(acked []receipt, entries []entry) {
	byCall := map[[2]string][]entry{}
	for _, e := range entries {
		if at := [2]string{e.Conversation, e.Call}; !f.deleted[lifeOf(e.Marker)] {
			byCall[at] = append(byCall[at], e)
		}
		if !e.Ended {
			f.executions = append(f.executions, e)
		}
	}
	f.checkWrites("marker", func(e entry) string { return e.Marker })
	f.checkWrites("key", func(e entry) string { return e.Key })
	f.checkReceipts(acked)
	for _, id := range slices.Sorted(maps.Keys(f.records)) {
		r := f.records[id]
		if err := r.Check(); err != nil {
			f.breach(id, "%v", err)
		}
		f.checkLife(r)
		f.checkTurns(r)
		f.checkDeliveries(r)
		for _, k := range r.calls() {
			f.checkCall(r, k, byCall[[2]string{id, k.Call}])
			delete(byCall, [2]string{id, k.Call})
		}
	}
	for at := range byCall {
		f.breach(at[0], "call %s ran, but is not in the transcript", at[1])
	}
}

func (f *findings) checkWrites(by string, name func(entry) string) {
	runs := map[string][]entry{}
	for _, e := range f.executions {
		if isWrite(e.Tool) {
			runs[name(e)] = append(runs[name(e)], e)
		}
	}
	for name, all := range runs {
		if len(all) > 1 {
			f.breach(all[0].Conversation, "a write ran %d times under %s %s", len(all), by, name)
		}
	}
}

func (f *findings) checkReceipts(acked []receipt) {
	f.acked = len(acked)
	for _, a := range acked {
		if f.deleted[lifeOf(a.job)] {
			continue
		}
		r := f.records[a.conversation]
		if r == nil {
			f.breach(a.conversation, "it was acknowledged, and is not in the store")
			continue
		}
		accepted := r.count(func(e stretto.Event) bool { return e.Type == stretto.EventMessageAccepted && e.Message == a.id })
		finished := r.count(func(e stretto.Event) bool { return e.Type == stretto.EventTurnFinished && e.Turn == a.turn })
		turns := r.turnsWith(job(a.job))
		withdrawn := len(turns) == 0 && r.withdrawn(a.turn) // checkTurns asks who cancelled it
		if accepted != 1 || finished != 1 || !slices.Equal(turns, []int{a.turn}) && !withdrawn {
			f.breach(r.id, "message %s was given turn %d, which finished %d times; it was accepted %d times and is in the transcript at turns %v",
				a.job, a.turn, finished, accepted, turns)
		}
	}
}

var addressPattern = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (f *findings) checkTurns(r *record) {
	for _, e := range r.Events {
		switch {
		case e.Type == stretto.EventTurnStarted && e.Cause == stretto.CauseTask:
			f.turns["wake-ups"]++
		case e.Type == stretto.EventTurnStarted && strings.Contains(r.id, "/"):
			f.turns["subagents' messages"]++
		case e.Type == stretto.EventTurnStarted:
			f.turns["users' messages"]++
		case e.Type == stretto.EventTurnFinished && e.Status != stretto.StatusCompleted:
			f.incomplete[string(e.Status)+": "+addressPattern.ReplaceAllString(e.Error, "…")]++
			if e.Status == stretto.StatusCancelled && !f.abandoned(r.id) && !f.stopping(r, e.Time) {
				f.breach(r.id, "turn %d was cancelled, which nobody asked for", e.Turn)
			}
		}
	}
}

// abandoned reports whether a subagent above this one failed, which cancels its tasks.
func (f *findings) abandoned(id string) bool {
	for above, r := range f.records {
		if strings.Contains(above, "/") && strings.HasPrefix(id, above+"/") && r.failed() {
			return true
		}
	}
	return false
}

// call is a call in a transcript, with its real outcome.
type call struct {
	stretto.Part
	outcome stretto.Outcome
	result  string
}

func (r *record) calls() (calls []call) {
	index := map[string]int{}
	for _, m := range r.Messages {
		for _, p := range m.Parts {
			if p.Type == stretto.PartCall {
				index[p.Call], calls = len(calls), append(calls, call{Part: p})
			} else if i, asked := index[p.Call]; asked && m.Role == stretto.RoleTool {
				calls[i].outcome, calls[i].result = p.Outcome, p.Text
			}
		}
	}
	for _, task := range r.tasks {
		if i, asked := index[task.Call]; asked && task.Tool != "" {
			calls[i].outcome, calls[i].result = task.Outcome, task.Result+task.Error
		}
	}
	return calls
}

func markerOf(arguments json.RawMessage) string {
	var in work
	_ = json.Unmarshal(arguments, &in) // Stretto's own tools have none
	return in.Marker
}

// checkCall holds a call's outcome against what its tool did.
func (f *findings) checkCall(r *record, k call, entries []entry) {
	f.calls[k.Tool]++
	marker := markerOf(k.Arguments)
	if marker == "" {
		return
	}
	f.outcomes[string(k.outcome)]++
	began, ended := 0, 0
	for _, e := range entries {
		if e.Marker != marker || e.Tool != k.Tool || e.Key != entries[0].Key {
			f.breach(r.id, "call %s is %s(%s), but ran as %+v", k.Call, k.Tool, marker, e)
		}
		if e.Ended {
			ended++
		} else {
			began++
		}
	}
	f.repeats += max(0, began-1)
	honest := false
	switch k.outcome {
	case stretto.OutcomeOK:
		honest = ended > 0
	case stretto.OutcomeNotRun, stretto.OutcomeDenied:
		honest = began == 0
	case stretto.OutcomeUnknown:
		// An idempotent call is given up on if it is stopped and does not return, or if a reset loses its activity.
		honest = isWrite(k.Tool) || strings.HasSuffix(k.Tool, "put") && f.stoppedCall(r, k) ||
			k.Tool == "team_put" && strings.Contains(k.result, "worker or workflow was lost")
	case stretto.OutcomeCancelled:
		honest = r.failed() || f.abandoned(r.id) || f.stoppedCall(r, k)
	case stretto.OutcomeError: // these tools have no errors of their own
		honest = !isWrite(k.Tool) && strings.Contains(k.result, "The worker was lost each of")
	}
	if !honest {
		f.breach(r.id, "call %s of %s is %q (%s), having begun %d times and ended %d", k.Call, k.Tool, k.outcome, k.result, began, ended)
	}
	if n := r.mentions(resultOf(marker)); n > 1 || (n == 1) != (k.outcome == stretto.OutcomeOK) && !f.cutShort(r) {
		f.breach(r.id, "call %s is %s, and its result was delivered %d times", k.Call, k.outcome, n)
	}
}

// cutShort reports whether results may still wait for a next message, as they do once a subagent has failed or been stopped.
func (f *findings) cutShort(r *record) bool {
	return strings.Contains(r.id, "/") && (r.failed() || f.stoppedSubagent(r)) || f.abandoned(r.id)
}

var answerPattern = regexp.MustCompile(`\[answer [^\]]+\]`)

// checkDeliveries: each task reports once for each time that it was set going in
// the background, and each message to a subagent reaches it once and is answered once.
func (f *findings) checkDeliveries(r *record) {
	due, got := tally{}, r.reports()
	unannounced := 0 // background starts that were stopped before the model was told their task
	for _, k := range r.calls() {
		if k.outcome == stretto.OutcomeCancelled && strings.Contains(string(k.Arguments), `"background":true`) {
			unannounced++
		}
		var task struct{ Task, State string }
		if k.Tool != "run_agent" && k.Tool != "continue_agent" || json.Unmarshal([]byte(k.result), &task) != nil {
			continue
		}
		if task.State == string(stretto.TaskAccepted) {
			due[task.Task]++
		}
		text := jobPattern.FindString(string(k.Arguments))
		subagent := f.records[r.id+"/"+task.Task]
		if n := len(subagent.turnsWith(text)); n > 1 || n == 0 && !f.cutShort(r) && !f.stoppedSubagent(subagent) {
			f.breach(r.id, "task %s was given %s %d times", task.Task, text, n)
		}
	}
	for _, task := range r.tasks {
		if task.State.Live() {
			f.breach(r.id, "task %s is still %s", task.ID, task.State)
		}
		if task.Tool != "" {
			due[task.ID] = 1
			f.offloads++
		}
		if extra := got[task.ID] - due[task.ID]; task.Agent != "" && extra > 0 && extra <= unannounced {
			due[task.ID], unannounced = got[task.ID], unannounced-extra
		}
		if got[task.ID] > due[task.ID] || got[task.ID] < due[task.ID] && !f.cutShort(r) {
			f.breach(r.id, "task %s owed %d reports, and %d were delivered", task.ID, due[task.ID], got[task.ID])
		}
	}
	for _, result := range r.results() {
		for _, answer := range answerPattern.FindAllString(result.Text, -1) {
			if n := r.mentions(answer); n != 1 {
				f.breach(r.id, "a subagent's %s was delivered %d times", answer, n)
			}
		}
	}
}

// reports counts those that the model was given of each task, as messages or through wait_tasks.
func (r *record) reports() tally {
	got := tally{}
	for _, p := range r.results() {
		var waited struct {
			Tasks []struct {
				Task    string
				Result  *string
				Earlier []string `json:"earlier_results"`
			}
		}
		if p.Task != "" {
			got[p.Task]++
		} else if p.Tool == "wait_tasks" && json.Unmarshal([]byte(p.Text), &waited) == nil {
			for _, task := range waited.Tasks {
				if task.Result != nil {
					got[task.Task] += 1 + len(task.Earlier)
				}
			}
		}
	}
	return got
}

// results are those of calls and of tasks, in the transcript's order.
func (r *record) results() (results []stretto.Part) {
	for _, m := range r.Messages {
		for _, p := range m.Parts {
			if p.Type == stretto.PartResult {
				results = append(results, p)
			}
		}
	}
	return results
}

func (r *record) mentions(text string) (n int) {
	for _, p := range r.results() {
		n += strings.Count(p.Text, text)
	}
	return n
}

// turnsWith returns the turn of each user's message that has this text.
func (r *record) turnsWith(text string) (turns []int) {
	for _, m := range r.Messages {
		if m.Role == stretto.RoleUser && m.Text() == text {
			turns = append(turns, m.Turn)
		}
	}
	return turns
}

func (r *record) count(match func(stretto.Event) bool) (n int) {
	for _, e := range r.Events {
		if match(e) {
			n++
		}
	}
	return n
}

func (r *record) failed() bool {
	return r.count(func(e stretto.Event) bool { return e.Status == stretto.StatusFailed }) > 0
}
