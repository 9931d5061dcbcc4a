// Package prompts holds every sentence that Stretto itself says to a model.
package prompts

import (
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// What a model reads in place of a tool's own result.

func result(o stretto.Outcome, format string, a ...any) stretto.Result {
	return stretto.Result{Outcome: o, Text: fmt.Sprintf(format, a...)}
}

// The results that say the same each time.
var (
	TurnStopped        = result(stretto.OutcomeNotRun, "Not run: the turn was stopped first.")
	Withdrawn          = result(stretto.OutcomeNotRun, "Not run: the message was withdrawn.")
	CancelledUnstarted = result(stretto.OutcomeCancelled, "Cancelled before it ran.")
	NothingPosted      = result(stretto.OutcomeTimedOut, "Timed out: no result was posted in time.")
	LostWrite          = Unknown("its worker was lost while it ran, and a write is never run twice")
)

// Reasons that go into other results.
const (
	ApprovalRefused = "approval was refused."
	ApprovalExpired = "nobody decided before the approval expired."
	RemoteLost      = "its worker or workflow was lost"
	RemoteCut       = "\n[Cut short: the result is too large to pass through Temporal.]"
)

// MessageCut is for a call whose message stopped for that reason.
func MessageCut(stop stretto.StopReason) stretto.Result {
	return result(stretto.OutcomeNotRun, "Not run: the message did not end normally (%s).", stop)
}

// BehindTask is for a call that follows an offloaded write.
func BehindTask(tool, task string) stretto.Result {
	return result(stretto.OutcomeNotRun, "Not run: it comes after %s, which is still running as task %s; ask again once that has finished.", tool, task)
}

// Behind is for a call that follows one which may yet take effect.
func Behind(tool string, o stretto.Outcome) stretto.Result {
	return result(stretto.OutcomeNotRun, "Not run: it comes after %s, whose outcome is %s.", tool, o)
}

// Denied is for a call that a hook or an approver has refused.
func Denied(reason string) stretto.Result { return result(stretto.OutcomeDenied, "Denied: %s", reason) }

// CancelledWaiting is for a call that was cancelled in a durable wait.
func CancelledWaiting(what protocol.Waiting) stretto.Result {
	return result(stretto.OutcomeCancelled, "Cancelled while it waited for its %s.", what)
}

func caveat(class order.Class) string {
	if class.Writes() {
		return " It may have taken effect."
	}
	return ""
}

// Cancelled is for a started call that stopped when it was cancelled.
func Cancelled(class order.Class) stretto.Result {
	return result(stretto.OutcomeCancelled, "Cancelled after it had started.%s", caveat(class))
}

// Abandoned is for a started call that was cancelled and did not return.
func Abandoned(class order.Class) stretto.Result {
	if class == order.Write {
		return Unknown("it was cancelled after it had started, and did not return")
	}
	return Cancelled(class)
}

// TimedOut is for a call that outlived its timeout.
func TimedOut(policy protocol.Call) stretto.Result {
	return result(stretto.OutcomeTimedOut, "Timed out after %s.%s", policy.Timeout, caveat(policy.Class))
}

// Unknown is for a write that may or may not have taken effect.
func Unknown(why string) stretto.Result {
	return result(stretto.OutcomeUnknown, "The outcome is unknown: %s. Check whether it took effect before you repeat it.", why)
}

// KeepsLosingWorkers is for a call that will not be started again.
func KeepsLosingWorkers(times int) stretto.Result {
	return result(stretto.OutcomeError, "The worker was lost each of the %d times that this call ran.", times)
}

// Unserved is for a call whose agent or tool no worker has.
func Unserved(o stretto.Outcome, why error) stretto.Result {
	return result(o, "The call could not be completed: %v.", why)
}

// NoSuchTool is why a call cannot run. Nearest may be empty.
func NoSuchTool(name, nearest string) string {
	if nearest == "" {
		return fmt.Sprintf("There is no tool %q.", name)
	}
	return fmt.Sprintf("There is no tool %q. Did you mean %q?", name, nearest)
}

// BadArguments is for arguments that do not fit the tool.
func BadArguments(why error) stretto.Result {
	return result(stretto.OutcomeError, "Bad arguments: %v", why)
}

// NotAnObject is why a call cannot run.
func NotAnObject(arguments string) string {
	return "Bad arguments: they must be one valid JSON object, but were: " + text.Clip(arguments, 200)
}

// ArgumentsTooLarge is for a tool whose arguments pass through Temporal.
func ArgumentsTooLarge(limit int) stretto.Result {
	return result(stretto.OutcomeError, "Bad arguments: this tool takes at most %d bytes.", limit)
}

// HookFailed is for a call whose hook failed before it ran.
func HookFailed(err error) stretto.Result {
	return result(stretto.OutcomeNotRun, "Not run: a hook failed: %v", err)
}

// Withheld is for a call whose hook failed after it ran.
func Withheld(o stretto.Outcome, why string) stretto.Result {
	return result(o, "The call ran, but its result is withheld, because a hook failed: %s", why)
}

// ResultTooLarge stands for a result that is not stored.
func ResultTooLarge(size, limit int, whole string) stretto.Result {
	return result(stretto.OutcomeError, "The tool ran, but its result has %d bytes, more than max_result_bytes (%d), and was dropped. It began: %s",
		size, limit, text.Clip(whole, 500))
}

// BadAttachment follows a result whose attachment no model could be sent.
func BadAttachment(why error) string { return fmt.Sprintf("\n[An attachment was left out: %v.]", why) }

// TooManyAttachments follows a result that had more than are kept.
func TooManyAttachments(n, kept int) string {
	return fmt.Sprintf("\n[Of %d attachments, only the first %d were kept.]", n, kept)
}

// Page is up to limit bytes of a result, with how to read the rest by "call" or "task" and id.
func Page(whole string, offset, limit int, by, id string) string {
	page := text.Head(whole[offset:], limit)
	end := offset + len(page)
	if end == len(whole) {
		return page
	}
	return fmt.Sprintf("%s\n\n[Bytes %d to %d of %d. For more, call read_result with {%q:%q,\"offset\":%d}.]", page, offset, end, len(whole), by, id, end)
}

// BlankWrittenBack follows the mark of a credential that a write would destroy.
const BlankWrittenBack = " stands for a credential that is hidden from you, and writing it back would destroy the credential. " +
	"Make the change in a way that does not touch that text, such as an edit of the other lines. If you only mean to mention it, use other words"
