package db

import (
	"cmp"
	"context"
	"encoding/json"
	"math"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
)

// Request is a step's request, ready to store.
type Request struct {
	request.Plan
	// Before is the last frame that the store is known to have.
	Before request.Frame
}

// sentRequest is all that a step stores if nothing but the transcript has changed.
type sentRequest struct {
	Frame    int64 `json:"frame"` // a digest
	Messages int   `json:"messages"`
}

// requestKey orders by step first, so that the latest turn with a step is one lookup.
func requestKey(step, turn int) int64 { return int64(step)<<32 | int64(turn) }

func (t *tx) putNumbered(c *conversation, kind contentKind, n int64, v any) {
	t.exec(`INSERT INTO stretto_contents (conv, kind, n, data) VALUES (?, ?, ?, ?)
		ON CONFLICT (conv, kind, n) DO UPDATE SET data = excluded.data`, c.Key, string(kind), n, t.packed(v))
}

func (t *tx) frameDigest(f request.Frame) int64 {
	data, err := json.Marshal(f)
	t.must(err)
	return request.Digest(data)
}

// putRequest stores what has changed since the request before.
func (t *tx) putRequest(c *conversation, r Request) {
	put := func(digest, before int64, v any) {
		if digest != before {
			t.putNumbered(c, contentPiece, digest, v)
		}
	}
	f, digest := r.Frame, t.frameDigest(r.Frame)
	put(f.Digests.Instructions, r.Before.Digests.Instructions, f.Instructions)
	put(f.Digests.Tools, r.Before.Digests.Tools, f.Tools)
	put(f.Digests.Summary, r.Before.Digests.Summary, f.Summary)
	put(digest, t.frameDigest(r.Before), f)
	t.putNumbered(c, contentRequest, requestKey(c.Step.N, c.Active), sentRequest{digest, r.Memory.Messages})
}

// accepted keeps a request that the vendor has taken, with its remedies.
func (t *tx) accepted(c *conversation, r Request, first bool) {
	t.putContent(c, contentMemory, 0, t.packed(r.Memory))
	if !first {
		return
	}
	t.putRequest(c, r)
	t.compact(c, r.Frame.Summarised, r.Frame.Summary)
	if r.Adjusted != "" {
		t.emit(c, stretto.Event{Type: stretto.EventRequestAdjusted, Turn: c.Active, Step: c.Step.N, Text: r.Adjusted})
	}
}

// SentRequest is a step's request as it was made.
type SentRequest struct {
	stretto.ModelRequest
	Turn  int
	Model string
}

// Request rebuilds a step's request. A zero turn means the latest that has such a step.
func (d *DB) Request(ctx context.Context, ref protocol.Ref, turn, step int) (out SentRequest, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) {
		var (
			key  int64
			data []byte
			sent sentRequest
			f    request.Frame
		)
		if !t.row(`SELECT n, data FROM stretto_contents WHERE conv = ? AND kind = ? AND n >= ? AND n <= ? ORDER BY n DESC LIMIT 1`,
			args{c.Key, string(contentRequest), requestKey(step, turn), requestKey(step, cmp.Or(turn, math.MaxInt32))}, &key, &data) {
			t.refuse(stretto.ErrNotFound, "conversation %q has no stored request for that step", c.ID)
		}
		t.must(t.unpack(data, &sent))
		piece := func(digest int64, v any) {
			if !t.value(v, `SELECT data FROM stretto_contents WHERE conv = ? AND kind = ? AND n = ?`, c.Key, string(contentPiece), digest) {
				t.refuse(stretto.ErrNotFound, "conversation %q lacks a part of that step's request", c.ID)
			}
		}
		piece(sent.Frame, &f)
		piece(f.Digests.Instructions, &f.Instructions)
		piece(f.Digests.Tools, &f.Tools)
		piece(f.Digests.Summary, &f.Summary)
		messages := t.messages(c, f.Summarised, sent.Messages-f.Summarised)
		for i, m := range messages {
			messages[i] = request.Shown(m)
		}
		out = SentRequest{f.Build(messages), int(key & math.MaxInt32), f.Model}
	})
	return out, err
}

// lastCalls describes the calls of the step that is about to be closed.
func (t *tx) lastCalls(c *conversation) (calls request.Calls) {
	if c.Step.Stop == "" {
		return calls
	}
	for _, k := range t.stepCalls(c) {
		calls.Wrote = calls.Wrote || k.Policy.Class.Writes()
		if k.Finished != 0 {
			calls.Took = max(calls.Took, k.Finished.sub(cmp.Or(k.Started, c.Step.Ended)))
		}
	}
	return calls
}

// StopLoop ends a turn that is going round in circles, in place of the attempt's request.
func (d *DB) StopLoop(ctx context.Context, in protocol.Attempt) (r *protocol.StepResult, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.holds(in) {
			c.Step.Streaming = false
			t.finishTurn(c, stretto.StatusLimitReached, stretto.CodeLoop, "the model kept making the same calls and getting the same results")
		}
		if r = t.known(c, in); r == nil {
			t.must(ErrSuperseded)
		}
	})
	return r, err
}
