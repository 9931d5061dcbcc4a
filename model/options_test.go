package model_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
)

func withImage() stretto.ModelRequest {
	req := answered(answered(ask("tide"), call("c1", nil)), call("c2", nil))
	req.Instructions = "Be brief."
	req.Messages[4].Parts = append(req.Messages[4].Parts, stretto.Part{Type: stretto.PartMedia, Call: "c2", MediaType: "image/png", Data: []byte("png")})
	return req
}

func TestAPlainRequestHasNoneOfOurExtras(t *testing.T) {
	for _, c := range []struct {
		api, provider, model string
		extras               []string
	}{
		{messagesAPI, "", claude, []string{"cache_control", "display", "json_schema"}},
		{chatAPI, "", gpt, []string{"stream_options", "response_format"}},
		{chatAPI, "openrouter", "anthropic/claude-sonnet-5.5", []string{"cache_control"}},
		{responsesAPI, "", gpt, []string{"summary", "include", "json_schema"}},
		{geminiAPI, "", gemini3, []string{"includeThoughts", "responseJsonSchema", "responseMimeType"}},
	} {
		s, req := setup{provider: c.provider, model: c.model, reasoning: "low"}, withImage()
		req.Output = json.RawMessage(property(`{"type":"string"}`))
		full := sent(t, c.api, s, req).Raw
		req.Plain = true
		plain := sent(t, c.api, s, req).Raw
		for _, extra := range c.extras {
			assert.Contains(t, full, extra)
			assert.NotContains(t, plain, extra)
		}
		assert.Contains(t, strings.ToLower(plain), `"low"`, "the user's own setting stays")
	}
}

func TestEachModelIsToldHowMuchToThinkInWordsThatItTakes(t *testing.T) {
	const shown = `{"display":"summarized","type":"adaptive"}`
	for _, c := range []struct{ api, model, reasoning, want string }{
		{messagesAPI, claude, "", "[" + shown + "]"},
		{messagesAPI, claude, "minimal", "[" + shown + `,"low"]`},
		{messagesAPI, "claude-opus-4-8", "", `[]`},
		{messagesAPI, "claude-haiku-5-5", "none", `[{"type":"disabled"}]`},
		{messagesAPI, claude, "none", `[{"type":"between_tools"}]`},
		{messagesAPI, "claude-opus-5-5", "none", `["low"]`},
		{messagesAPI, "claude-fable-5", "none", `["low"]`},
		{responsesAPI, gpt, "none", `[{"effort":"none"}]`},
		{geminiAPI, "gemini-2.5-flash", "none", `[{"thinkingBudget":0}]`},
		{geminiAPI, "gemini-2.5-pro", "none", `[{"thinkingBudget":128}]`},
		{geminiAPI, "gemini-3.1-pro", "none", `[{"thinkingLevel":"LOW"}]`},
		{geminiAPI, gemini3, "max", `[{"includeThoughts":true,"thinkingLevel":"HIGH"}]`},
	} {
		body := sent(t, c.api, setup{model: c.model, reasoning: c.reasoning}, ask())
		assert.Equal(t, c.want, body.Get("[thinking,output_config.effort,reasoning,generationConfig.thinkingConfig]").Raw, c.model)
	}
}

func TestOnlyClaudeGetsCacheMarksThroughOpenRouter(t *testing.T) {
	body := sent(t, chatAPI, setup{provider: "openrouter", model: "anthropic/claude-sonnet-5.5"}, withImage())
	for _, message := range []string{"0", "3", "6"} {
		assert.Equal(t, "ephemeral", body.Get("messages."+message+".content.0.cache_control.type").Str, message)
	}
	assert.Equal(t, 3, strings.Count(body.Raw, "cache_control"))
	assert.NotContains(t, sent(t, chatAPI, setup{provider: "openrouter", model: "qwen/qwen3"}, withImage()).Raw, "cache_control")
}

func TestGeminiGetsAResultsMediaWhereTheModelTakesIt(t *testing.T) {
	for model, path := range map[string]string{gemini3: "contents.4.parts.0.functionResponse.parts.0", "gemini-2.5-flash": "contents.5.parts.1"} {
		body := sent(t, geminiAPI, setup{model: model}, withImage())
		assert.Equal(t, "image/png", body.Get(path+".inlineData.mimeType").Str, model)
		assert.Equal(t, 1, strings.Count(body.Raw, "inlineData"))
	}
}

func TestTextThatIsNotUnicodeIsSentAsUnicode(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		broken := call("c1", nil)
		broken.Arguments = json.RawMessage(`{"a":"fire \ud83d, \uDD25, \ud83d\udd25, \\ud83d, ` + "\xff" + `"}`)
		opaque := stretto.Part{Type: stretto.PartOpaque, Vendor: &stretto.VendorData{API: api, Data: json.RawMessage(`{"type":"note","text":"\ud83d"}`)}}
		req := answered(withSchema(property(`{"enum":["\ud83d"]}`)), words("\xff"), opaque, broken)
		arguments := sent(t, api, setup{}, req).Get(map[string]string{
			messagesAPI: "messages.1.content.2.input", chatAPI: "messages.1.tool_calls.0.function.arguments",
			responsesAPI: "input.3.arguments", geminiAPI: "contents.1.parts.2.functionCall.args",
		}[api])
		assert.Equal(t, "{\"a\":\"fire \uFFFD, \uFFFD, "+`\ud83d\udd25, \\ud83d, `+"\uFFFD\"}", arguments.String())
	})
}

func TestCallsWithoutTheirReasoningAndVendorDataStillGoBack(t *testing.T) {
	req := answered(ask("tide"), stretto.Part{Type: stretto.PartReasoning, Text: "Hm."}, stretto.Part{Type: stretto.PartOpaque}, call("c1", nil))
	for _, c := range []struct{ api, model, path, want string }{
		{messagesAPI, "claude-haiku-4-5", "[thinking,messages.1.content.#]", "[1]"},
		{responsesAPI, gpt, "input.1.[type,id]", `["function_call"]`},
		{geminiAPI, gemini3, "contents.1.parts.0.thoughtSignature", `"skip_thought_signature_validator"`},
		{chatAPI, gemini3, "messages.1.tool_calls.0.extra_content.google.thought_signature", `"skip_thought_signature_validator"`},
		{chatAPI, "deepseek-reasoner", "messages.1.reasoning_content", `" "`},
		{chatAPI, "kimi-k2.5", "messages.1.reasoning_content", `" "`},
	} {
		assert.Equal(t, c.want, sent(t, c.api, setup{model: c.model, reasoning: "high"}, req).Get(c.path).Raw, c.model)
	}
}

func TestLlamaCppGetsAnAnswersSchemaInTheFieldThatItReads(t *testing.T) {
	req := ask()
	req.Output = json.RawMessage(property(`{"type":"string"}`))
	for provider, want := range map[string]bool{"llama.cpp": true, "vllm": false} {
		assert.Equal(t, want, sent(t, responsesAPI, setup{provider: provider}, req).Get(answerSchema[chatAPI]).Exists(), provider)
	}
}
