package model_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

// saying is a whole reply whose text comes in these pieces.
func saying(api string, pieces ...string) []string {
	format := map[string]string{
		messagesAPI: `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":%q}}`, chatAPI: delta(`{"content":%q}`),
		responsesAPI: `{"type":"response.output_text.delta","output_index":0,"delta":%q}`, geminiAPI: candidate(`{"text":%q}`),
	}[api]
	var all []string
	for _, piece := range pieces {
		all = append(all, fmt.Sprintf(format, piece))
	}
	return frame(append(all, map[string]string{
		messagesAPI: stopWith("end_turn"), chatAPI: finish("stop"), responsesAPI: completed(), geminiAPI: finishWith("STOP"),
	}[api])...)
}

func TestAThinkTagAtTheStartIsReasoningHoweverItIsSplit(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, c := range []struct{ whole, reasoning, text string }{
			{"\n<think>\na < b </t</think>\n\n{} <think>", "a < b </t", "{} <think>"},
			{"<think>\n\n</think>\n\nHi", "", "Hi"},
			{"<think>cut </thi", "cut </thi", ""},
			{" <thing>", "", " <thing>"},
			{"<thi", "", "<thi"},
			{"Say <think>a</think>", "", "Say <think>a</think>"},
		} {
			for size := 1; size <= len(c.whole); size++ {
				var pieces []string
				for piece := range slices.Chunk([]byte(c.whole), size) {
					pieces = append(pieces, string(piece))
				}
				r := play(t, api, ask(), saying(api, pieces...))
				require.NoError(t, r.err)
				assert.Equal(t, [2]string{c.reasoning, c.text}, [2]string{r.text(stretto.PartReasoning), r.text(stretto.PartText)}, "%q", pieces)
			}
		}
	})
}

func TestACallThatIsSentTwiceRunsOnce(t *testing.T) {
	const spaced = `{ "port": "Brest" }`
	use := func(i int, id, arguments string) string {
		return blockStart(i, fmt.Sprintf(`{"type":"tool_use","id":%q,"name":"tide","input":%s}`, id, arguments))
	}
	part := func(id, arguments string) string {
		return function(fmt.Sprintf(`{"id":%q,"name":"tide","args":%s}`, id, arguments))
	}
	item := func(i int, id, arguments string) string {
		return itemEvent("done", i, callItem(id, arguments, "completed"))
	}
	streams := map[string][]string{
		messagesAPI:  {use(0, "a", brest), use(1, "a", spaced), use(2, "a", cork), use(3, "b", brest), stopWith("tool_use")},
		chatAPI:      {toolDelta(0, "a", "tide", brest), toolDelta(1, "a", "tide", spaced), toolDelta(2, "a", "tide", cork), toolDelta(3, "b", "tide", brest), finish("stop")},
		responsesAPI: {item(0, "a", brest), item(1, "a", spaced), item(2, "a", cork), item(3, "b", brest), completed()},
		geminiAPI:    {part("a", brest), part("a", spaced), part("a", cork), part("b", brest), finishWith("STOP")},
	}
	eachAPI(t, func(t *testing.T, api string) {
		r := play(t, api, ask("tide"), frame(streams[api]...))
		require.NoError(t, r.err)
		var got []string
		for _, c := range r.calls() {
			got = append(got, string(c.Arguments))
		}
		assert.Equal(t, []string{brest, cork, brest}, got)
	})
}

func TestAnErrorLineFailsTheReplyInTheServersWords(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, line := range []string{`{"error":{"message":"out of cache slots"}}`, `{"code":503,"message":"out of cache slots"}`, "out of cache slots"} {
			e := play(t, api, ask(), []string{saying(api, "Half")[0], "error: " + line + "\n\n", frame(done)[0]}).failure(t)
			assert.Equal(t, "out of cache slots", e.Message)
			assert.True(t, e.Retryable)
		}
	})
}

func TestAnErrorsWordsOverruleItsStatus(t *testing.T) {
	const retry, refusal, overflow = "retry", "refusal", "overflow"
	for _, c := range []struct {
		status              int
		code, message, want string
	}{
		{400, "tool_use_failed", "Failed to call a function.", retry},
		{200, "tool_use_failed", "Failed to call a function.", retry},
		{200, "invalid_image", "That will not do.", refusal},
		{200, "image_too_large", "That will not do.", refusal},
		{500, "", "image input is not supported - hint: provide the mmproj", refusal},
		{500, "", "Failed to parse tool call arguments as JSON", retry},
		{429, "insufficient_quota", "You exceeded your current quota.", refusal},
		{429, "1113", "Insufficient balance or no resource package.", refusal},
		{429, "", "Your prepayment credits are depleted.", refusal},
		{429, "", "You exceeded your current quota, please check your plan and billing details. limit: 10, retry in 3s", retry},
		{429, "", "Too many input tokens, please wait.", retry},
		{429, "", "Request too large for gpt-5.5 on tokens per min (TPM): Limit 30000, Requested 50000.", overflow},
		{400, "", "Your request exceeded model token limit: 262144", overflow},
		{400, "", "The prompt (length 9000) is longer than the maximum model length of 8192.", overflow},
		{400, "", "Trying to keep the first 9000 tokens when context the overflows.", overflow},
		{500, "", "Context size has been exceeded.", overflow},
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"error":{"message":%q,"code":%q}}`, c.message, c.code)
		})
		e := collect(t, setup{url: url}.open(responsesAPI), ask()).failure(t)
		assert.Equal(t, [2]bool{c.want == retry, c.want == overflow}, [2]bool{e.Retryable, e.Overflow}, c.message)
		assert.Contains(t, e.Message, c.message)
		assert.False(t, e.Unreachable)
		if len(c.code) > 4 {
			assert.Contains(t, e.Message, c.code)
		}
	}
}

func TestAResponseThatUsedAllItsTokensWasCutOffThoughItIsCalledCompleted(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, firstEvent(responsesAPI), frame(`{"type":"response.completed","response":{"status":"completed","usage":{"output_tokens":4}}}`)[0])
	})
	for limit, want := range map[int]stretto.StopReason{0: stretto.StopEnd, 4: stretto.StopLength, 5: stretto.StopEnd} {
		assert.Equal(t, want, collect(t, setup{url: url, maxTokens: limit}.open(responsesAPI), ask()).stop, limit)
	}
}
