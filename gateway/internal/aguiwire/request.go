// Package aguiwire speaks AG-UI 1.0, over server-sent events.
package aguiwire

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
	"github.com/stretto/stretto/internal/text"
)

// Body is a RunAgentInput. Its messages are given to [Body.Add], one by one.
type Body struct {
	ThreadID string                `json:"threadId"`
	RunID    string                `json:"runId"`
	Tools    chat.Tools            `json:"tools"`
	Props    json.RawMessage       `json:"forwardedProps"`
	Resume   chat.List[resumption] `json:"resume"`

	request chat.Request
	last    posted // of those that the user or the agent wrote
	held    []held
}

type resumption struct {
	InterruptID string          `json:"interruptId"`
	Status      string          `json:"status"`
	Payload     json.RawMessage `json:"payload"`
}

type posted struct {
	ID         string          `json:"id"`
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"`
	ToolCallID string          `json:"toolCallId"`
	Error      string          `json:"error"`
}

// Add takes the next message of the history.
func (b *Body) Add(data []byte) error {
	var m posted
	if err := json.Unmarshal(data, &m); err != nil {
		return err
	}
	switch m.Role {
	case "user", "assistant", "reasoning":
		b.last, b.held = m, append(b.held, held{strings.Clone(text.Head(m.ID, 512)), m.Role == "reasoning"})
	case "tool":
		b.last = posted{}
		// An old result that cannot be read must not spoil the request, and a new one is asked for again.
		if parts, err := partsOf(m.Content); err == nil {
			b.request.Answer(chat.Answer{Call: m.ToolCallID, Result: resultOf(parts, m.Error)})
		}
	}
	return nil
}

func resultOf(parts []stretto.Part, failure string) stretto.Result {
	if failure != "" {
		return stretto.Result{Text: failure, Outcome: stretto.OutcomeError}
	}
	result := stretto.Result{Text: stretto.Message{Parts: parts}.Text()}
	for _, p := range parts {
		if p.Type == stretto.PartMedia {
			result.Media = append(result.Media, p)
		}
	}
	return result
}

// Request returns what the body asks for.
func (b *Body) Request() (*chat.Request, error) {
	r := &b.request
	r.Conversation, r.Tools, r.Key = b.ThreadID, b.Tools, b.RunID
	if len(b.Props) > 0 && b.Props[0] == '{' { // the protocol allows any value
		if err := json.Unmarshal(b.Props, &r.Options); err != nil {
			return r, chat.Invalid("forwardedProps: agent is a string, scope an object of strings, and discard_writes true or false")
		}
	}
	if b.ThreadID == "" || b.RunID == "" {
		return r, chat.Invalid(`give "threadId", which names the conversation, and "runId"`)
	}
	for _, entry := range b.Resume {
		answer, err := entry.answer()
		if err != nil {
			return r, err
		}
		r.Answer(answer)
	}
	if b.last.Role != "user" {
		return r, nil
	}
	if b.last.ID == "" {
		return r, chat.Invalid("the user's message has no id")
	}
	parts, err := partsOf(b.last.Content)
	r.Message, r.Revisits, r.Again = &stretto.Message{ID: b.last.ID, Parts: parts}, true, len(b.Resume) == 0
	return r, err
}

// decision is an interrupt's answer, as decisionSchema describes it.
type decision struct {
	Approved   *bool           `json:"approved"`
	Reason     string          `json:"reason"`
	EditedArgs json.RawMessage `json:"editedArgs"`
	Remember   bool            `json:"remember"`
}

var decisionSchema = json.RawMessage(`{"type":"object","required":["approved"],"properties":{` +
	`"approved":{"type":"boolean"},"reason":{"type":"string"},"editedArgs":{"type":"object"},"remember":{"type":"boolean"}}}`)

func (r resumption) answer() (chat.Answer, error) {
	var d decision
	switch {
	case r.Status == "cancelled":
		d.Approved = new(false)
	case r.Status != "resolved":
		return chat.Answer{}, chat.Invalid("a resume's status is resolved or cancelled, not %q", text.Clip(r.Status, 40))
	case string(r.Payload) == "true" || string(r.Payload) == "false":
		d.Approved = new(string(r.Payload) == "true")
	case json.Unmarshal(r.Payload, &d) != nil || d.Approved == nil:
		return chat.Answer{}, chat.Invalid(`the payload for interrupt %q must be {"approved": true} or {"approved": false}`, text.Clip(r.InterruptID, 40))
	}
	a := chat.Answer{Call: r.InterruptID, Approved: d.Approved, Result: stretto.Result{Text: d.Reason}}
	if a.Remember = *d.Approved && d.Remember; *d.Approved && string(d.EditedArgs) != "null" {
		a.Arguments = d.EditedArgs
	}
	return a, nil
}

func partsOf(content json.RawMessage) (parts []stretto.Part, err error) {
	if len(content) == 0 || content[0] != '[' {
		var s string
		if len(content) > 0 && json.Unmarshal(content, &s) != nil {
			return nil, chat.Invalid("a message's content is a string or a list of parts")
		}
		return []stretto.Part{{Type: stretto.PartText, Text: s}}, nil
	}
	var list chat.List[contentPart]
	if json.Unmarshal(content, &list) != nil {
		return nil, chat.Invalid("a message's content has a malformed part")
	}
	for _, p := range list {
		part := stretto.Part{Type: stretto.PartText, Text: *cmp.Or(p.Text, new(string))}
		var about fileMetadata
		_ = json.Unmarshal(p.Metadata, &about) // it may be any value
		switch {
		case p.Type == "text":
		case p.Source == nil:
			err = chat.Invalid("a part of type %q has no source", text.Clip(p.Type, 40))
		case p.Source.Type == "data":
			part, err = chat.Decode(p.Source.Value, p.Source.MimeType, about.Filename)
		default:
			part, err = chat.Attachment(p.Source.Value, p.Source.MimeType, about.Filename)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// Writer returns the writer of the response.
func (b *Body) Writer(out *chat.Stream) chat.Writer {
	return &writer{out: out, thread: b.ThreadID, run: b.RunID, held: b.held}
}
