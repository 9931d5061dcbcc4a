package db

import (
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// What a model reads in place of a tool's own result.

func outcome(o stretto.Outcome, format string, a ...any) Result {
	return Result{Result: stretto.Result{Outcome: o, Text: fmt.Sprintf(format, a...)}}
}

func caveat(class order.Class) string {
	if class.Writes() {
		return " It may have taken effect."
	}
	return ""
}

// Cancelled is the result of a started call that stopped when it was cancelled.
func Cancelled(class order.Class) Result {
	return outcome(stretto.OutcomeCancelled, "Cancelled after it had started.%s", caveat(class))
}

// Abandoned is the result of a started call that was cancelled and did not return.
func Abandoned(class order.Class) Result {
	if class == order.Write {
		return Lost("it was cancelled after it had started, and did not return")
	}
	return Cancelled(class)
}

// TimedOut is the result of a call that outlived its timeout.
func TimedOut(policy protocol.Call) Result {
	return outcome(stretto.OutcomeTimedOut, "Timed out after %s.%s", policy.Timeout, caveat(policy.Class))
}

// Lost is the result of a write that may or may not have taken effect.
func Lost(why string) Result {
	return outcome(stretto.OutcomeUnknown, "The outcome is unknown: %s. Check whether it took effect before you repeat it.", why)
}

func placeholder(k *call) stretto.Result {
	note := "This call is still running in the background. Its result will be delivered to you when it finishes. " +
		"Do not poll for it, do not call it again, and do not claim that it has succeeded. " +
		"Go on with other work, end your turn, or use wait_tasks if you cannot continue without it."
	data, _ := schema.Marshal(struct { // strings always encode
		Task  string `json:"task"`
		State string `json:"state"`
		Tool  string `json:"tool"`
		Note  string `json:"note"`
	}{protocol.TaskID(k.Task), string(stretto.TaskRunning), k.Tool, note})
	return stretto.Result{Outcome: stretto.OutcomeRunning, Text: string(data)}
}

// Clip cuts a result to limit bytes, and says how to read the rest.
func Clip(whole string, limit int, by, id string) string { return ClipAt(whole, 0, limit, by, id) }

// ClipAt is Clip for a later page.
func ClipAt(whole string, offset, limit int, by, id string) string {
	page := text.Head(whole[offset:], limit)
	end := offset + len(page)
	if end == len(whole) {
		return page
	}
	return fmt.Sprintf("%s\n\n[Bytes %d to %d of %d. For more, call read_result with {%q:%q,\"offset\":%d}.]", page, offset, end, len(whole), by, id, end)
}
