package client

import (
	"context"

	"github.com/stretto/stretto/internal/engine"
)

// Resend says whose place a message takes.
type Resend struct {
	// Replaces is the turn to drop, with all later ones. With zero, the message is only sent.
	Replaces int
	// DiscardWrites is as in [Rewind].
	DiscardWrites bool
	// Request, if set, names this try. The same message under the same name gets the same turn,
	// whatever it replaces. That tells a repeated request from a wish for another answer.
	Request string
}

// Resend is an edit or a regeneration: [Client.Rewind] and [Client.Send] in one
// transaction. If the message is refused nothing is dropped, and a repeat gets the same
// turn. The message needs an id, which may be that of the one that it replaces.
func (c *Client) Resend(ctx context.Context, conversation string, m Message, r Resend) (*Turn, error) {
	return c.sendAs(ctx, conversation, "", m, func(accept engine.Accept) engine.Command[engine.Receipt] {
		return engine.Resend{Accept: accept, Replaces: r.Replaces, DiscardWrites: r.DiscardWrites, Request: r.Request}
	})
}
