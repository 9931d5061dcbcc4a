package prompts

import (
	"encoding/json"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// So much of each part of an edit is shown.
const editBytes = 4 << 10

// Edited goes before the result of a call whose arguments an approver changed.
// It is empty if nothing was.
func Edited(set map[string]json.RawMessage, removed []string, reason string) string {
	if len(set)+len(removed) == 0 {
		return ""
	}
	notice := "[The approver changed this call's arguments, so it is not the call that you made."
	if len(set) > 0 {
		values, _ := schema.Marshal(set) // they came from JSON
		notice += " They set: " + text.Clip(string(values), editBytes) + "."
	}
	if len(removed) > 0 {
		notice += " They removed: " + text.Clip(strings.Join(removed, ", "), editBytes) + "."
	}
	if reason != "" {
		notice += " Their reason: " + text.Clip(reason, editBytes)
	}
	return notice + "]\n"
}

// AwaitsApproval is the result of a call whose wait for approval has moved to the background.
func AwaitsApproval(task, tool string) stretto.Result {
	return JSON(stretto.OutcomeRunning, Report{Task: task, State: stretto.TaskRunning, Tool: tool,
		Note: "This call has not run: it is waiting for a person's approval, which may take long and may be refused. " +
			"Its result, or the refusal, will be delivered to you. Do not poll or wait for it, do not call it again, " +
			"and do not claim that it has succeeded. Say that it awaits approval, and go on with other work or end your turn."})
}
