package stretto

import (
	"encoding/json"
	"strings"
	"time"
)

// Role says who a [Message] is from.
type Role string

// The roles of a transcript. A [Model] is only sent the first three: task
// reports and notices reach it as user messages that say what they are.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"   // the results of the calls in the message before, in the order asked
	RoleTask      Role = "task"   // the result of a background tool or a subagent
	RoleNotice    Role = "notice" // Stretto's own words, such as why an answer was sent back
)

// Message is one entry of a conversation's transcript.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
	Turn  int    `json:"turn,omitempty"`
	Step  int    `json:"step,omitempty"`

	// ID and Sender are as a user's message was sent.
	ID     string `json:"id,omitempty"`
	Sender string `json:"sender,omitempty"`
	// Time is when a user's message was accepted, or another was recorded.
	Time time.Time `json:"time,omitzero"`
}

// Text joins the message's text parts.
func (m Message) Text() string {
	var b strings.Builder
	for _, p := range m.Parts {
		if p.Type == PartText {
			b.WriteString(p.Text)
		}
	}
	return b.String()
}

// PartType says which fields of a [Part] are set.
type PartType string

// The types of part.
const (
	PartText      PartType = "text"      // Text
	PartReasoning PartType = "reasoning" // Text, which may be empty when only Vendor is given
	PartMedia     PartType = "media"     // MediaType, Data, Name; in a tool message also Call, after that call's result
	PartCall      PartType = "call"      // Call, Tool, Arguments; Text holds arguments that were not a JSON object
	PartResult    PartType = "result"    // Call, Tool, Outcome, Text; in a task message also Task and State
	PartOpaque    PartType = "opaque"    // Vendor only: a block that means something to its vendor alone
)

// Part is one piece of a [Message].
type Part struct {
	Type PartType `json:"type"`
	Text string   `json:"text,omitempty"`

	MediaType string `json:"media_type,omitempty"`
	Data      []byte `json:"data,omitempty"`
	Name      string `json:"name,omitempty"`

	// Call is Stretto's id for a call (c1, c2, …), unique in its conversation.
	Call      string          `json:"call,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Outcome   Outcome         `json:"outcome,omitempty"`
	Task      string          `json:"task,omitempty"`
	State     TaskState       `json:"state,omitempty"`

	Vendor *VendorData `json:"vendor,omitempty"`
}

// VendorData is what a model adapter needs to send a part back as its vendor
// wrote it. Other adapters ignore it, so a conversation can change model.
type VendorData struct {
	API   string          `json:"api"`
	Model string          `json:"model,omitempty"`
	ID    string          `json:"id,omitempty"`   // the vendor's id; it may be absent or repeat
	Data  json.RawMessage `json:"data,omitempty"` // signatures and the like
}

// Media returns an image or PDF part.
func Media(mediaType string, data []byte) Part {
	return Part{Type: PartMedia, MediaType: mediaType, Data: data}
}

// Outcome says how a call ended. Every call in a transcript has exactly one.
type Outcome string

// The outcomes of a call.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeError     Outcome = "error"
	OutcomeDenied    Outcome = "denied"
	OutcomeNotRun    Outcome = "not_run"
	OutcomeCancelled Outcome = "cancelled"
	OutcomeTimedOut  Outcome = "timed_out"
	OutcomeUnknown   Outcome = "unknown" // a write started, and nobody can say whether it took effect
	OutcomeRunning   Outcome = "running" // offloaded: the result comes later, under a task id
)

// Failed reports whether a model should read the result as an error.
func (o Outcome) Failed() bool { return o != OutcomeOK && o != OutcomeRunning }
