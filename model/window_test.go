package model_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func window(ctx context.Context, m stretto.Model) int {
	return m.(interface{ ContextWindow(context.Context) int }).ContextWindow(ctx)
}

// localServer answers as all the local servers do, and counts the questions that are no model request.
func localServer(t *testing.T, api, header, first string) (baseURL string, questions *atomic.Int32) {
	var loaded atomic.Bool
	questions = new(atomic.Int32)
	baseURL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer, isQuestion := map[string]string{
			"/props?model=m": `{"default_generation_settings":{"n_ctx":1024}}`,
			"/v1/models":     `{"data":[{"id":"other","max_model_len":1},{"id":"m","max_model_len":8192}]}`,
			"/api/v0/models": `{"data":[{"id":"m","max_context_length":131072,"loaded_context_length":2048}]}`,
			"/api/ps":        `{"models":[{"name":"other:latest","context_length":1}]}`,
			"/api/generate":  `{"done_reason":"load"}`,
		}[r.URL.String()]
		if !isQuestion {
			w.Header().Set("Server", header)
			fmt.Fprint(w, frame(first)[0], hello[api])
			return
		}
		questions.Add(1)
		assert.Equal(t, "Bearer local-key", r.Header.Get("Authorization"))
		if r.URL.Path == "/api/generate" {
			loaded.Store(true)
		} else if r.URL.Path == "/api/ps" && loaded.Load() {
			answer = `{"models":[{"name":"m:latest","context_length":4096}]}`
		}
		fmt.Fprint(w, answer)
	})
	if strings.HasPrefix(api, "openai") {
		baseURL += "/v1"
	}
	return baseURL, questions
}

func TestALocalServerIsAskedOnceForTheWindowThatItLoaded(t *testing.T) {
	for _, api := range []string{messagesAPI, chatAPI, responsesAPI} {
		for provider, want := range map[string]int{"ollama": 4096, "llama.cpp": 1024, "llamacpp": 1024, "vllm": 8192, "lm-studio": 2048} {
			url, questions := localServer(t, api, "", "{}")
			m := setup{url: url, provider: provider, key: "local-key"}.open(api)
			assert.Equal(t, want, window(t.Context(), m), provider)
			asked := questions.Load()
			require.NoError(t, collect(t, m, ask()).err)
			assert.Equal(t, want, window(t.Context(), m), provider)
			assert.Equal(t, asked, questions.Load())
		}
	}
}

func TestAServerIsAskedNothingUntilItSaysWhatItIs(t *testing.T) {
	for _, c := range []struct {
		header, fingerprint string
		want                int
	}{{"llama.cpp", "", 1024}, {"", "b7010-c27efd2bd", 1024}, {"", "fp_ollama", 4096}, {"uvicorn", "fp_05df423bab", 0}} {
		url, questions := localServer(t, chatAPI, c.header, fmt.Sprintf(`{"system_fingerprint":%q}`, c.fingerprint))
		m := setup{url: url, provider: "local", key: "local-key"}.open(chatAPI)
		assert.Zero(t, window(t.Context(), m))
		assert.Zero(t, questions.Load())
		require.NoError(t, collect(t, m, ask()).err)
		assert.Equal(t, c.want, window(t.Context(), m))
		assert.Equal(t, c.want > 0, questions.Load() > 0)
	}
}

func TestAQuestionAboutTheWindowFollowsNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) })
	assert.Zero(t, window(t.Context(), setup{url: url, provider: "vllm", key: "local-key", client: &http.Client{}}.open(chatAPI)))
}

func TestASlowAnswerAboutTheWindowHoldsNobodyUpAndServesLater(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan struct{})
	m := setup{provider: "vllm", url: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-answer
		fmt.Fprint(w, `{"data":[{"id":"m","max_model_len":8192}]}`)
	})}.open(chatAPI)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-asked; cancel() }()
	assert.Zero(t, window(ctx, m))
	close(answer)
	assert.Equal(t, 8192, window(t.Context(), m))
}
