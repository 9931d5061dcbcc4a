package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Message is what a user says.
type Message struct {
	Text string
	// Parts follow Text: more text, and images and PDFs from [stretto.Media].
	Parts []stretto.Part
	// Agent answers this message and later ones. The default is the
	// conversation's, or for a new one the worker's first that is not internal.
	Agent string
	// ID makes sending safe to repeat: the same id gets the same turn. With
	// other content, it is a [stretto.ErrConflict].
	ID   string
	Mode stretto.Mode
	// Scope is fixed by a conversation's first message. Later ones may repeat it or leave it out.
	Scope stretto.Scope
	// Output is a JSON Schema that this turn's answer must match, in place of the
	// agent's; see [stretto.SchemaFor]. A message that steers leaves the turn's as it is.
	Output json.RawMessage
	// Sender is who says it. The turn that it causes, with its calls and
	// subagents, acts for them; a turn that it steers keeps its own.
	Sender string
	// Tools are external tools for this turn alone, such as those that run in a
	// browser. The agent's own win over one of the same name.
	Tools []stretto.ToolSpec
	// Existing makes a conversation that does not exist a [stretto.ErrNotFound].
	Existing bool
}

// Send stores a message, creating the conversation if it is new, and returns
// its turn at once.
//
// If the error is [stretto.ErrUnavailable], the message may have been stored,
// and will then run when the outage ends. Give it an ID to send it again safely.
// After [stretto.ErrQueueFull], which is also the answer to an overload, it has not been.
func (c *Client) Send(ctx context.Context, conversation string, m Message) (*Turn, error) {
	return c.send(ctx, conversation, "", m)
}

// SendToTask continues a subagent, behind any continuations that it already has.
// The answer is also announced to its parent.
func (c *Client) SendToTask(ctx context.Context, conversation, task string, m Message) (*Turn, error) {
	if task == "" {
		return nil, engine.Errorf(stretto.ErrInvalid, "the task's id is empty")
	}
	return c.send(ctx, conversation, task, m)
}

func (c *Client) send(ctx context.Context, conversation, task string, m Message) (*Turn, error) {
	return c.sendAs(ctx, conversation, task, m, func(accept engine.Accept) engine.Command[engine.Receipt] { return accept })
}

func (c *Client) sendAs(ctx context.Context, conversation, task string, m Message, command func(engine.Accept) engine.Command[engine.Receipt]) (*Turn, error) {
	scope, err := c.narrowGiven(m.Scope)
	if err != nil {
		return nil, err
	}
	header, err := c.propagators.Header(ctx)
	if err != nil {
		return nil, err
	}
	leave, err := c.wakes.Admit()
	if err != nil {
		return nil, err
	}
	defer leave()
	var parts []stretto.Part
	if m.Text != "" {
		parts = append(parts, stretto.Part{Type: stretto.PartText, Text: m.Text})
	}
	r, err := sqlstore.Apply(ctx, c.db, command(engine.Accept{
		Ref: c.db.Ref(conversation), Task: task, Queue: c.queue, Parts: append(parts, m.Parts...),
		Agent: m.Agent, ID: m.ID, Mode: m.Mode, Scope: scope, Output: m.Output, Trace: observe.Inject(ctx), Header: header,
		Sender: m.Sender, Tools: m.Tools, Existing: m.Existing,
	}))
	if err != nil {
		return nil, err
	}
	if err := c.wakes.Send(ctx, c.temporal, r.Opener); err != nil {
		return nil, fmt.Errorf("the message is stored as turn %d and will run later, but %w", r.Turn, temporalDown(err))
	}
	return &Turn{Conversation: conversation, Task: r.Task, Number: r.Turn, client: c, ref: r.TurnRef}, nil
}
