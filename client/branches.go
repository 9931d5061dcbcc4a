package client

import (
	"context"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Fork makes a new conversation of the transcript to the end of a turn, or for
// zero of all the turns that have finished. It has the source's scope, agent and
// title, and owes it nothing: tasks and usage stay behind, and no call runs again.
func (c *Client) Fork(ctx context.Context, conversation, newID string, turn int) (stretto.Conversation, error) {
	if err := engine.CheckID("conversation", newID); err != nil {
		return stretto.Conversation{}, err
	}
	source, err := read(ctx, c, engine.GetCopy{Ref: c.db.Ref(conversation), Turn: turn})
	if err != nil {
		return stretto.Conversation{}, err
	}
	return sqlstore.Apply(ctx, c.db, engine.Import{Ref: c.db.Ref(newID), Queue: c.queue, Copy: source})
}

// Rewind says how far to take a conversation back.
type Rewind struct {
	// Turn is the last to keep. Zero keeps none.
	Turn int
	// DiscardWrites allows dropping a turn that ran a write. The world keeps what the transcript forgets.
	DiscardWrites bool
}

// Rewind drops later turns from the transcript. Their events and usage stay, their
// numbers are not used again, and their messages' ids may be. It is a
// [stretto.ErrConflict] if the conversation has not settled.
func (c *Client) Rewind(ctx context.Context, conversation string, r Rewind) error {
	return do(ctx, c, engine.Rewind{TurnRef: protocol.TurnRef{Ref: c.db.Ref(conversation), Turn: r.Turn}, DiscardWrites: r.DiscardWrites})
}

// Import is a conversation from elsewhere.
type Import struct {
	// Agent answers later messages. The default is the worker's first that is not internal.
	Agent string
	Scope stretto.Scope
	Title string
	// Messages are as [Client.Transcript] gives them, and at most 64 MiB and
	// 100,000 parts in all. Turns, steps and calls are numbered afresh if need be.
	Messages []stretto.Message
}

// Import creates a conversation with a transcript, and runs nothing. If calls and
// results do not pair up, the error names the message, and nothing is stored.
func (c *Client) Import(ctx context.Context, conversation string, in Import) (stretto.Conversation, error) {
	if err := engine.CheckID("conversation", conversation); err != nil {
		return stretto.Conversation{}, err
	}
	scope, err := c.narrow(in.Scope)
	if err != nil {
		return stretto.Conversation{}, err
	}
	return sqlstore.Apply(ctx, c.db, engine.Import{
		Ref: c.db.Ref(conversation), Queue: c.queue, Copy: engine.Copy{Agent: in.Agent, Scope: scope, Title: in.Title, Messages: in.Messages},
	})
}

// SetTitle names a conversation, in one line of at most 200 characters. An empty title removes the name.
func (c *Client) SetTitle(ctx context.Context, conversation, title string) error {
	return do(ctx, c, engine.SetTitle{Ref: c.db.Ref(conversation), Title: title})
}
