package uimessage

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
)

// History is a conversation as useChat takes it.
type History struct {
	Messages []message `json:"messages"`
}

type message struct {
	ID       string    `json:"id"`
	Role     string    `json:"role"`
	Metadata *metadata `json:"metadata,omitempty"`
	Parts    []part    `json:"parts"`
}

// metadata has no optional fields, since the client merges each into the one before.
type metadata struct {
	Turn   int    `json:"turn"`
	Status string `json:"status"`
	Code   string `json:"code"`
}

type part struct {
	Type  string  `json:"type"`
	ID    string  `json:"id,omitempty"`
	Text  *string `json:"text,omitempty"`
	State string  `json:"state,omitempty"`

	URL       string `json:"url,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
	Filename  string `json:"filename,omitempty"`

	ToolCallID       string          `json:"toolCallId,omitempty"`
	Input            json.RawMessage `json:"input,omitempty"`
	Output           json.RawMessage `json:"output,omitempty"`
	ErrorText        string          `json:"errorText,omitempty"`
	Preliminary      bool            `json:"preliminary,omitempty"`
	ProviderExecuted bool            `json:"providerExecuted,omitempty"`
	Approval         *approval       `json:"approval,omitempty"`

	Data  json.RawMessage `json:"data,omitempty"`
	Parts []part          `json:"parts,omitempty"`
}

type approval struct {
	ID       string `json:"id"`
	Approved *bool  `json:"approved,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// HistoryOf renders a view. Each reply is the message that its stream would have built.
func HistoryOf(v *chat.View) History {
	h := History{Messages: []message{}}
	for _, r := range v.Replies {
		reply := message{ID: r.ID(), Role: "assistant", Metadata: metadataOf(r), Parts: []part{}}
		for _, step := range r.Steps {
			reply.Parts = append(reply.Parts, part{Type: "step-start"})
			for _, item := range step.Items {
				if reply.Parts = append(reply.Parts, partOf(step, item)); item.Call != nil {
					reply.Parts = append(reply.Parts, userParts(item.Call.Media)...)
				}
			}
		}
		h.Messages = append(h.Messages, message{ID: r.Message.ID, Role: "user", Parts: userParts(r.Message.Parts)}, reply)
	}
	return h
}

func metadataOf(r *chat.Reply) *metadata {
	if r.Ending.Status == "" {
		return &metadata{Turn: r.Turn, Status: "running"}
	}
	return &metadata{r.Turn, string(r.Ending.Status), string(r.Ending.Code)}
}

func userParts(parts []stretto.Part) (out []part) {
	for _, p := range parts {
		if p.Type == stretto.PartText {
			out = append(out, part{Type: "text", Text: &p.Text})
		} else {
			out = append(out, part{Type: "file", MediaType: p.MediaType, Filename: p.Name, URL: "data:" + p.MediaType + ";base64," + base64.StdEncoding.EncodeToString(p.Data)})
		}
	}
	return out
}

func partOf(step *chat.Step, item *chat.Item) part {
	switch {
	case item.Call != nil:
		return callPart(item.Call)
	case item.Task != nil:
		return part{Type: "data-task", ID: item.Task.ID, Data: chat.Encode(item.Task)}
	case item.Steer != nil:
		return part{Type: "steering-message", ID: item.Steer.ID, Parts: userParts(item.Steer.Parts)}
	}
	p := part{Type: kindOf(item), Text: new(item.Text.String()), State: "done"}
	if item.Reasoning {
		p.ID = item.ID
	}
	if item == step.Growing {
		p.State = "streaming"
	}
	return p
}

func kindOf(item *chat.Item) string {
	if item.Reasoning {
		return "reasoning"
	}
	return "text"
}

// callPart marks a call as the provider's, so that the client neither runs it nor sends its result back.
func callPart(c *chat.Call) part {
	p := part{Type: "tool-" + c.Tool, ToolCallID: c.ID, Input: value(string(c.Arguments)), ProviderExecuted: true, State: "input-available"}
	if c.Approved != nil {
		p.State, p.Approval = "approval-responded", &approval{c.ID, c.Approved, c.Reason}
	}
	switch {
	case c.Approved != nil && !*c.Approved:
		p.State = "output-denied"
	case c.Done() && !c.Outcome.Failed():
		p.State, p.Output = "output-available", value(c.Result)
	case c.Done():
		p.State, p.ErrorText = "output-error", cmp.Or(c.Result, string(c.Outcome))
	case c.Task != "" || c.Progress != "":
		p.State, p.Preliminary = "output-available", true
		p.Output = chat.Encode(chat.Status{State: stretto.TaskRunning, Task: c.Task, Progress: c.Progress})
	}
	return p
}

// The client ends a stream at a key that could pollute a prototype, however that is spelt.
var poisoned = regexp.MustCompile(`__proto__|"prototype"|\\u00[5-7]`)

// value is a JSON object or array as such, if the client would take it, and any other text as a string.
func value(result string) json.RawMessage {
	if (strings.HasPrefix(result, "{") || strings.HasPrefix(result, "[")) && json.Valid([]byte(result)) && !poisoned.MatchString(result) {
		return json.RawMessage(result)
	}
	return chat.Encode(result)
}
