package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/tools/internal/wire"
)

// The SDK reports a failure of its transport as a JSON-RPC error with this code.
const codeRejectedByTransport = -32005

func (s *Server) call(ctx context.Context, tool string, arguments json.RawMessage, read bool) (stretto.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	for retried := false; ; retried = true {
		now, err := s.connected(ctx)
		if err != nil {
			return stretto.Result{}, s.wrap(fmt.Errorf("the call was not sent: %w", err))
		}
		c, d := now.conn, &delivery{read: read}
		res, err := c.call(context.WithValue(ctx, deliveryKey{}, d), tool, arguments)
		if err == nil {
			return s.result(res)
		}
		answer, answered := errors.AsType[*jsonrpc.Error](err)
		if answered && answer.Code != codeRejectedByTransport && !d.expired.Load() && d.begun.Load() {
			return stretto.Result{}, s.wrap(answer)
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
		return stretto.Result{}, s.wrap(err)
	}
}

func (c *connection) call(ctx context.Context, tool string, arguments json.RawMessage) (*sdk.CallToolResult, error) {
	call := stretto.CallFrom(ctx)
	token, end := c.begin(call)
	defer end()
	params := &sdk.CallToolParams{Name: tool, Arguments: arguments, Meta: sdk.Meta{"progressToken": token}}
	if call.IdempotencyKey != "" {
		params.Meta["stretto/idempotency-key"] = call.IdempotencyKey
	}
	return c.session.CallTool(ctx, params)
}

func (s *Server) result(res *sdk.CallToolResult) (stretto.Result, error) {
	if len(res.InputRequests) > 0 || res.RequestState != "" {
		return stretto.Result{}, s.wrap(errors.New("the tool asks for further input, which Stretto cannot give it"))
	}
	var out stretto.Result
	var lines []string
	size := 0
	binary := func(mediaType string, data []byte) {
		// The bytes decide: a vendor refuses a whole request over one mislabelled image.
		if sniffed := http.DetectContentType(data); wire.IsMedia(sniffed) {
			mediaType, size = sniffed, size+len(data)
			out.Media = append(out.Media, stretto.Media(mediaType, data))
		} else {
			mediaType += ", which cannot be shown"
		}
		lines = append(lines, wire.Describe(mediaType, data))
	}
	for _, content := range res.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			lines = append(lines, c.Text)
		case *sdk.ImageContent:
			binary(c.MIMEType, c.Data)
		case *sdk.AudioContent:
			binary(c.MIMEType, c.Data)
		case *sdk.ResourceLink:
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", c.Name, c.URI, c.Description)))
		case *sdk.EmbeddedResource:
			if r := c.Resource; r != nil && len(r.Blob) > 0 {
				binary(r.MIMEType, r.Blob)
			} else if r != nil {
				lines = append(lines, r.Text)
			}
		}
	}
	if len(lines) == 0 && res.StructuredContent != nil {
		structured, _ := schema.Marshal(res.StructuredContent) // it came from JSON
		lines = append(lines, string(structured))
	}
	out.Text = strings.Join(lines, "\n")
	switch {
	case size+len(out.Text) > s.opts.MaxResultBytes:
		return stretto.Result{}, fmt.Errorf("%w: the tool ran, but its result is over the limit of %d bytes", stretto.ErrTooLarge, s.opts.MaxResultBytes)
	case res.IsError:
		return stretto.Result{}, errors.New(cmp.Or(out.Text, "the tool failed without saying why"))
	}
	return out, nil
}
