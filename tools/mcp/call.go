package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// The SDK reports a failure of its transport as a JSON-RPC error with this code.
const codeRejectedByTransport = -32005

var errNoResult = errors.New("its answer has no result")

// call goes by its own caller, whichever scope's list the tool came from.
func (s *Server) call(ctx context.Context, tool string, arguments json.RawMessage, read bool) (stretto.Result, error) {
	if secret.From(ctx).Hold(s.secrets); len(s.opts.Command) > 0 {
		secret.Local(ctx)
	}
	p, release, err := s.peerFor(ctx)
	if err != nil {
		return stretto.Result{}, s.wrap(fmt.Errorf("the call was not sent: %w", err))
	}
	defer release()
	return p.call(ctx, tool, arguments, read)
}

func (p *peer) call(ctx context.Context, tool string, arguments json.RawMessage, read bool) (stretto.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()

	for retried := false; ; retried = true {
		now, err := p.connected(ctx)
		if err != nil {
			return stretto.Result{}, p.wrap(fmt.Errorf("the call was not sent: %w", err))
		}
		c, d := now.conn, &delivery{read: read}
		err = c.call(context.WithValue(ctx, deliveryKey{}, d), tool, arguments)
		if raw := d.result.Load(); raw != nil {
			return p.server.result(*raw)
		} else if d.refused.Load() {
			return stretto.Result{}, p.wrap(fmt.Errorf("the tool ran, but its result is %w", errTooManyValues))
		} else if err == nil {
			err = errNoResult
		}
		answer, answered := errors.AsType[*jsonrpc.Error](err)
		if answered && answer.Code != codeRejectedByTransport && !d.expired.Load() && d.begun.Load() {
			return stretto.Result{}, p.wrap(answer)
		}

		if ctx.Err() != nil {
			err = ctx.Err()
		} else {
			err = c.explain(err)
		}
		if ctx.Err() == nil && (d.expired.Load() || !d.begun.Load()) {
			c.retire(err)
			if !retried {
				continue // the session had ended before the call, so no server has acted on it
			}
		}
		signal(c.relist) // find out whether the server is still there
		switch {
		case !d.sent.Load():
			err = fmt.Errorf("the call did not run: %w", err)
		case !read:
			err = fmt.Errorf("%w: the call was sent, but not answered: %w", stretto.ErrOutcomeUnknown, err)
		}
		return stretto.Result{}, p.wrap(err)
	}
}
