package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// The limits of an import, which is one transaction.
const (
	MaxImportBytes = 64 << 20
	maxImportParts = 100_000
	maxCopiedTask  = 1_000_000
)

var partsOf = map[stretto.Role][]stretto.PartType{
	stretto.RoleUser:      {stretto.PartText, stretto.PartMedia},
	stretto.RoleAssistant: {stretto.PartText, stretto.PartReasoning, stretto.PartCall, stretto.PartOpaque},
	stretto.RoleTool:      {stretto.PartResult, stretto.PartMedia},
	stretto.RoleTask:      {stretto.PartResult, stretto.PartMedia},
	stretto.RoleNotice:    {stretto.PartText},
}

var outcomes = []stretto.Outcome{
	"", stretto.OutcomeOK, stretto.OutcomeError, stretto.OutcomeDenied, stretto.OutcomeNotRun,
	stretto.OutcomeCancelled, stretto.OutcomeTimedOut, stretto.OutcomeUnknown, stretto.OutcomeRunning,
}

// checkTranscript refuses one that Stretto could not have recorded, naming the message from 1.
func checkTranscript(messages []stretto.Message, maxMessageBytes int) error {
	var (
		due         []string // the calls of the message before
		size, parts int
	)
	for i, m := range messages {
		size, parts = size+Size(m.Parts), parts+max(len(m.Parts), 1)
		switch {
		case size > MaxImportBytes || parts > maxImportParts:
			return Errorf(stretto.ErrTooLarge, "an import has at most %d bytes and %d parts, which message %d passes", MaxImportBytes, maxImportParts, i+1)
		case m.Role == stretto.RoleUser && Size(m.Parts) > maxMessageBytes:
			return Errorf(stretto.ErrTooLarge, "message %d has %d bytes; max_message_bytes is %d", i+1, Size(m.Parts), maxMessageBytes)
		}
		err := checkMessage(m)
		if err == nil && i == 0 && m.Role != stretto.RoleUser {
			err = errors.New("a transcript begins with a user's message")
		}
		if err == nil && m.Role == stretto.RoleTool {
			err = answer(due, m.Parts)
		}
		if err == nil {
			due, err = ask(m.Parts)
		}
		if err != nil {
			return Errorf(stretto.ErrInvalid, "message %d: %v", i+1, err)
		}
		if len(due) > 0 && (i+1 == len(messages) || messages[i+1].Role != stretto.RoleTool) {
			return Errorf(stretto.ErrInvalid, "message %d: call %q has no result; the next message must have the role tool", i+1, text.Clip(due[0], maxID))
		}
	}
	return nil
}

func checkMessage(m stretto.Message) error {
	allowed := partsOf[m.Role]
	switch {
	case allowed == nil:
		return fmt.Errorf("role %q is not user, assistant, tool, task or notice", text.Clip(string(m.Role), maxID))
	case len(m.Parts) == 0 && m.Role != stretto.RoleAssistant:
		return errors.New("it has no parts")
	case m.Role == stretto.RoleTask && m.Parts[0].Type != stretto.PartResult:
		return errors.New("a task's message begins with its result")
	case m.Role == stretto.RoleUser:
		_, err := Accept{Ref: protocol.Ref{Conversation: "any"}, ID: m.ID, Sender: m.Sender, Parts: m.Parts}.check()
		return err
	}
	for _, p := range m.Parts {
		switch {
		case !slices.Contains(allowed, p.Type):
			return fmt.Errorf("with the role %s, parts are of the types %v, not %q", m.Role, allowed, text.Clip(string(p.Type), maxID))
		case !slices.Contains(outcomes, p.Outcome):
			return fmt.Errorf("outcome %q is not one of %v", text.Clip(string(p.Outcome), maxID), outcomes[1:])
		case len(p.Arguments) > 0 && (!json.Valid(p.Arguments) || !bytes.HasPrefix(bytes.TrimSpace(p.Arguments), []byte("{"))):
			return fmt.Errorf("the arguments of call %q are not a JSON object", text.Clip(p.Call, maxID))
		case p.Vendor != nil && len(p.Vendor.Data) > 0 && !json.Valid(p.Vendor.Data):
			return errors.New("a part's vendor data is not JSON")
		case protocol.Number("t", p.Task) > maxCopiedTask:
			return fmt.Errorf("task %s has too high a number", p.Task)
		case p.Type == stretto.PartMedia:
			if err := CheckMedia(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// ask returns a message's calls.
func ask(parts []stretto.Part) (calls []string, _ error) {
	seen := map[string]bool{}
	for _, p := range parts {
		switch {
		case p.Type != stretto.PartCall:
		case p.Call == "" || p.Tool == "":
			return nil, errors.New(`a call needs "call", its id, and "tool"`)
		case seen[p.Call]:
			return nil, fmt.Errorf("two calls have the id %q", text.Clip(p.Call, maxID))
		default:
			calls, seen[p.Call] = append(calls, p.Call), true
		}
	}
	return calls, nil
}

// answer checks that a message's parts are the results of those calls, each followed by its media.
func answer(due []string, parts []stretto.Part) error {
	last := ""
	for _, p := range parts {
		switch id := text.Clip(p.Call, maxID); {
		case p.Type == stretto.PartMedia && (p.Call != last || last == ""):
			return fmt.Errorf("media for call %q must follow that call's result", id)
		case p.Type == stretto.PartMedia:
		case len(due) == 0:
			return fmt.Errorf("the result for %q answers no call of the message before", id)
		case due[0] != p.Call:
			return fmt.Errorf("it has a result for %q where that for %q is due; results come in the order asked", id, text.Clip(due[0], maxID))
		default:
			last, due = due[0], due[1:]
		}
	}
	if len(due) > 0 {
		return fmt.Errorf("it has no result for call %q", text.Clip(due[0], maxID))
	}
	return nil
}
