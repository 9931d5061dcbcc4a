package aguiwire

import (
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/chat"
)

type event map[string]any

// held is a message that the client has, of those whose place a snapshot cannot change.
type held struct {
	id        string
	reasoning bool
}

// writer writes one run. Whatever cannot be said by adding to the client's messages is said by a snapshot.
type writer struct {
	out         *chat.Stream
	thread, run string
	held        []held

	view  *chat.View
	reply *chat.Reply
	open  *chat.Item
	// openID is the message that open is part of.
	openID string
}

func (w *writer) Show(v *chat.View, r *chat.Reply) {
	if w.view == nil {
		w.out.Send(event{"type": "RUN_STARTED", "threadId": w.thread, "runId": w.run, "protocolVersion": "1.0"})
	}
	w.view, w.reply = v, r
	w.snapshot()
}

func (w *writer) snapshot() {
	all := messagesOf(w.view)
	var truth []held
	known := map[held]bool{}
	for _, m := range all {
		if m.Role != "tool" && m.Role != "activity" {
			h := held{m.ID, m.Role == "reasoning"}
			truth, known[h] = append(truth, h), true
		}
	}
	// The client leaves the messages that it has where they are, and adds the others at the end.
	kept := slices.DeleteFunc(slices.Clone(w.held), func(h held) bool { return !known[h] })
	inOrder := len(kept) <= len(truth) && slices.Equal(kept, truth[:len(kept)])
	// It also keeps its reasoning through a snapshot that has none, but lets an activity replace it.
	for _, h := range w.held {
		if h.reasoning && (!inOrder || !known[h]) {
			w.message(&message{ID: h.id, Role: "activity", ActivityType: withdrawnActivity, Content: []byte("{}")})
		}
	}
	if !inOrder {
		w.out.Data(snapshotOf([]*message{}))
	}
	var later []message
	data := snapshotOf(all)
	if len(data) > maxEvent {
		later = lighten(all, len(data))
		data = snapshotOf(all)
	}
	w.out.Data(data)
	for _, m := range later {
		w.message(&m)
	}
	w.held = truth
}

func snapshotOf(messages []*message) []byte {
	owned := event{"authoritativeActivityTypes": []string{taskActivity, progressActivity, withdrawnActivity}}
	return chat.Encode(event{"type": "MESSAGES_SNAPSHOT", "messages": messages, "metadata": event{"@ag-ui/client": owned}})
}

// message adds or replaces a result or an activity.
func (w *writer) message(m *message) {
	if m.Role == "tool" {
		w.out.Send(event{"type": "TOOL_CALL_RESULT", "messageId": m.ID, "role": m.Role, "toolCallId": m.ToolCallID, "content": m.Content, "metadata": m.Metadata})
	} else {
		w.out.Send(event{"type": "ACTIVITY_SNAPSHOT", "messageId": m.ID, "activityType": m.ActivityType, "content": m.Content})
	}
}

// hold notes that the client has a message now. Only the latest step's can be there already.
func (w *writer) hold(h held) {
	for _, other := range slices.Backward(w.held) {
		if other == h {
			return
		}
		if !other.reasoning {
			break
		}
	}
	w.held = append(w.held, h)
}

func (*writer) Step(*chat.Step) {}

func (w *writer) Delta(step *chat.Step, item *chat.Item, text string) {
	kind, id, role := "TEXT_MESSAGE", step.ID, "assistant"
	if item.Reasoning {
		kind, id, role = "REASONING_MESSAGE", item.ID, "reasoning"
	}
	if w.open != item {
		if w.open, w.openID = item, id; item.Reasoning {
			w.out.Send(event{"type": "REASONING_START", "messageId": id})
		}
		w.hold(held{id, item.Reasoning})
		w.out.Send(event{"type": kind + "_START", "messageId": id, "role": role})
	}
	w.out.Send(event{"type": kind + "_CONTENT", "messageId": id, "delta": text})
}

func (w *writer) Seal(item *chat.Item) {
	switch {
	case w.open != item: // it came in a snapshot, and did not grow
	case item.Reasoning:
		w.out.Send(event{"type": "REASONING_MESSAGE_END", "messageId": w.openID})
		w.out.Send(event{"type": "REASONING_END", "messageId": w.openID})
	default:
		w.out.Send(event{"type": "TEXT_MESSAGE_END", "messageId": w.openID})
	}
	w.open = nil
}

func (w *writer) Item(item *chat.Item) {
	if item.Task != nil {
		w.message(taskMessage(item))
	} else {
		w.snapshot()
	}
}

func (w *writer) Withdraw(*chat.Step) { w.snapshot() }

func (w *writer) Call(step *chat.Step, c *chat.Call, change chat.Change) {
	switch change {
	case chat.Sealed:
		w.hold(held{id: step.ID})
		w.call(step.ID, c.ID, c.Tool, c.Arguments)
	case chat.Amended:
		w.call(step.ID, c.ID, c.Tool, c.Arguments) // the client replaces the arguments of a call that it has
	case chat.Progressed:
		w.message(progressMessage(c))
	case chat.Answered:
		w.message(resultMessage(c))
	}
}

func (w *writer) call(parent, id, tool string, arguments []byte) {
	w.out.Send(event{"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": tool, "parentMessageId": parent})
	w.out.Send(event{"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": string(arguments)})
	w.out.Send(event{"type": "TOOL_CALL_END", "toolCallId": id})
}

// ask is the outcome of a run that waits. It can be of one kind only, so approvals come first.
func (w *writer) ask(asks []chat.Ask) event {
	var (
		interrupts []event
		calls      []string
	)
	approvals := slices.ContainsFunc(asks, func(a chat.Ask) bool { return a.Approval })
	for _, ask := range asks {
		if ask.Approval != approvals {
			continue
		}
		if !w.view.Has(ask.Call) { // a subagent's, which the next snapshot takes away again
			w.call(ask.Call+"-ask", ask.Call, ask.Tool, ask.Arguments)
		}
		interrupt := event{
			"id": ask.Call, "reason": "tool_call", "toolCallId": ask.Call, "message": "Allow " + ask.Tool + "?",
			"responseSchema": decisionSchema, "metadata": event{"tool": ask.Tool, "arguments": ask.Arguments},
		}
		if !ask.Expires.IsZero() {
			interrupt["expiresAt"] = ask.Expires.UTC().Format(time.RFC3339)
		}
		interrupts, calls = append(interrupts, interrupt), append(calls, ask.Call)
	}
	if approvals {
		return event{"type": "interrupt", "interrupts": interrupts}
	}
	return event{"type": "success", "pendingToolCallIds": calls}
}

func (w *writer) End(asks []chat.Ask) {
	outcome := event{"type": "success"}
	switch {
	case len(asks) > 0:
		outcome = w.ask(asks)
	case w.reply.Ending.Status == stretto.StatusCancelled:
		outcome = event{"type": "cancelled"}
	case w.reply.Failure() != "":
		w.out.Send(event{"type": "RUN_ERROR", "message": w.reply.Failure(), "code": w.reply.Ending.Code})
		return
	}
	w.out.Send(event{"type": "RUN_FINISHED", "threadId": w.thread, "runId": w.run, "outcome": outcome})
}

func (w *writer) Fail(why string) { w.out.Send(event{"type": "RUN_ERROR", "message": why}) }
