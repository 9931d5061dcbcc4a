// Package uimessage speaks the AI SDK's UI message stream, version 1.
package uimessage

import (
	"encoding/json"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
	"github.com/stretto/stretto/internal/text"
)

// The header by which a response says that it is such a stream.
const (
	Header  = "X-Vercel-Ai-Ui-Message-Stream"
	Version = "v1"
)

// Body is what DefaultChatTransport posts. Its messages are given to [Body.Add], one by one.
type Body struct {
	ID        string     `json:"id"`
	Trigger   string     `json:"trigger"`
	MessageID string     `json:"messageId"`
	Tools     chat.Tools `json:"tools"`
	chat.Options

	request chat.Request
	last    posted
	steps   map[int]int // how many the client has of each reply
}

type posted struct {
	ID    string                `json:"id"`
	Role  string                `json:"role"`
	Parts chat.List[postedPart] `json:"parts"`
}

type postedPart struct {
	Type, Text, State        string
	URL, MediaType, Filename string
	ToolCallID, ErrorText    string
	Output                   json.RawMessage
	ProviderExecuted         bool
	Approval                 *approval
}

// Add takes the next message of the history.
func (b *Body) Add(data []byte) error {
	b.last = posted{}
	if err := json.Unmarshal(data, &b.last); err != nil {
		return err
	}
	turn := chat.TurnOf(b.last.ID)
	if b.last.Role != "assistant" || turn == 0 {
		return nil
	}
	if b.steps == nil {
		b.steps = map[int]int{}
	}
	b.steps[turn] = 0
	for _, p := range b.last.Parts {
		call, _, _ := strings.Cut(p.ToolCallID, borrowed)
		switch {
		case p.Type == "step-start":
			b.steps[turn]++
		case p.State == "approval-responded" && p.Approval != nil && p.Approval.Approved != nil:
			b.request.Answer(chat.Answer{Call: call, Approved: p.Approval.Approved, Result: stretto.Result{Text: p.Approval.Reason}})
		case p.ProviderExecuted:
		case p.State == "output-available":
			b.request.Answer(chat.Answer{Call: call, Result: stretto.Result{Text: chat.Text(p.Output)}})
		case p.State == "output-error":
			b.request.Answer(chat.Answer{Call: call, Result: stretto.Result{Text: p.ErrorText, Outcome: stretto.OutcomeError}})
		}
	}
	return nil
}

// Request returns what the body asks for.
func (b *Body) Request() (*chat.Request, error) {
	r := &b.request
	r.Conversation, r.Options, r.Tools = b.ID, b.Options, b.Tools
	r.Again = b.Trigger == "regenerate-message"
	named := chat.TurnOf(b.MessageID)
	_, held := b.steps[named]
	switch {
	case b.ID == "":
		return r, chat.Invalid(`"id" is missing; it names the conversation`)
	case !r.Again && b.Trigger != "" && b.Trigger != "submit-message":
		return r, chat.Invalid("the trigger %q is not submit-message or regenerate-message", text.Clip(b.Trigger, 40))
	case !r.Again && held:
		r.Reply = named
	case !r.Again && b.last.Role == "assistant" && chat.TurnOf(b.last.ID) != 0:
		r.Reply = chat.TurnOf(b.last.ID)
	case b.last.Role != "user":
		return r, chat.Invalid(`"messages" must end with the user's message, or with a reply from this conversation`)
	case b.last.ID == "":
		return r, chat.Invalid("the user's message has no id")
	default:
		if r.Revisits = r.Again || b.MessageID != ""; r.Again {
			r.Reply = named
		}
		return r, b.message()
	}
	return r, nil
}

func (b *Body) message() error {
	m := &stretto.Message{ID: b.last.ID}
	for _, p := range b.last.Parts {
		switch p.Type {
		case "text":
			m.Parts = append(m.Parts, stretto.Part{Type: stretto.PartText, Text: p.Text})
		case "file":
			media, err := chat.Attachment(p.URL, p.MediaType, p.Filename)
			if err != nil {
				return err
			}
			m.Parts = append(m.Parts, media)
		default:
			if !strings.HasPrefix(p.Type, "data-") { // those are the page's own, and the SDK shows no model them either
				return chat.Invalid("a user's message has parts of type text or file, not %q", text.Clip(p.Type, 40))
			}
		}
	}
	b.request.Message = m
	return nil
}

// Writer returns the writer of the response.
func (b *Body) Writer(out *chat.Stream) chat.Writer {
	w := &writer{out: out}
	if b.request.Message == nil {
		w.held = b.steps[b.request.Reply]
	}
	return w
}
