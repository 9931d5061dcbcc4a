package model_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
	"github.com/stretto/stretto/strettotest"
)

const (
	messagesAPI  = "anthropic"
	chatAPI      = "openai-chat"
	responsesAPI = "openai-responses"
	geminiAPI    = "gemini"
)

var apis = []string{messagesAPI, chatAPI, responsesAPI, geminiAPI}

// setup is the options that all adapters share.
type setup struct {
	model, key, url, provider, reasoning string
	maxTokens                            int
	temperature                          *float64
	headers                              map[string]string
	body                                 map[string]any
	stall                                time.Duration
	client                               *http.Client
}

func (s setup) open(api string) stretto.Model {
	name := cmp.Or(s.model, "m")
	switch api {
	case messagesAPI:
		return anthropic.New(name, anthropic.Options{
			APIKey: s.key, BaseURL: s.url, Provider: s.provider, Reasoning: s.reasoning, MaxOutputTokens: s.maxTokens,
			Temperature: s.temperature, Headers: s.headers, Body: s.body, StallTimeout: s.stall, HTTPClient: s.client,
		})
	case geminiAPI:
		return gemini.New(name, gemini.Options{
			APIKey: s.key, BaseURL: s.url, Provider: s.provider, Reasoning: s.reasoning, MaxOutputTokens: s.maxTokens,
			Temperature: s.temperature, Headers: s.headers, Body: s.body, StallTimeout: s.stall, HTTPClient: s.client,
		})
	}
	o := openai.Options{
		APIKey: s.key, BaseURL: s.url, Provider: s.provider, Reasoning: s.reasoning, MaxOutputTokens: s.maxTokens,
		Temperature: s.temperature, Headers: s.headers, Body: s.body, StallTimeout: s.stall, HTTPClient: s.client,
	}
	if api == chatAPI {
		return openai.NewChat(name, o)
	}
	return openai.NewResponses(name, o)
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	for _, api := range apis {
		t.Run(api, func(t *testing.T) { test(t, api) })
	}
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// answering returns s with a client that answers in process and dials nothing.
func (s setup) answering(answer func(*http.Request) io.Reader) setup {
	s.url = cmp.Or(s.url, "http://127.0.0.1:1")
	s.client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(answer(r)), Request: r}, nil
	})}
	return s
}

// reply is a stream put together as the runtime does it.
type reply struct {
	parts    []stretto.Part
	usage    stretto.Usage
	stop     stretto.StopReason
	why      string
	err      error
	sealedAt []int // for each call, the event that sealed it
}

func collect(t testing.TB, m stretto.Model, req stretto.ModelRequest, onCall ...func(*reply)) *reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	r := &reply{}
	for chunk, err := range m.Stream(ctx, req) {
		if r.stop != "" || r.err != nil {
			t.Fatal("the stream went on after its end")
		}
		if r.err = err; err != nil {
			continue
		}
		switch chunk.Kind {
		case stretto.ChunkDelta:
			if chunk.Index == len(r.parts) {
				r.parts = append(r.parts, stretto.Part{Type: chunk.Part.Type})
			}
			require.Equal(t, r.parts[chunk.Index].Type, chunk.Part.Type)
			r.parts[chunk.Index].Text += chunk.Part.Text
		case stretto.ChunkPart:
			require.Len(t, r.parts, chunk.Index, "a new part takes the next index")
			if chunk.Part.Type == stretto.PartCall {
				require.True(t, json.Valid(chunk.Part.Arguments) && chunk.Part.Arguments[0] == '{', "arguments are an object")
				chunk.Part.Call = "c" + strconv.Itoa(len(r.calls())+1)
				for _, f := range onCall {
					f(r)
				}
			}
			r.parts = append(r.parts, chunk.Part)
		case stretto.ChunkVendor:
			r.parts[chunk.Index].Vendor = chunk.Part.Vendor
		case stretto.ChunkUsage:
			r.usage = chunk.Usage
		case stretto.ChunkStop:
			r.stop, r.why = chunk.Stop, chunk.Part.Text
		}
	}
	require.True(t, r.stop != "" || r.err != nil, "a stream ends with a stop or an error")
	return r
}

func (r *reply) of(kind stretto.PartType) (parts []stretto.Part) {
	for _, p := range r.parts {
		if p.Type == kind {
			parts = append(parts, p)
		}
	}
	return parts
}

func (r *reply) calls() []stretto.Part { return r.of(stretto.PartCall) }

func (r *reply) text(kind stretto.PartType) (s string) {
	for _, p := range r.of(kind) {
		s += p.Text
	}
	return s
}

func (r *reply) failure(t testing.TB) *stretto.ModelError {
	t.Helper()
	var e *stretto.ModelError
	require.ErrorAs(t, r.err, &e)
	require.NotContains(t, e.Error(), "\n")
	return e
}

// pieces gives one piece to each Read, so that its count says how much of a
// stream a chunk needed.
type pieces struct {
	rest []string
	open string
	read int
}

func (p *pieces) Read(b []byte) (int, error) {
	if p.open == "" {
		if p.read++; len(p.rest) == 0 {
			return 0, io.EOF
		}
		p.open, p.rest = p.rest[0], p.rest[1:]
	}
	n := copy(b, p.open)
	p.open = p.open[n:]
	return n, nil
}

func play(t testing.TB, api string, req stretto.ModelRequest, stream []string) *reply {
	t.Helper()
	body := &pieces{rest: stream}
	m := setup{}.answering(func(*http.Request) io.Reader { return body }).open(api)
	return collect(t, m, req, func(r *reply) { r.sealedAt = append(r.sealedAt, body.read-1) })
}

func frame(events ...string) (stream []string) {
	for _, e := range events {
		stream = append(stream, "data: "+e+"\n\n")
	}
	return stream
}

// sent returns the body of a request, which the vendor's rules must allow.
func sent(t testing.TB, api string, s setup, req stretto.ModelRequest) gjson.Result {
	t.Helper()
	shared := func() []any { return []any{req.Messages, fmt.Sprintf("%s", req.Tools)} }
	before, err := json.Marshal(shared())
	require.NoError(t, err)
	var body []byte
	collect(t, s.answering(func(r *http.Request) io.Reader {
		body, _ = io.ReadAll(r.Body)
		return strings.NewReader("")
	}).open(api), req)
	require.NoError(t, strettotest.CheckRequest(api, body), "%.3000s", body)
	after, err := json.Marshal(shared())
	require.NoError(t, err)
	require.True(t, string(before) == string(after), "the request's messages are shared")
	return gjson.ParseBytes(body)
}

func words(s string) stretto.Part { return stretto.Part{Type: stretto.PartText, Text: s} }

func user(s string) stretto.Message {
	return stretto.Message{Role: stretto.RoleUser, Parts: []stretto.Part{words(s)}}
}

func ask(tools ...string) stretto.ModelRequest {
	req := stretto.ModelRequest{Messages: []stretto.Message{user("When is high water?")}}
	for _, name := range tools {
		req.Tools = append(req.Tools, stretto.ToolSpec{Name: name, Schema: json.RawMessage(`{"type":"object"}`)})
	}
	return req
}

// answered returns req with an assistant message and the results of its calls.
func answered(req stretto.ModelRequest, parts ...stretto.Part) stretto.ModelRequest {
	req.Messages = append(req.Messages[:len(req.Messages):len(req.Messages)], stretto.Message{Role: stretto.RoleAssistant, Parts: parts})
	results := stretto.Message{Role: stretto.RoleTool}
	for _, p := range parts {
		if p.Type == stretto.PartCall {
			results.Parts = append(results.Parts, stretto.Part{Type: stretto.PartResult, Call: p.Call, Tool: p.Tool, Outcome: stretto.OutcomeOK, Text: "14:05"})
		}
	}
	if len(results.Parts) > 0 {
		req.Messages = append(req.Messages, results)
	}
	return req
}

// hello is a whole short reply in each format.
var hello = map[string]string{
	messagesAPI:  strings.Join(frame(blockStart(0, `{"type":"text","text":"Hi"}`), stopWith("end_turn"), messageStop), ""),
	chatAPI:      strings.Join(frame(delta(`{"content":"Hi"}`), finish("stop"), done), ""),
	responsesAPI: strings.Join(frame(`{"type":"response.output_text.delta","output_index":0,"delta":"Hi"}`, completed()), ""),
	geminiAPI:    strings.Join(frame(candidate(`{"text":"Hi"}`), finishWith("STOP")), ""),
}
