package uimessage

import (
	"slices"
	"strconv"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
)

// borrowed joins a call's id to a reply's turn, for a call that is shown outside its own step to be answered.
const borrowed = "@"

type chunk map[string]any

// writer builds one assistant message for each reply. The client can take back
// nothing but the whole of its latest step, so that is reset and written again.
type writer struct {
	out *chat.Stream
	// held is how many steps of the reply the client came with.
	held int
	// spare is whether it has an empty one too many, which was opened for a question.
	spare bool
	reply *chat.Reply
	open  *chat.Item
}

func (w *writer) Show(_ *chat.View, r *chat.Reply) {
	if w.reply == r {
		return
	}
	if w.reply != nil {
		w.out.Send(chunk{"type": "message-metadata", "messageMetadata": metadataOf(w.reply)})
	}
	w.reply = r
	w.out.Send(chunk{"type": "start", "messageId": r.ID(), "messageMetadata": metadataOf(r)})
	held := min(w.held, len(r.Steps))
	if w.spare = w.held > 0 && held == 0; w.spare {
		w.out.Send(chunk{"type": "reset-step"})
	}
	for i, step := range r.Steps {
		switch {
		case i+1 < held:
			w.refresh(step)
		case i+1 == held:
			w.Withdraw(step)
		default:
			w.Step(step)
			w.items(step, step.Items)
		}
	}
}

// refresh updates what can change in a step that has closed: the work in the background.
func (w *writer) refresh(step *chat.Step) {
	for _, item := range step.Items {
		if item.Task != nil {
			w.Item(item)
		} else if item.Call != nil && item.Call.Task != "" {
			w.approval(callPart(item.Call))
			w.output(callPart(item.Call))
		}
	}
}

func (w *writer) items(step *chat.Step, items []*chat.Item) {
	for _, item := range items {
		switch {
		case item.Call != nil:
			w.call(item.Call, callPart(item.Call))
		case item.Task != nil || item.Steer != nil:
			w.Item(item)
		default:
			if w.Delta(step, item, item.Text.String()); item != step.Growing {
				w.Seal(item)
			}
		}
	}
}

func (w *writer) Step(step *chat.Step) {
	if w.spare {
		w.spare = false
		return
	}
	if step != w.reply.Steps[0] {
		w.out.Send(chunk{"type": "finish-step"})
	}
	w.out.Send(chunk{"type": "start-step"})
}

func (w *writer) Delta(_ *chat.Step, item *chat.Item, text string) {
	if w.open != item {
		w.open = item
		w.out.Send(chunk{"type": kindOf(item) + "-start", "id": item.ID})
	}
	w.out.Send(chunk{"type": kindOf(item) + "-delta", "id": item.ID, "delta": text})
}

func (w *writer) Seal(item *chat.Item) {
	w.open = nil
	w.out.Send(chunk{"type": kindOf(item) + "-end", "id": item.ID})
}

func (w *writer) Item(item *chat.Item) { w.out.Send(partOf(nil, item)) }

func (w *writer) Withdraw(step *chat.Step) {
	w.out.Send(chunk{"type": "reset-step"})
	w.items(step, step.Items)
}

func (w *writer) Call(step *chat.Step, c *chat.Call, change chat.Change) {
	latest := step == w.reply.Last()
	if !latest && !slices.Contains(w.reply.Steps, step) {
		return // a stream reaches one message only; the task's part tells the rest
	}
	switch p := callPart(c); change {
	case chat.Sealed, chat.Amended:
		if latest { // or the client would add the call again
			w.input(c.Tool, p)
		}
	case chat.Decided:
		w.approval(p)
		w.output(p)
	case chat.Progressed, chat.Answered:
		w.output(p)
		w.files(c)
	}
}

func (w *writer) call(c *chat.Call, p part) {
	w.input(c.Tool, p)
	w.approval(p)
	w.output(p)
	w.files(c)
}

func (w *writer) input(tool string, p part) {
	w.out.Send(chunk{"type": "tool-input-available", "toolCallId": p.ToolCallID, "toolName": tool, "input": p.Input, "providerExecuted": p.ProviderExecuted})
}

func (w *writer) approval(p part) {
	if p.Approval == nil {
		return
	}
	w.out.Send(chunk{"type": "tool-approval-request", "toolCallId": p.ToolCallID, "approvalId": p.Approval.ID})
	if p.Approval.Approved != nil {
		response := chunk{"type": "tool-approval-response", "approvalId": p.Approval.ID, "approved": p.Approval.Approved}
		if p.Approval.Reason != "" {
			response["reason"] = p.Approval.Reason
		}
		w.out.Send(response)
	}
}

func (w *writer) output(p part) {
	if p.State == "output-available" || p.State == "output-error" || p.State == "output-denied" {
		w.out.Send(part{Type: "tool-" + p.State, ToolCallID: p.ToolCallID, Output: p.Output, ErrorText: p.ErrorText, Preliminary: p.Preliminary})
	}
}

func (w *writer) files(c *chat.Call) {
	for _, file := range userParts(c.Media) {
		w.out.Send(file)
	}
}

// ask writes the latest step again, for the client to answer. The SDK sends
// answers only once every call of that step has one, so the calls that are still
// to start or to finish are left out until the next stream.
func (w *writer) ask(asks []chat.Ask) {
	step := w.reply.Last()
	if step == nil {
		if step = new(chat.Step); !w.spare {
			w.out.Send(chunk{"type": "start-step"})
		}
	}
	w.out.Send(chunk{"type": "reset-step"})
	for _, item := range step.Items {
		c := item.Call
		switch i := slices.IndexFunc(asks, func(a chat.Ask) bool { return c != nil && a.Call == c.ID }); {
		case i >= 0:
			w.question(asks[i], c.ID)
			asks = slices.Delete(asks, i, i+1)
		case c == nil || c.Done():
			w.items(step, []*chat.Item{item})
		}
	}
	for _, ask := range asks {
		w.question(ask, ask.Call+borrowed+strconv.Itoa(w.reply.Turn))
	}
}

func (w *writer) question(ask chat.Ask, id string) {
	p := part{ToolCallID: id, Input: value(string(ask.Arguments)), ProviderExecuted: ask.Approval}
	if w.input(ask.Tool, p); ask.Approval {
		p.Approval = &approval{ID: id}
		w.approval(p)
	}
}

func (w *writer) End(asks []chat.Ask) {
	ending, about, reason := w.reply.Ending, metadataOf(w.reply), "stop"
	switch {
	case len(asks) > 0:
		w.ask(asks)
		about.Status, reason = "waiting", "tool-calls"
	case ending.Status == stretto.StatusCancelled:
		w.out.Send(chunk{"type": "abort"})
		reason = "other"
	case ending.Code == stretto.CodeLength:
		reason = "length"
	case w.reply.Failure() != "":
		w.out.Send(chunk{"type": "message-metadata", "messageMetadata": about})
		w.Fail(w.reply.Failure())
		return
	}
	if len(w.reply.Steps) > 0 {
		w.out.Send(chunk{"type": "finish-step"})
	}
	w.out.Send(chunk{"type": "finish", "finishReason": reason, "messageMetadata": about})
	w.out.Data([]byte("[DONE]"))
}

func (w *writer) Fail(why string) {
	w.out.Send(chunk{"type": "error", "errorText": why})
	w.out.Data([]byte("[DONE]"))
}
