package engine

import (
	"cmp"
	"encoding/json"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
)

// Request is a step's request, ready to store.
type Request struct {
	request.Plan
	// Before is the last frame that is known to be stored.
	Before request.Frame
}

// storedRequest is all that a step stores if nothing but the transcript has changed.
type storedRequest struct {
	Frame    int64 `json:"frame"` // a digest
	Messages int   `json:"messages"`
}

func (c *Conversation) requestKey(turn, step int) Key {
	return Key{Kind: kindRequest, Conv: c.Key, N: int64(step)<<32 | int64(turn)}
}

func (c *Conversation) pieceKey(digest int64) Key {
	return Key{Kind: kindPiece, Conv: c.Key, N: digest}
}

func frameDigest(f request.Frame) int64 {
	data, _ := json.Marshal(f) // its one raw field is a schema that has been checked
	return request.Digest(data)
}

// putRequest stores what has changed since the request before.
func (s *state) putRequest(c *Conversation, r Request) {
	put := func(digest, before int64, v any) {
		if digest != before {
			s.put(c.pieceKey(digest), v)
		}
	}
	f, digest := r.Frame, frameDigest(r.Frame)
	put(f.Digests.Instructions, r.Before.Digests.Instructions, &f.Instructions)
	put(f.Digests.Tools, r.Before.Digests.Tools, &f.Tools)
	put(f.Digests.Summary, r.Before.Digests.Summary, &f.Summary)
	put(digest, frameDigest(r.Before), &f)
	s.put(c.requestKey(c.Active, c.Step.N), &storedRequest{digest, r.Memory.Messages})
}

// acceptRequest keeps a request that the vendor has taken, with its remedies.
func (s *state) acceptRequest(c *Conversation, r Request, first bool) {
	if s.put(c.key(kindMemory, 0), &r.Memory); !first {
		return
	}
	s.putRequest(c, r)
	s.compact(c, r.Frame.Summarised, r.Frame.Summary)
	if r.Adjusted != "" {
		s.emit(c, stretto.Event{Type: stretto.EventRequestAdjusted, Turn: c.Active, Step: c.Step.N, Text: r.Adjusted})
	}
}

// Compact replaces the first messages by a summary in what the model sees. The transcript keeps them.
type Compact struct {
	protocol.Attempt
	Messages int
	Summary  string
}

func (in Compact) apply(s *state, c *Conversation) (None, error) {
	if !c.Holds(in.Attempt) {
		return None{}, ErrSuperseded
	}
	s.compact(c, in.Messages, in.Summary)
	return None{}, nil
}

func (s *state) compact(c *Conversation, messages int, summary string) {
	if messages > c.Summarised {
		c.Summarised, c.Tokens, c.TokensAt = messages, 0, 0
		s.put(c.key(kindSummary, 0), &summary)
		s.emit(c, stretto.Event{Type: stretto.EventCompacted, Turn: c.Active, Step: c.Step.N})
	}
}

// GetSummary reads what stands for a conversation's summarised messages.
type GetSummary struct{ protocol.Ref }

func (GetSummary) read(s *state, c *Conversation) string {
	return get[string](s, c.key(kindSummary, 0))
}

// GetRequest reads a step's request. A zero turn means the latest that has such a step.
type GetRequest struct {
	protocol.Ref
	Turn, Step int
}

// SentRequest is the frame of a request, which was made when the transcript had that many messages.
type SentRequest struct {
	request.Frame
	Conv           int64
	Turn, Messages int
}

func (in GetRequest) read(s *state, c *Conversation) SentRequest {
	for n := cmp.Or(in.Turn, c.Turns); n >= max(in.Turn, 1) && s.err == nil; n-- {
		if sent := find[storedRequest](s, c.requestKey(n, in.Step)); sent != nil && !s.turn(c, n).Rewound {
			f := piece[request.Frame](s, c, sent.Frame)
			f.Instructions, f.Summary = piece[string](s, c, f.Digests.Instructions), piece[string](s, c, f.Digests.Summary)
			f.Tools = piece[[]stretto.ToolSpec](s, c, f.Digests.Tools)
			return SentRequest{f, c.Key, n, sent.Messages}
		}
	}
	s.fail(Errorf(stretto.ErrNotFound, "conversation %q has no stored request for that step", c.ID))
	return SentRequest{}
}

func piece[T any](s *state, c *Conversation, digest int64) T {
	if find[T](s, c.pieceKey(digest)) == nil {
		s.fail(Errorf(stretto.ErrNotFound, "conversation %q lacks a part of that step's request", c.ID))
	}
	return get[T](s, c.pieceKey(digest))
}
