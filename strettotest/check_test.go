package strettotest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/stretto/stretto/strettotest"
)

var wellFormed = map[string]string{
	st.Anthropic: `{"model":"m","max_tokens":9,"tools":[{"name":"t"}],"messages":[{"role":"user","content":"hi"},
		{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"sig"},{"type":"text","text":"so"},
			{"type":"tool_use","id":"a","name":"t","input":{}},{"type":"tool_use","id":"b","name":"t","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a"},{"type":"tool_result","tool_use_id":"b"}]}]}`,
	st.OpenAIChat: `{"model":"m","messages":[{"role":"user","content":"hi"},
		{"role":"assistant","tool_calls":[{"id":"abcdefghi","function":{"name":"t","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"abcdefghi","content":""},{"role":"user","content":"more"}]}`,
	st.OpenAIResponses: `{"model":"m","store":false,"input":[{"role":"user","content":[{"type":"input_text","text":"hi"}]},
		{"type":"reasoning","id":"rs","encrypted_content":"sig"},{"type":"function_call","call_id":"a","name":"t","arguments":"{}"},
		{"type":"function_call_output","call_id":"a","output":"ok"}]}`,
	st.Gemini: `{"contents":[{"role":"user","parts":[{"text":"hi"}]},
		{"role":"model","parts":[{"functionCall":{"name":"t"},"thoughtSignature":"sig"},{"functionCall":{"name":"u"}}]},
		{"role":"user","parts":[{"functionResponse":{"name":"t","response":{}}},{"functionResponse":{"name":"u","response":{}}}]}]}`,
}

func TestEachFaultInAWellFormedRequestIsRefused(t *testing.T) {
	const misplacedSignature = `"c2NyaXB0AAAA"`
	for _, c := range []struct{ api, old, replacement, want string }{
		{st.Anthropic, `,{"type":"tool_result","tool_use_id":"b"}`, ``, `"b" to t has no result`},
		{st.Anthropic, `"tool_use_id":"b"`, `"tool_use_id":"a"`, "no open call"},
		{st.Anthropic, `[{"type":"tool_result"`, `[{"type":"text","text":"x"},{"type":"tool_result"`, "must come first"},
		{st.Anthropic, `"so"`, `" \n"`, "blank"},
		{st.Anthropic, `"hi"`, `[]`, "empty"},
		{st.Anthropic, `"b"`, `"a"`, "unique"},
		{st.Anthropic, `"b"`, `"b:1"`, "must match"},
		{st.Anthropic, `"input":{}`, `"input":[]`, "object"},
		{st.Anthropic, `"sig"`, `""`, "unchanged"},
		{st.Anthropic, `"sig"`, misplacedSignature, "unchanged"},
		{st.Anthropic, `{"name":"t"}`, `{"name":"files.read"}`, "must match"},
		{st.Anthropic, `"so"`, `"fire \ud83d"`, "surrogate"},
		{st.Anthropic, `"so"`, "\"\xff\"", "UTF-8"},
		{st.Anthropic, `{"name":"t"}`, `{"name":"t","input_schema":{"type":"object","oneOf":[{}]}}`, "top level"},
		{st.Anthropic, `{"name":"t"}`, `{"name":"t","input_schema":{"type":"object","properties":{"SentAt<":{}}}}`, "property key"},
		{st.Anthropic, `{"name":"t"}`, `{"name":"t","input_schema":{"type":"object","properties":{"a":{"exclusiveMinimum":true}}}}`, "2020-12"},
		{st.Anthropic, `"m",`, `"m","output_config":{"format":{"schema":{"type":"object"}}},`, "additionalProperties"},
		{st.OpenAIChat, `"{}"`, `"{\"a\":\"\\ud83d\"}"`, "surrogate"},
		{st.OpenAIChat, `"m",`, `"m","tools":[{"function":{"name":"t","parameters":{"type":"object"}}}],`, "missing properties"},
		{st.OpenAIResponses, `"m",`, `"m","tools":[{"parameters":{"type":"object","properties":{"a":{"type":"array"}}}}],`, "missing items"},
		{st.OpenAIResponses, `"m",`, `"m","text":{"format":{"strict":true,"schema":{"properties":{"a":{}}}}},`, "must be required"},
		{st.Gemini, `{"contents"`, `{"tools":[{"functionDeclarations":[{"name":"t","parametersJsonSchema":{"type":"object","required":["a"]}}]}],"contents"`, "not defined"},
		{st.OpenAIChat, `{"role":"tool"`, `{"role":"user","content":"x"},{"role":"tool"`, "no result"},
		{st.OpenAIChat, `abcdefghi`, strings.Repeat("a", 41), "40 characters"},
		{st.OpenAIChat, `,"content":""`, ``, "content is required"},
		{st.OpenAIChat, `"m"`, `"mistral-small-latest"`, "may not follow"},
		{st.OpenAIChat, `"m"`, `"deepseek-reasoner"`, "reasoning_content"},
		{st.OpenAIResponses, `"sig"`, `""`, "encrypted_content"},
		{st.OpenAIResponses, `"sig"`, misplacedSignature, "another item"},
		{st.OpenAIResponses, `"sig"},`, `"sig"},{"role":"user","content":"x"},`, "followed it"},
		{st.OpenAIResponses, `"a"`, `"` + strings.Repeat("a", 65) + `"`, "64 characters"},
		{st.OpenAIResponses, `"ok"}`, `"ok"},{"type":"function_call_output","call_id":"a","output":"ok"}`, "no open call"},
		{st.OpenAIResponses, `input_text`, `output_text`, "not valid for the role"},
		{st.Gemini, `,{"functionResponse":{"name":"u","response":{}}}`, ``, "no result"},
		{st.Gemini, `"sig"},`, `"sig"}]},{"role":"model","parts":[`, "no result"},
		{st.Gemini, `"sig"`, misplacedSignature, "the part that carried it"},
		{st.Gemini, `[{"text":"hi"}]`, `[]`, "empty"},
	} {
		require.NoError(t, st.CheckRequest(c.api, []byte(wellFormed[c.api])))
		body := strings.ReplaceAll(wellFormed[c.api], c.old, c.replacement)
		require.ErrorContains(t, st.CheckRequest(c.api, []byte(body)), c.want, body)
	}
	require.ErrorContains(t, st.CheckRequest("other", nil), "unknown API")
}
