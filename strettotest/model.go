package strettotest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/wrapped"
)

const modelName = "scripted"

// Model plays a script in process. It refuses a transcript in which a call
// lacks exactly one result.
func Model(script Script) stretto.Model { return model{script} }

type model struct{ script Script }

func (model) String() string { return modelName }

func (m model) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		wrapped.Announce(ctx, modelName)
		arrived := time.Now()
		r := Request{Model: modelName, Instructions: req.Instructions, Messages: slices.Clone(req.Messages), NoCalls: req.NoCalls}
		for _, tool := range req.Tools {
			r.Tools = append(r.Tools, tool.Name)
		}
		for i, message := range r.Messages {
			r.Messages[i].Parts = slices.Clone(message.Parts)
		}
		if err := pairResults(r.Messages); err != nil {
			yield(stretto.Chunk{}, modelError(&failure{status: http.StatusBadRequest, message: err.Error()}))
			return
		}

		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		out := &chunks{yield: yield, leave: cancel}
		p := player{ctx: ctx, arrived: arrived, size: r.size(), events: out, send: out.release}
		err := ctx.Err()
		if err == nil {
			err = p.play(m.script(r))
		}
		if !p.held || !errors.Is(err, errBroken) {
			out.release()
		}
		if err != nil && !out.left {
			yield(stretto.Chunk{}, modelError(err))
		}
	}
}

func modelError(err error) error {
	f, failed := errors.AsType[*failure](err)
	if errors.Is(err, errBroken) || failed && f.inStream {
		return &stretto.ModelError{Model: modelName, Message: err.Error(), Retryable: true}
	}
	if !failed {
		return err
	}
	transient := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}
	return &stretto.ModelError{
		Model:      modelName,
		Status:     f.status,
		Message:    f.message,
		Retryable:  f.status >= http.StatusInternalServerError || slices.Contains(transient, f.status),
		RetryAfter: f.retryAfter,
		Overflow:   f.status == http.StatusBadRequest && overflowPattern.MatchString(f.message),
	}
}

// chunks turns a reply into what a model adapter would make of it.
type chunks struct {
	yield   func(stretto.Chunk, error) bool
	leave   context.CancelFunc
	left    bool
	pending []stretto.Chunk
	parts   int
	invalid []stretto.Part // calls that only a normal end tells from cut-off ones
}

func (c *chunks) begin(u stretto.Usage) { c.add(stretto.Chunk{Kind: stretto.ChunkUsage, Usage: u}) }

func (c *chunks) open(b *block) {
	c.addInvalid()
	if b.kind != stretto.PartCall {
		c.parts++
	}
}

func (c *chunks) delta(b *block, s string) {
	if b.kind != stretto.PartCall {
		c.add(stretto.Chunk{Kind: stretto.ChunkDelta, Index: c.parts - 1, Part: stretto.Part{Type: b.kind, Text: s}})
	}
}

func (c *chunks) close(b *block) {
	if b.kind != stretto.PartCall {
		return
	}
	part := callPart("", b.tool, cmp.Or(b.content.String(), "{}"))
	if part.Text != "" {
		part.Arguments = json.RawMessage("{}")
	}
	if b.partial || part.Text != "" {
		c.invalid = append(c.invalid, part)
		return
	}
	c.addParts(part)
}

func (c *chunks) end(a answer) {
	if a.stop == stretto.StopEnd {
		c.addInvalid()
	}
	c.add(stretto.Chunk{Kind: stretto.ChunkUsage, Usage: a.usage})
	c.add(stretto.Chunk{Kind: stretto.ChunkStop, Stop: a.stop})
}

func (c *chunks) addInvalid() {
	c.addParts(c.invalid...)
	c.invalid = nil
}

func (c *chunks) addParts(parts ...stretto.Part) {
	for _, part := range parts {
		c.add(stretto.Chunk{Kind: stretto.ChunkPart, Index: c.parts, Part: part})
		c.parts++
	}
}

func (c *chunks) add(chunk stretto.Chunk) { c.pending = append(c.pending, chunk) }

func (c *chunks) release() {
	for _, chunk := range c.pending {
		if !c.left && !c.yield(chunk, nil) {
			c.left = true
			c.leave()
		}
	}
	c.pending = c.pending[:0]
}
