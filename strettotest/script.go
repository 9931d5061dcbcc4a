package strettotest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

// The wire formats, named as in the agents file.
const (
	Anthropic       = "anthropic"
	OpenAIChat      = "openai-chat"
	OpenAIResponses = "openai-responses"
	Gemini          = "gemini"
)

// Script decides the reply to a request. It is called concurrently.
type Script func(Request) Reply

// Sequence answers a transcript that holds n assistant messages with the nth
// reply. It keeps no state, so a retried request gets the same reply. A request
// beyond the last reply fails with a 400.
func Sequence(replies ...Reply) Script {
	return func(r Request) Reply {
		n := countRole(r.Messages, stretto.RoleAssistant)
		if n >= len(replies) {
			return Reply{Fail(http.StatusBadRequest, fmt.Sprintf("strettotest: asked for reply %d of a sequence of %d", n+1, len(replies)))}
		}
		return replies[n]
	}
}

// Request is what the model was asked, in the same shape for every format.
type Request struct {
	API          string // empty in process
	Model        string
	Instructions string
	// Messages have the roles user, assistant and tool. A part's Call is the id
	// on the wire. Neighbouring results form one tool message, and whatever else
	// shares their message on the wire follows as a user message.
	Messages []stretto.Message
	Tools    []string // their names
	NoCalls  bool
	Header   http.Header // nil in process
	Body     []byte      // nil in process
}

// Step counts the assistant messages since the last user message.
func (r Request) Step() int {
	return countRole(r.Messages[r.last(stretto.RoleUser)+1:], stretto.RoleAssistant)
}

// LastUserText returns the text of the last user message.
func (r Request) LastUserText() string {
	if i := r.last(stretto.RoleUser); i >= 0 {
		return r.Messages[i].Text()
	}
	return ""
}

// Results returns the results that follow the last assistant message.
func (r Request) Results() []stretto.Part {
	return partsOf(r.Messages[r.last(stretto.RoleAssistant)+1:], stretto.PartResult)
}

// Text returns the text and results of all messages, a line for each part.
func (r Request) Text() string {
	var lines []string
	for _, p := range partsOf(r.Messages, stretto.PartText, stretto.PartResult) {
		lines = append(lines, p.Text)
	}
	return strings.Join(lines, "\n")
}

func (r Request) last(role stretto.Role) int {
	for i, m := range slices.Backward(r.Messages) {
		if m.Role == role {
			return i
		}
	}
	return -1
}

// size is the number of bytes from which input tokens are estimated.
func (r Request) size() int {
	if r.Body != nil {
		return len(r.Body)
	}
	n := len(r.Instructions)
	for _, p := range partsOf(r.Messages) {
		n += len(p.Text) + len(p.Arguments) + len(p.Data)
	}
	return n
}

// partsOf lists the parts of the given types, or else all.
func partsOf(messages []stretto.Message, types ...stretto.PartType) (parts []stretto.Part) {
	for _, m := range messages {
		for _, p := range m.Parts {
			if types == nil || slices.Contains(types, p.Type) {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

func countRole(messages []stretto.Message, role stretto.Role) int {
	n := 0
	for _, m := range messages {
		if m.Role == role {
			n++
		}
	}
	return n
}
