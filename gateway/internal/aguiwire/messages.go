package aguiwire

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
	"github.com/stretto/stretto/internal/text"
)

// The types of activity.
const (
	taskActivity      = "stretto.task"
	progressActivity  = "stretto.progress"
	withdrawnActivity = "stretto.withdrawn"
)

// maxEvent is a little under the 10 MiB at which the published client gives up on an event.
const maxEvent = 9 << 20

type message struct {
	ID           string          `json:"id"`
	Role         string          `json:"role"`
	Content      json.RawMessage `json:"content,omitempty"`
	ToolCalls    []toolCall      `json:"toolCalls,omitempty"`
	ToolCallID   string          `json:"toolCallId,omitempty"`
	ActivityType string          `json:"activityType,omitempty"`
	Metadata     *outcome        `json:"metadata,omitempty"`

	parts []stretto.Part // of a user's message
}

type toolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type outcome struct {
	Outcome stretto.Outcome `json:"outcome"`
}

type contentPart struct {
	Type     string          `json:"type"`
	Text     *string         `json:"text,omitempty"`
	Source   *source         `json:"source,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

type source struct {
	Type     string `json:"type"`
	Value    string `json:"value"`
	MimeType string `json:"mimeType,omitempty"`
}

type fileMetadata struct {
	Filename string `json:"filename"`
}

// contentOf is a string if it can be. Without data, a file is only named.
func contentOf(parts []stretto.Part, data bool) json.RawMessage {
	if len(parts) == 1 && parts[0].Type == stretto.PartText {
		return chat.Encode(parts[0].Text)
	}
	list := make([]contentPart, len(parts))
	for i, p := range parts {
		if p.Type == stretto.PartText {
			list[i] = contentPart{Type: "text", Text: &p.Text}
			continue
		}
		list[i] = contentPart{Type: "document", Source: &source{"file", "too-large", p.MediaType}}
		if strings.HasPrefix(p.MediaType, "image/") {
			list[i].Type = "image"
		}
		if data {
			list[i].Source = &source{"data", base64.StdEncoding.EncodeToString(p.Data), p.MediaType}
		}
		if p.Name != "" {
			list[i].Metadata = chat.Encode(fileMetadata{p.Name})
		}
	}
	return chat.Encode(list)
}

func userMessage(m stretto.Message) *message {
	return &message{ID: m.ID, Role: "user", Content: contentOf(m.Parts, true), parts: m.Parts}
}

// resultMessage holds a call's result, or while that is in the background its task's id.
func resultMessage(c *chat.Call) *message {
	result := c.Result
	if !c.Done() {
		result = string(chat.Encode(chat.Status{State: stretto.TaskRunning, Task: c.Task}))
	}
	parts := append([]stretto.Part{{Type: stretto.PartText, Text: result}}, c.Media...)
	content := contentOf(parts, true)
	for len(content) > maxEvent {
		content = contentOf(parts, false)
		parts[0].Text = text.Clip(parts[0].Text, len(parts[0].Text)/4*3)
	}
	return &message{ID: c.ID + "-result", Role: "tool", ToolCallID: c.ID, Content: content, Metadata: &outcome{c.Outcome}}
}

func progressMessage(c *chat.Call) *message {
	content := map[string]string{"call": c.ID, "tool": c.Tool, "progress": c.Progress}
	return &message{ID: c.ID + "-progress", Role: "activity", ActivityType: progressActivity, Content: chat.Encode(content)}
}

func taskMessage(item *chat.Item) *message {
	task := *item.Task
	content := chat.Encode(task)
	for len(content) > maxEvent {
		task.Result, task.Error = text.Clip(task.Result, len(task.Result)/4*3), text.Clip(task.Error, len(task.Error)/4*3)
		content = chat.Encode(task)
	}
	return &message{ID: item.ID, Role: "activity", ActivityType: taskActivity, Content: content}
}

// messagesOf renders a view. A step is one assistant message, followed by its calls' results.
func messagesOf(v *chat.View) []*message {
	all := []*message{}
	for _, r := range v.Replies {
		all = append(all, userMessage(r.Message))
		for _, step := range r.Steps {
			all = appendStep(all, step)
		}
	}
	return all
}

func appendStep(all []*message, step *chat.Step) []*message {
	var (
		said     strings.Builder
		results  []*message
		activity []*message
		at       = -1
	)
	reply := &message{ID: step.ID, Role: "assistant"}
	for _, item := range step.Items {
		switch c := item.Call; {
		case item.Task != nil:
			activity = append(activity, taskMessage(item))
			continue
		case item.Steer != nil:
			all = append(all, userMessage(*item.Steer))
			continue
		case item.Reasoning:
			all = append(all, &message{ID: item.ID, Role: "reasoning", Content: chat.Encode(item.Text.String())})
			continue
		case c == nil:
			said.WriteString(item.Text.String())
		default:
			reply.ToolCalls = append(reply.ToolCalls, toolCall{c.ID, "function", function{c.Tool, string(c.Arguments)}})
			if c.Progress != "" {
				activity = append(activity, progressMessage(c))
			}
			if c.Outcome != "" {
				results = append(results, resultMessage(c))
			}
		}
		if at < 0 {
			all = append(all, reply)
			at = len(all)
		}
	}
	if said.Len() > 0 {
		reply.Content = chat.Encode(said.String())
	}
	if at >= 0 {
		all = slices.Insert(all, at, results...)
	}
	return append(all, activity...)
}

// lighten makes a snapshot fit one event, the largest messages first. It returns the results
// and activities that it emptied, which can follow in events of their own. A user's file cannot.
func lighten(all []*message, size int) (later []message) {
	for _, m := range slices.SortedStableFunc(slices.Values(all), func(a, b *message) int { return cmp.Compare(len(b.Content), len(a.Content)) }) {
		if size <= maxEvent {
			break
		}
		size -= len(m.Content)
		switch m.Role {
		case "tool":
			later, m.Content = append(later, *m), json.RawMessage(`""`)
		case "activity":
			later, m.Content = append(later, *m), json.RawMessage(`{}`)
		case "user":
			m.Content = contentOf(m.parts, false)
		}
		size += len(m.Content)
	}
	return later
}
