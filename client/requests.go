package client

import (
	"context"
	"encoding/json"
	"math"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Step names one model step.
type Step struct {
	// Number is the Step of its events, which counts from 1 in each turn.
	Number int
	// Turn, if zero, is the latest that has such a step.
	Turn int
	// Task, if set, is the subagent whose step it is.
	Task string
}

// Request is what a model was sent at one step, before its adapter put it in the vendor's format.
type Request struct {
	Turn         int               `json:"turn"`
	Step         int               `json:"step"`
	Model        string            `json:"model"`
	Instructions string            `json:"instructions"`
	Tools        []RequestTool     `json:"tools"`
	Messages     []stretto.Message `json:"messages"`
	// The rest are as in [stretto.ModelRequest].
	NoCalls bool            `json:"no_calls,omitempty"`
	Output  json.RawMessage `json:"output,omitempty"`
	Plain   bool            `json:"plain,omitempty"`
}

// RequestTool is a tool as a [Request] offered it.
type RequestTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// Request returns a step's request, once its reply has begun or it has failed.
// For a step of several attempts, it is the latest's.
func (c *Client) Request(ctx context.Context, conversation string, step Step) (Request, error) {
	if step.Number < 1 || step.Turn < 0 || max(step.Number, step.Turn) > math.MaxInt32 {
		return Request{}, engine.Errorf(stretto.ErrInvalid, "steps and turns are numbered from 1")
	}
	ref, err := c.db.Ref(conversation), engine.CheckID("conversation", conversation)
	if err == nil && step.Task != "" {
		ref, err = c.subagent(ctx, conversation, step.Task, "steps")
	}
	if err != nil {
		return Request{}, err
	}
	frame, err := sqlstore.Read(ctx, c.db, engine.GetRequest{Ref: ref, Turn: step.Turn, Step: step.Number})
	if err != nil {
		return Request{}, err
	}
	messages, err := c.db.Messages(ctx, frame.Conv, frame.Summarised, frame.Messages)
	if err != nil {
		return Request{}, err
	}
	for i, m := range messages {
		messages[i] = request.Shown(m)
	}
	sent := frame.Build(messages)
	r := Request{
		Turn: frame.Turn, Step: step.Number, Model: frame.Model, Instructions: sent.Instructions, Tools: []RequestTool{},
		Messages: sent.Messages, NoCalls: sent.NoCalls, Output: sent.Output, Plain: sent.Plain,
	}
	for _, t := range sent.Tools {
		r.Tools = append(r.Tools, RequestTool{t.Name, t.Description, t.Schema})
	}
	return r, nil
}
