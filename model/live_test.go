package model_test

import (
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestLiveAModelCallsAToolAndReadsItsResult(t *testing.T) {
	models := map[string]string{messagesAPI: "claude-haiku-4-5", chatAPI: "gpt-4.1-mini", responsesAPI: "gpt-5-mini", geminiAPI: "gemini-flash-latest"}
	eachAPI(t, func(t *testing.T, api string) {
		if os.Getenv(keyVariables[api]) == "" {
			t.Skipf("set %s to check against the live API", keyVariables[api])
		}
		s := setup{model: cmp.Or(os.Getenv("STRETTO_LIVE_"+strings.ToUpper(strings.ReplaceAll(api, "-", "_"))), models[api])}
		if api != chatAPI {
			s.reasoning = "low"
		}
		m := s.open(api)
		req := stretto.ModelRequest{
			Instructions: "Use the tool, then give the time exactly as the tool did.",
			Messages:     []stretto.Message{user("When is high water at Brest today?")},
			Tools: []stretto.ToolSpec{{
				Name: "tide", Description: "Gives today's high water at a port.",
				Schema: json.RawMessage(`{"type":"object","properties":{"port":{"type":"string"}},"required":["port"]}`),
			}},
		}
		first := collect(t, m, req)
		require.NoError(t, first.err)
		require.NotEmpty(t, first.calls())
		assert.Contains(t, string(first.calls()[0].Arguments), "Brest")
		assert.Positive(t, first.usage.Output)

		second := collect(t, m, answered(req, first.parts...))
		require.NoError(t, second.err)
		assert.Contains(t, second.text(stretto.PartText), "14:05")
	})
}
