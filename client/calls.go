package client

import (
	"context"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// Call returns one call with its whole arguments and result, which events cut short.
func (c *Client) Call(ctx context.Context, conversation, call string) (stretto.CallRecord, error) {
	return read(ctx, c, engine.GetCallRecord{Ref: c.db.Ref(conversation), Path: call})
}
