package model_test

import (
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
)

// sample is a response body and the decoding that is expected of it.
type sample struct {
	api, body string

	Text, Reasoning, Stop, Error, Refusal string
	Signatures                            []string
	ServerTools                           []string `json:"server_tools"`
	Calls                                 []struct {
		ID, Name  string
		Arguments json.RawMessage
	}
}

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	for name, dir := range map[string]string{"constructed": "testdata", "recorded": "../../shared/streams/recorded"} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(dir); err != nil && name == "recorded" {
				t.Skipf("the recordings belong to other projects and are not in this repository: %v", err)
			}
			paths, err := filepath.Glob(dir + "/*/*.sse")
			require.NoError(t, err)
			require.NotEmpty(t, paths)
			for _, path := range paths {
				body, err := os.ReadFile(path)
				require.NoError(t, err)
				want, err := os.ReadFile(strings.TrimSuffix(path, ".sse") + ".json")
				require.NoError(t, err)
				s := sample{api: filepath.Base(filepath.Dir(path)), body: string(body)}
				require.NoError(t, json.Unmarshal(want, &s))
				t.Run(s.api+"/"+filepath.Base(path), func(t *testing.T) { test(t, s) })
			}
		})
	}
}

func (s sample) request() stretto.ModelRequest {
	var tools []string
	for _, c := range s.Calls {
		if !slices.Contains(tools, c.Name) {
			tools = append(tools, c.Name)
		}
	}
	return ask(tools...)
}

var eventEnd = regexp.MustCompile(`(?s).+?(\r\n\r\n|\n\n|$)`)

func (s sample) events() []string { return eventEnd.FindAllString(s.body, -1) }

func (s sample) check(t *testing.T, r *reply) {
	t.Helper()
	assert.Equal(t, s.Text, r.text(stretto.PartText))
	assert.Equal(t, strings.Join(strings.Fields(s.Reasoning), ""), strings.Join(strings.Fields(r.text(stretto.PartReasoning)), ""))
	require.Len(t, r.calls(), len(s.Calls))
	for i, got := range r.calls() {
		assert.Equal(t, s.Calls[i].ID, got.Vendor.ID)
		assert.Equal(t, s.Calls[i].Name, got.Tool)
		assert.JSONEq(t, string(s.Calls[i].Arguments), string(got.Arguments))
		assert.Empty(t, got.Text)
	}
	var vendor string
	for _, p := range r.parts {
		if p.Vendor != nil {
			vendor += string(p.Vendor.Data)
		}
	}
	requireInOrder(t, vendor, s.Signatures)
	assert.GreaterOrEqual(t, len(r.of(stretto.PartOpaque)), len(s.ServerTools))
	switch s.Stop {
	case "error":
		if e := r.failure(t); strings.Contains(s.Error, "without a terminal event") {
			assert.True(t, e.Retryable)
		} else {
			assert.Contains(t, e.Message, s.Error)
		}
	case "tool_calls":
		require.NoError(t, r.err)
		assert.Equal(t, stretto.StopEnd, r.stop)
	default:
		require.NoError(t, r.err)
		assert.EqualValues(t, s.Stop, r.stop)
		assert.Contains(t, r.why, s.Refusal)
	}
}

func requireInOrder(t *testing.T, s string, wanted []string) {
	t.Helper()
	for _, w := range wanted {
		var found bool
		_, s, found = strings.Cut(s, w)
		require.True(t, found, "missing or out of order: %.40s", w)
	}
}

func TestSamplesDecodeWholeAndInRandomChunks(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, s.body) })
		whole := collect(t, setup{url: url}.open(s.api), s.request())
		s.check(t, whole)

		for seed, longest := range []int{1, 7, 64, 900} {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var chunks []string
			for rest := s.body; rest != ""; {
				n := min(1+random.IntN(longest), len(rest))
				chunks, rest = append(chunks, rest[:n]), rest[n:]
			}
			// In process, so that TCP cannot join the chunks again.
			chunked := play(t, s.api, s.request(), chunks)
			chunked.sealedAt = nil
			require.Equal(t, whole, chunked)
		}
	})
}

func TestSamplesSealAtTheEarliestSafeEvent(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		var events []gjson.Result
		for _, e := range s.events() {
			_, data, _ := strings.Cut(e, "data:")
			events = append(events, gjson.Parse(data))
		}
		want := earliest[s.api](s, events)
		require.GreaterOrEqual(t, len(want), len(s.Calls))
		got := play(t, s.api, s.request(), s.events()).sealedAt
		require.Len(t, got, len(s.Calls))
		for i := range got {
			assert.Equal(t, slices.Max(want[:i+1]), got[i], "call %d", i)
		}
	})
}

// earliest works out, with hindsight and apart from the decoders, the event at
// which each call may seal.
var earliest = map[string]func(sample, []gjson.Result) []int{
	messagesAPI: func(s sample, events []gjson.Result) (at []int) {
		var open, held bool
		for i, e := range events {
			kind := e.Get("type").Str
			if held && kind != "ping" {
				at, held = append(at, i), false
			}
			switch {
			case e.Get("message.content.0.type").Str == "tool_use":
				at = append(at, i)
			case kind == "content_block_start":
				open = e.Get("content_block.type").Str == "tool_use"
			case kind == "content_block_stop" && open && len(at) < len(s.Calls):
				if held = string(s.Calls[len(at)].Arguments) == "{}"; !held {
					at = append(at, i)
				}
			}
		}
		return at
	},
	chatAPI: func(s sample, events []gjson.Result) (at []int) {
		for n, call := range s.Calls {
			at = append(at, earliestChat(events, n, call.Arguments))
		}
		return at
	},
	responsesAPI: func(_ sample, events []gjson.Result) (at []int) {
		for i, e := range events {
			if kind := e.Get("type").Str; kind == "response.function_call_arguments.done" || kind == "response.completed" {
				at = append(at, i)
			}
		}
		return at
	},
	geminiAPI: func(_ sample, events []gjson.Result) (at []int) {
		for i, e := range events {
			for _, call := range e.Get("candidates.0.content.parts.#.functionCall").Array() {
				if !call.Get("willContinue").Bool() {
					at = append(at, i)
				}
			}
		}
		return at
	},
}

func earliestChat(events []gjson.Result, n int, arguments json.RawMessage) int {
	want := gjson.ParseBytes(arguments).Value()
	var all string
	byIndex, named := map[string]string{}, 0
	for i, e := range events {
		for _, d := range e.Get("choices.0.delta.tool_calls").Array() {
			if d.Get("function.name").Str != "" {
				named++
			}
			if string(arguments) == "{}" && named > n+1 && strings.HasSuffix(all, "{}") {
				return i
			}
			piece, index := d.Get("function.arguments").String(), d.Get("index").Raw
			all, byIndex[index] = all+piece, byIndex[index]+piece
			for _, text := range []string{all, byIndex[index]} {
				var last any
				var err error
				for decoder := json.NewDecoder(strings.NewReader(text)); err == nil; {
					err = decoder.Decode(&last)
				}
				if errors.Is(err, io.EOF) && piece != "" && string(arguments) != "{}" && named > n && reflect.DeepEqual(want, last) {
					return i
				}
			}
		}
		if string(arguments) == "{}" && e.Get("choices.0.finish_reason").Str != "" {
			return i
		}
	}
	return len(events) - 1
}

func TestSamplesGoBackWithTheirSignatures(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		req := answered(s.request(), play(t, s.api, s.request(), s.events()).parts...)
		if s.Stop != "pause" && len(s.Calls) == 0 {
			req.Messages = append(req.Messages, user("And tomorrow?"))
		}
		body := sent(t, s.api, setup{}, req).Raw
		requireInOrder(t, body, s.Signatures)
		if s.Stop != "refusal" {
			requireInOrder(t, body, s.ServerTools)
		}
		for _, other := range apis {
			body := sent(t, other, setup{model: "another"}, req).Raw
			for _, signature := range s.Signatures {
				assert.NotContains(t, body, signature)
			}
		}
	})
}

func TestSamplesCutAnywhereSealNothingFalseAndCanBeContinued(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		random := rand.New(rand.NewPCG(1, 0))
		for range 12 {
			r := play(t, s.api, s.request(), []string{s.body[:1+random.IntN(len(s.body))]})
			require.LessOrEqual(t, len(r.calls()), len(s.Calls))
			for i, got := range r.calls() {
				require.JSONEq(t, string(s.Calls[i].Arguments), string(got.Arguments))
			}
			if r.err != nil && s.Stop != "error" {
				require.True(t, r.failure(t).Retryable, r.err)
			}
			req := answered(s.request(), r.parts[:random.IntN(len(r.parts)+1)]...)
			req.Messages = append(req.Messages, user("Go on."))
			sent(t, s.api, setup{}, req)
		}
	})
}

// FuzzStream checks, through collect, that no body makes an adapter break the chunk contract.
func FuzzStream(f *testing.F) {
	for i, api := range apis {
		for _, fault := range faults[api] {
			f.Add(uint8(i), strings.Join(frame(fault.events...), ""))
		}
	}
	f.Fuzz(func(t *testing.T, format uint8, body string) {
		api := apis[int(format)%len(apis)]
		r := play(t, api, ask("tide"), []string{body})
		_, err := json.Marshal(r.parts)
		require.NoError(t, err, "the parts can be stored")
	})
}

func TestSamplesWithEventsLostRepeatedOrSwappedCanBeContinued(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		random := rand.New(rand.NewPCG(3, 0))
		for range 20 {
			events := s.events()
			for range 1 + random.IntN(3) {
				i, j := random.IntN(len(events)), random.IntN(len(events))
				switch random.IntN(3) {
				case 0:
					events[i] = "\n"
				case 1:
					events = slices.Insert(events, i, events[j])
				default:
					events[i], events[j] = events[j], events[i]
				}
			}
			req := answered(s.request(), play(t, s.api, s.request(), events).parts...)
			req.Messages = append(req.Messages, user("Go on."))
			sent(t, s.api, setup{}, req)
		}
	})
}
