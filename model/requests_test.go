package model_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/strettotest"
)

func call(id string, vendor *stretto.VendorData) stretto.Part {
	return stretto.Part{Type: stretto.PartCall, Call: id, Tool: "tide", Arguments: json.RawMessage(brest), Vendor: vendor}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// randomTranscript mixes all that the runtime may hand an adapter.
func randomTranscript(random *rand.Rand) stretto.ModelRequest {
	req := pick(random, ask(), ask("tide"))
	req.Instructions, req.NoCalls = pick(random, "", " ", "Be brief."), random.IntN(4) == 0
	media := func() stretto.Part {
		return stretto.Media(pick(random, "image/png", "application/pdf", "image/svg+xml", "text/plain"), pick(random, nil, []byte("bytes")))
	}
	calls := 0
	for range random.IntN(8) {
		if random.IntN(3) == 0 {
			req.Messages = append(req.Messages, stretto.Message{Role: stretto.RoleUser, Parts: []stretto.Part{pick(random, words(""), words("And?"), media())}})
			continue
		}
		var parts []stretto.Part
		for range random.IntN(5) {
			vendor := &stretto.VendorData{API: pick(random, apis...), ID: pick(random, "", "same", "tide:0", "Abc123xyz", strings.Repeat("x", 70))}
			calls++
			next := pick(random, words("\n"), words("Looking. "), stretto.Part{Type: stretto.PartReasoning, Text: "Hm."}, call(fmt.Sprint("c", calls), vendor))
			if next.Type == stretto.PartCall {
				next.Tool = pick(random, "tide", "made up!", "")
			}
			parts = append(parts, next)
		}
		req = answered(req, parts...)
		if last := &req.Messages[len(req.Messages)-1]; last.Role == stretto.RoleTool {
			last.Parts[0].Text, last.Parts[0].Outcome = pick(random, "", "done"), pick(random, stretto.OutcomeOK, stretto.OutcomeError)
			attached := media()
			attached.Call = last.Parts[len(last.Parts)-1].Call
			last.Parts = append(last.Parts, attached)
		}
	}
	return req
}

func TestAnyTranscriptMakesARequestThatTheVendorAccepts(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		random := rand.New(rand.NewPCG(2, 0))
		for range 300 {
			sent(t, api, setup{model: pick(random, "m", "mistral-large", "deepseek-reasoner", "gemini-3-pro")}, randomTranscript(random))
		}
	})
}

func TestARequestStartsAsTheOneBeforeItDid(t *testing.T) {
	field := map[string]string{messagesAPI: "messages", chatAPI: "messages", responsesAPI: "input", geminiAPI: "contents"}
	eachAPI(t, func(t *testing.T, api string) {
		req, before := ask("tide"), ""
		for i := range 4 {
			req = answered(req, call(fmt.Sprint("c", i), &stretto.VendorData{API: api, ID: "reused"}))
			now := strings.ReplaceAll(sent(t, api, setup{}, req).Get(field[api]).Raw, `,"cache_control":{"type":"ephemeral"}`, "")
			require.True(t, strings.HasPrefix(now, before), "%s\n%s", before, now)
			assert.Contains(t, now, `"reused"`)
			before = strings.TrimSuffix(now, "]")
		}
	})
}

func TestAnthropicCachesTheSystemPromptAndTheLastTwoUserTurns(t *testing.T) {
	req := answered(answered(ask("tide"), call("c1", nil)), call("c2", nil))
	req.Instructions = "Be brief."
	body := sent(t, messagesAPI, setup{}, req)
	for _, path := range []string{"system.0", "messages.2.content.0", "messages.4.content.0"} {
		assert.Equal(t, "ephemeral", body.Get(path+".cache_control.type").Str, path)
	}
	assert.Equal(t, 3, strings.Count(body.Raw, "cache_control"))
}

func TestAnthropicIsToldOfToolsThatOnlyTheHistoryHas(t *testing.T) {
	body := sent(t, messagesAPI, setup{}, answered(ask(), call("c1", nil)))
	assert.Equal(t, "tide", body.Get("tools.0.name").Str)
	assert.Equal(t, "none", body.Get("tool_choice.type").Str)
}

func TestAnthropicThinksOnABudgetOnlyFromTheStartOfAToolLoop(t *testing.T) {
	s := setup{model: "claude-haiku-4-5", reasoning: "high", maxTokens: 4000}
	assert.EqualValues(t, 3000, sent(t, messagesAPI, s, ask()).Get("thinking.budget_tokens").Int())
	assert.False(t, sent(t, messagesAPI, s, answered(ask("tide"), call("c1", nil))).Get("thinking").Exists())
}

func TestAServerToolWithoutItsResultGoesBackOnlyToBeResumed(t *testing.T) {
	r := play(t, messagesAPI, ask(), frame(
		blockStart(0, `{"type":"server_tool_use","id":"s1","name":"code_execution","input":{}}`), input(0, brest), blockStop(0),
		blockStart(1, `{"type":"tool_use","id":"t1","name":"tide","input":`+cork+`,"caller":{"type":"code","tool_id":"s1"}}`), blockStop(1),
		`{"type":"message_delta","delta":{"stop_reason":"tool_use","container":{"id":"box"}}}`, messageStop))
	req := answered(ask("tide"), r.parts...)
	body := sent(t, messagesAPI, setup{}, req)
	assert.JSONEq(t, brest, body.Get("messages.1.content.0.input").Raw)
	assert.Equal(t, "s1", body.Get("messages.1.content.1.caller.tool_id").Str)
	assert.Equal(t, "box", body.Get("container").Str)

	req.Messages = append(req.Messages, user("Never mind."))
	assert.NotContains(t, sent(t, messagesAPI, setup{}, req).Raw, "s1")
}

func TestChatDialects(t *testing.T) {
	follow := func(s setup, first string) (stretto.ModelRequest, setup) {
		body := strings.Join(frame(first, toolDelta(0, "call_a", "tide", brest), finish("tool_calls"), done), "")
		r := collect(t, s.answering(func(*http.Request) io.Reader { return strings.NewReader(body) }).open(chatAPI), ask("tide"))
		req := answered(ask("tide"), r.parts...)
		req.Messages = append(req.Messages, user("And?"))
		return req, s
	}
	thought := delta(`{"reasoning_content":"Hm."}`)
	for name, c := range map[string]struct {
		setup setup
		first string
		want  map[string]string // by path; "" is absent
	}{
		"reasoning returns in its field": {setup{}, thought, map[string]string{"messages.1.reasoning_content": `"Hm."`}},
		"deepseek always gets the field": {setup{provider: "deepseek"}, "{}", map[string]string{"messages.1.reasoning_content": `" "`}},
		"groq by provider":               {setup{provider: "groq"}, thought, map[string]string{"messages.1.reasoning_content": ""}},
		"groq by its stream":             {setup{}, `{"x_groq":{},"choices":[{"delta":{"reasoning":"Hm."}}]}`, map[string]string{"messages.1.reasoning": ""}},
		"mistral by host":                {setup{url: "https://api.mistral.ai/v1"}, thought, map[string]string{"messages.1.reasoning_content": "", "messages.3.role": `"assistant"`, "stream_options": ""}},
		"mistral by its stream":          {setup{}, `{"model":"devstral-2"}`, map[string]string{"messages.3.role": `"assistant"`}},
		"openai":                         {setup{url: "https://api.openai.com/v1", maxTokens: 9}, "{}", map[string]string{"max_completion_tokens": "9", "max_tokens": ""}},
		"gemini":                         {setup{provider: "gemini"}, "{}", map[string]string{"messages.1.tool_calls.0.extra_content.google.thought_signature": `"skip_thought_signature_validator"`}},
		"openrouter joins details": {
			setup{provider: "openrouter", reasoning: "low"},
			delta(`{"reasoning_details":[{"type":"reasoning.text","text":"H","index":0},{"type":"reasoning.text","text":"m.","index":0},{"type":"reasoning.text","signature":"sig","index":0}]}`),
			map[string]string{"reasoning.effort": `"low"`, "messages.1.reasoning_details": `[{"index":0,"signature":"sig","text":"Hm.","type":"reasoning.text"}]`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			req, s := follow(c.setup, c.first)
			body := sent(t, chatAPI, s, req)
			for path, want := range c.want {
				assert.Equal(t, want, body.Get(path).Raw, path)
			}
		})
	}
}

func TestSettingsReachTheRequest(t *testing.T) {
	want := map[string]map[string]string{
		messagesAPI:  {"max_tokens": "900", "temperature": "0", "output_config.effort": "low", "thinking.type": "adaptive", "tool_choice.type": "none", "system.0.text": "Be brief."},
		chatAPI:      {"max_tokens": "900", "temperature": "0", "reasoning_effort": "low", "tool_choice": "none", "messages.0.content": "Be brief."},
		responsesAPI: {"max_output_tokens": "900", "temperature": "0", "reasoning.effort": "low", "tool_choice": "none", "instructions": "Be brief.", "store": "false"},
		geminiAPI: {
			"generationConfig.maxOutputTokens": "900", "generationConfig.temperature": "0", "generationConfig.thinkingConfig.thinkingLevel": "LOW",
			"toolConfig.functionCallingConfig.mode": "NONE", "systemInstruction.parts.0.text": "Be brief.",
		},
	}
	eachAPI(t, func(t *testing.T, api string) {
		req := ask("tide")
		req.Instructions, req.NoCalls = "Be brief.", true
		body := sent(t, api, setup{maxTokens: 900, temperature: new(0.0), reasoning: "low", body: map[string]any{
			"tools": []map[string]any{{"name": "extra", "function": map[string]any{"name": "extra"}}}, "generationConfig": map[string]any{"seed": 7}, "stream_options": nil,
		}}, req)
		for path, value := range want[api] {
			assert.Equal(t, value, body.Get(path).String(), path)
		}
		assert.Len(t, body.Get("tools").Array(), 2)
		assert.EqualValues(t, 7, body.Get("generationConfig.seed").Int())
		assert.False(t, body.Get("stream_options").Exists())
	})
}

func TestImagesAndPDFsGoInMessagesAndResults(t *testing.T) {
	image, pdf := bytes.Repeat([]byte("png"), 10<<20/3), []byte("%PDF-1.7")
	req := answered(ask("tide"), call("c1", nil))
	req.Messages[0].Parts = append(req.Messages[0].Parts, stretto.Media("application/pdf", pdf))
	req.Messages[2].Parts = append(req.Messages[2].Parts, stretto.Part{Type: stretto.PartMedia, Call: "c1", MediaType: "image/png", Data: image})
	eachAPI(t, func(t *testing.T, api string) {
		requireInOrder(t, sent(t, api, setup{}, req).Raw,
			[]string{"application/pdf", base64.StdEncoding.EncodeToString(pdf), "image/png", base64.StdEncoding.EncodeToString(image)})
	})
}

func TestAToolLoopWithSignedReasoningRunsOnTheScriptedServer(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := strettotest.NewServer(strettotest.Sequence(
			strettotest.Reply{strettotest.Reasoning("Two ports."), strettotest.Text("Looking."), strettotest.Call("tide", json.RawMessage(brest)), strettotest.Call("tide", json.RawMessage(cork))},
			strettotest.Reply{strettotest.Text("At 14:05.")},
		))
		defer server.Close()
		m := setup{url: server.BaseURL(api), reasoning: "low"}.open(api)
		first := collect(t, m, ask("tide"))
		require.NoError(t, first.err)
		require.Len(t, first.calls(), 2)
		assert.Equal(t, "Two ports.", first.text(stretto.PartReasoning))
		second := collect(t, m, answered(ask("tide"), first.parts...))
		require.NoError(t, second.err)
		assert.Equal(t, "At 14:05.", second.text(stretto.PartText))
	})
}

// BenchmarkRequest sends about 200,000 tokens and reads a short reply, in process.
func BenchmarkRequest(b *testing.B) {
	req := ask("tide")
	for i := range 100 {
		req = answered(req, words("Looking."), call(fmt.Sprint("c", i), nil))
		req.Messages[len(req.Messages)-1].Parts[0].Text = strings.Repeat("High water at 14:05, 6.9 metres\n", 256)
	}
	for _, api := range apis {
		m := setup{}.answering(func(*http.Request) io.Reader { return strings.NewReader(hello[api]) }).open(api)
		b.Run(api, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, collect(b, m, req).err)
			}
		})
	}
}
