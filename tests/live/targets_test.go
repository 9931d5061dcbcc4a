// Package live runs Stretto on real model servers. Each variable in [targets]
// turns one on, and .ci/live starts the local ones. See docs/local-models.md.
//
// The local model is tiny and often wrong, so nothing here asserts what it says.
package live

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"os"
	"testing"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
)

const (
	localModel = "smollm2-tools"
	// window is what .ci/live gives the local servers, and what a hosted model is said to have.
	window = 1024
	// A local model's prose is cut short. A call or a typed answer has room to end.
	proseTokens, jsonTokens = 12, 96
)

type object = map[string]any

// target is one API of one server.
type target struct {
	name string
	// variable holds a local server's address, or the name of a hosted model.
	variable string
	open     func(value string, s settings) stretto.Model
	local    bool
	// force, laid over a request to a local server, holds the reply to a valid call.
	force object
	// ignoresSchema says that the server takes a typed answer's schema and does not enforce it.
	ignoresSchema bool
	// truncates says that the server drops what does not fit, where others refuse it.
	truncates bool
}

// settings are the options that every adapter has.
type settings struct {
	client      *http.Client
	maxTokens   int
	temperature *float64
	body        object
}

var targets = []target{
	{
		name: "llama-server-chat", variable: "STRETTO_LIVE_LLAMA_SERVER", local: true, open: localOpenAI(openai.NewChat, "llama-server"),
		force: object{"tool_choice": "required"},
	},
	{
		name: "llama-server-responses", variable: "STRETTO_LIVE_LLAMA_SERVER", local: true, open: localOpenAI(openai.NewResponses, "llama-server"),
		force: object{"tool_choice": "required"},
	},
	{
		name: "llama-server-messages", variable: "STRETTO_LIVE_LLAMA_SERVER", local: true, open: localMessages,
		force: object{"tool_choice": object{"type": "any"}}, ignoresSchema: true,
	},
	{
		name: "ollama", variable: "STRETTO_LIVE_OLLAMA", local: true, open: localOpenAI(openai.NewChat, "ollama"), truncates: true,
		// Ollama has no tool_choice, but finds a call in a reply of this shape.
		force: object{"response_format": object{"type": "json_schema", "json_schema": object{"name": "call", "schema": json.RawMessage(fmt.Sprintf(
			`{"type":"object","properties":{"name":{"const":%q},"arguments":%s},"required":["name","arguments"]}`, toolName, toolSchema))}}},
	},
	{name: "anthropic", variable: "STRETTO_LIVE_ANTHROPIC", open: func(model string, s settings) stretto.Model {
		return anthropic.New(model, anthropic.Options{HTTPClient: s.client, MaxOutputTokens: s.maxTokens})
	}},
	{name: "openai-chat", variable: "STRETTO_LIVE_OPENAI_CHAT", open: func(model string, s settings) stretto.Model {
		return openai.NewChat(model, openai.Options{HTTPClient: s.client, MaxOutputTokens: s.maxTokens})
	}},
	{name: "openai-responses", variable: "STRETTO_LIVE_OPENAI_RESPONSES", open: func(model string, s settings) stretto.Model {
		return openai.NewResponses(model, openai.Options{HTTPClient: s.client, MaxOutputTokens: s.maxTokens})
	}},
	{name: "gemini", variable: "STRETTO_LIVE_GEMINI", open: func(model string, s settings) stretto.Model {
		return gemini.New(model, gemini.Options{HTTPClient: s.client, MaxOutputTokens: s.maxTokens})
	}},
}

func localOpenAI(open func(string, ...openai.Options) stretto.Model, provider string) func(string, settings) stretto.Model {
	return func(address string, s settings) stretto.Model {
		return open(localModel, openai.Options{
			Provider: provider, BaseURL: address + "/v1", HTTPClient: s.client, MaxOutputTokens: s.maxTokens, Temperature: s.temperature, Body: s.body,
		})
	}
}

func localMessages(address string, s settings) stretto.Model {
	return anthropic.New(localModel, anthropic.Options{
		Provider: "llama-server", BaseURL: address, HTTPClient: s.client, MaxOutputTokens: s.maxTokens, Temperature: s.temperature, Body: s.body,
	})
}

// eachTarget skips even under STRETTO_TEST_STRICT: a key alone must not spend money.
func eachTarget(t *testing.T, test func(*testing.T, target)) {
	for _, on := range targets {
		t.Run(on.name, func(t *testing.T) {
			switch {
			case os.Getenv(on.variable) != "":
				test(t, on)
			case on.local:
				t.Skipf("%s is not set; .ci/live starts the local servers and runs this", on.variable)
			default:
				t.Skipf("set %s to a model's name, and the vendor's key, to run this at your own cost", on.variable)
			}
		})
	}
}

// adapter returns the target's model as a user would have it.
func (on target) adapter(s settings) stretto.Model {
	s.temperature = new(0.0)
	return on.open(os.Getenv(on.variable), s)
}

// model returns the target's model, steered if it is the local one.
func (on target) model(client *http.Client) stretto.Model {
	if !on.local {
		return on.adapter(settings{client: client, maxTokens: 4096})
	}
	return steered{
		prose:   on.adapter(settings{client: client, maxTokens: proseTokens}),
		typed:   on.adapter(settings{client: client, maxTokens: jsonTokens}),
		calling: on.adapter(settings{client: client, maxTokens: jsonTokens, body: on.force}),
	}
}

// steered makes up for a tiny model. Given tools it must call one, and only
// once in a conversation. It may ramble, so prose that is cut off counts as finished.
type steered struct{ prose, typed, calling stretto.Model }

type sized interface{ ContextWindow(context.Context) int }

func (s steered) String() string { return fmt.Sprint(s.prose) }

func (s steered) ContextWindow(ctx context.Context) int { return s.prose.(sized).ContextWindow(ctx) }

func (s steered) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	if len(req.Tools) > 0 && len(parts(req.Messages, stretto.PartCall)) == 0 {
		return s.calling.Stream(ctx, req)
	}
	req.NoCalls = true
	model := s.prose
	if req.Output != nil {
		model = s.typed
	}
	return func(yield func(stretto.Chunk, error) bool) {
		for c, err := range model.Stream(ctx, req) {
			if c.Stop == stretto.StopLength {
				c.Stop = stretto.StopEnd
			}
			if !yield(c, err) {
				return
			}
		}
	}
}
