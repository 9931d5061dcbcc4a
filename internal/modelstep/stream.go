package modelstep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// What a part costs against the message's limit besides its content, so that
// endless empty parts end too.
const partOverhead = 64

// reply assembles what the model streams, and passes its deltas and seals on as they come.
type reply struct {
	*attempt
	recorder *recorder

	parts  []stretto.Part
	texts  map[int]*strings.Builder // of the parts that grow
	size   int
	sealed int // parts up to the last call
	calls  int
	end    engine.FinishStep
}

// run makes the step's request. The plan is kept with the first of the reply that is stored.
func (s *reply) run(ctx context.Context, plan request.Plan, req stretto.ModelRequest) (engine.FinishStep, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stored := engine.Request{Plan: plan, Before: s.begun.Memory.Last}
	s.texts, s.recorder = map[int]*strings.Builder{}, s.record(ctx, cancel, &stored)

	usage, err := s.request(ctx, s.agent, s.llm, s.in.Conversation, req, func(c stretto.Chunk) error { return s.take(ctx, c) })
	usage.ID = s.usageID()
	last, recordErr := s.recorder.close()
	if err = cmp.Or(recordErr, err); err == nil && s.empty() {
		err = &replyError{text: s.model.Name + ": the reply is empty", retryable: true}
	}
	if err == nil {
		stored.Counted(req, usage.Usage)
		last.Request = &stored
		s.end.Append, s.end.Parts, s.end.Spent = last, s.assembled(0), usage
		return s.end, nil
	}

	usage.Failed = true
	if plan.Adjusted != "" { // readers are given the request as it was first refused
		last.Request = nil
	}
	keep, done := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer done()
	if failErr := s.Store.Do(keep, engine.FailStep{Attempt: s.in, Parts: s.assembled(0), Spent: usage, Request: last.Request, Notice: notice(secret.From(ctx).Hide(err))}); errors.Is(failErr, stretto.ErrNotFound) {
		return engine.FinishStep{}, failErr
	}
	return engine.FinishStep{}, err
}

// notice is what the model is told if some of its broken reply is kept. After a
// fault that may pass it is told nothing, and simply carries on.
func notice(err error) string {
	badReply, fromReply := errors.AsType[*replyError](err)
	modelErr, fromModel := errors.AsType[*stretto.ModelError](err)
	if fromReply && !badReply.retryable || fromModel && !modelErr.Retryable {
		return prompts.ReplyCut(host.Describe(err))
	}
	return ""
}

// began reports whether the reply has anything in it that readers or tools may have been given.
func (s *reply) began() bool {
	return slices.ContainsFunc(s.assembled(0), func(p stretto.Part) bool { return p.Text != "" || p.Type == stretto.PartCall })
}

// empty reports whether the reply ended normally with nothing in it.
func (s *reply) empty() bool {
	return s.end.Stop == stretto.StopEnd && s.calls == 0 &&
		!slices.ContainsFunc(s.assembled(0), func(p stretto.Part) bool { return strings.TrimSpace(p.Text) != "" })
}

// assembled copies the parts from an index on.
func (s *reply) assembled(from int) []stretto.Part {
	parts := slices.Clone(s.parts[from:])
	for i := range parts {
		if b := s.texts[from+i]; b != nil {
			parts[i].Text = b.String()
		}
	}
	return parts
}

func (s *reply) take(ctx context.Context, c stretto.Chunk) error {
	limits := s.agent.Limits
	if c.Kind == stretto.ChunkStop {
		s.end.Stop = cmp.Or(c.Stop, stretto.StopEnd)
		s.end.Refusal = cmp.Or(text.Clip(c.Part.Text, host.MaxErrorText), "the model refused")
		return nil
	}
	fresh := c.Index == len(s.parts)
	if c.Index < 0 || c.Index > len(s.parts) || fresh && c.Kind == stretto.ChunkVendor || !fresh && c.Kind == stretto.ChunkPart {
		return s.unusable("a chunk has index %d, after %d parts", c.Index, len(s.parts))
	}
	if s.size += engine.Size([]stretto.Part{c.Part}); fresh {
		s.size += partOverhead
	}
	if s.size > limits.MaxMessageBytes {
		return s.unusable("the reply is larger than max_message_bytes (%d)", limits.MaxMessageBytes)
	}

	switch {
	case c.Kind == stretto.ChunkVendor:
		s.parts[c.Index].Vendor = c.Part.Vendor
	case c.Kind == stretto.ChunkPart && c.Part.Type == stretto.PartCall:
		return s.seal(ctx, c.Part)
	case c.Part.Type == stretto.PartText || c.Part.Type == stretto.PartReasoning:
		if fresh {
			s.parts, s.texts[c.Index] = append(s.parts, c.Part), &strings.Builder{}
		}
		if s.parts[c.Index].Type != c.Part.Type {
			return s.unusable("a %s delta is for a %s part", c.Part.Type, s.parts[c.Index].Type)
		}
		if c.Part.Text != "" {
			s.texts[c.Index].WriteString(c.Part.Text)
			s.recorder.delta(stretto.EventType(c.Part.Type), c.Part.Text)
		}
	case c.Kind == stretto.ChunkPart:
		s.parts = append(s.parts, c.Part)
	}
	return nil
}

func (s *reply) seal(ctx context.Context, part stretto.Part) error {
	if limit := s.agent.Limits.MaxArgumentBytes; len(part.Arguments) > limit {
		return s.unusable("a call's arguments are larger than max_argument_bytes (%d)", limit)
	}
	if s.calls == protocol.MaxCalls {
		return s.unusable("the reply has more than %d calls", protocol.MaxCalls)
	}
	n := s.begun.FirstCall + s.calls
	part.Call, part.Tool = protocol.CallID(n), text.Head(part.Tool, 128)
	piece, gate := s.policy(ctx, n, &part)
	s.parts = append(s.parts, part)
	piece.Parts = s.assembled(s.sealed)
	s.sealed, s.calls = len(s.parts), s.calls+1
	s.recorder.seal(piece, gate)
	return nil
}

// unusable is a reply that asking again would not mend.
func (s *reply) unusable(format string, args ...any) error {
	return &replyError{text: s.model.Name + ": " + fmt.Sprintf(format, args...)}
}

// replyError is a fault in a reply, which says nothing of the request or of the vendor's health.
type replyError struct {
	text      string
	retryable bool
}

func (e *replyError) Error() string { return e.text }
