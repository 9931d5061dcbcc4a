package model_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
)

var (
	vendors      = map[string]string{messagesAPI: "anthropic", chatAPI: "openai", responsesAPI: "openai", geminiAPI: "gemini"}
	keyVariables = map[string]string{messagesAPI: "ANTHROPIC_API_KEY", chatAPI: "OPENAI_API_KEY", responsesAPI: "OPENAI_API_KEY", geminiAPI: "GEMINI_API_KEY"}
)

func clearEnvironment(t *testing.T) {
	for _, name := range strings.Fields(`ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_PROFILE ANTHROPIC_FEDERATION_RULE_ID
		ANTHROPIC_BASE_URL OPENAI_API_KEY OPENAI_BASE_URL GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GEMINI_BASE_URL
		GOOGLE_GENAI_USE_VERTEXAI GOOGLE_GENAI_USE_ENTERPRISE`) {
		t.Setenv(name, "")
	}
}

func TestStatusesAreClassifiedAndNeverRetriedHere(t *testing.T) {
	const body = `{"error":{"message":"The vendor's\nwords"}}`
	for name, c := range map[string]struct {
		header, value, body string
		want                stretto.ModelError
	}{
		"400":            {body: body, want: stretto.ModelError{Status: 400}},
		"401":            {body: body, want: stretto.ModelError{Status: 401}},
		"plain text":     {body: "The vendor's words", want: stretto.ModelError{Status: 422}},
		"in a list":      {body: "[" + body + "]", want: stretto.ModelError{Status: 403}},
		"408":            {body: body, want: stretto.ModelError{Status: 408, Retryable: true}},
		"409":            {body: body, want: stretto.ModelError{Status: 409, Retryable: true}},
		"529":            {body: body, want: stretto.ModelError{Status: 529, Retryable: true}},
		"retry-after":    {"Retry-After", "7", body, stretto.ModelError{Status: 429, Retryable: true, RetryAfter: 7 * time.Second}},
		"retry-after-ms": {"Retry-After-Ms", "1500", body, stretto.ModelError{Status: 429, Retryable: true, RetryAfter: 1500 * time.Millisecond}},
		"should retry":   {"X-Should-Retry", "true", body, stretto.ModelError{Status: 400, Retryable: true}},
		"should not":     {"X-Should-Retry", "false", body, stretto.ModelError{Status: 503}},
		"retry info":     {body: `{"error":{"message":"The vendor's words","details":[{"retryDelay":"3s"}]}}`, want: stretto.ModelError{Status: 429, Retryable: true, RetryAfter: 3 * time.Second}},
		"overflow":       {body: `{"error":{"message":"The vendor's words","code":"context_length_exceeded"}}`, want: stretto.ModelError{Status: 400, Message: " (context_length_exceeded)", Overflow: true}},
	} {
		t.Run(name, func(t *testing.T) {
			eachAPI(t, func(t *testing.T, api string) {
				var requests atomic.Int32
				url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
					requests.Add(1)
					if c.header != "" {
						w.Header().Set(c.header, c.value)
					}
					w.WriteHeader(c.want.Status)
					fmt.Fprint(w, c.body)
				})
				want := c.want
				want.Model, want.Message = vendors[api]+"/m", "The vendor's words"+want.Message
				assert.Equal(t, &want, collect(t, setup{url: url}.open(api), ask()).failure(t))
				assert.EqualValues(t, 1, requests.Load())
			})
		})
	}
}

func TestNotFoundNamesTheURLWithoutItsCredentialsOrQuery(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		url := serve(t, http.NotFound)
		e := collect(t, setup{url: strings.Replace(url, "://", "://user:hunter2@", 1)}.open(api), ask()).failure(t)
		assert.Regexp(t, `^`+url+`/[^?]+ answered: 404 page not found$`, e.Message)
	})
}

func TestEachVendorsWordsForOverflowAreKnown(t *testing.T) {
	for _, message := range []string{
		"prompt is too long: 210000 tokens > 200000 maximum", "Prompt too long", "This model's maximum context length is 8192 tokens",
		"The input token count (1200000) exceeds the maximum number of tokens allowed", "exceed_context_size_error",
	} {
		e := play(t, chatAPI, ask(), frame(fmt.Sprintf(`{"error":{"message":%q}}`, message))).failure(t)
		assert.True(t, e.Overflow && !e.Retryable, message)
	}
}

func TestBadConfigurationFailsAtOnceAndSaysWhatToDo(t *testing.T) {
	clearEnvironment(t)
	offline := &http.Client{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		t.Error("a request was sent")
		return nil, io.EOF
	})}
	eachAPI(t, func(t *testing.T, api string) {
		for want, s := range map[string]setup{
			"set " + keyVariables[api]: {},
			"must start with http://":  {url: "localhost:11434"},
			"line break":               {key: "one\ntwo"},
			"X-Team":                   {key: "k", headers: map[string]string{"X-Team": "a\r\nb"}},
			"cannot encode":            {key: "k", body: map[string]any{"f": func() {}}},
		} {
			s.client = offline
			e := collect(t, s.open(api), ask()).failure(t)
			assert.Contains(t, e.Message, want)
			assert.False(t, e.Retryable)
		}
	})
}

func TestAnUnreachableServerIsNamedAndRetryable(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		server := httptest.NewServer(nil)
		server.Close()
		m := setup{url: server.URL, provider: "local"}.open(api)
		assert.Equal(t, "local/m", fmt.Sprint(m))
		e := collect(t, m, ask()).failure(t)
		assert.True(t, e.Retryable)
		assert.True(t, e.Unreachable)
		assert.Contains(t, e.Error(), "local/m: cannot reach "+server.URL)
		assert.Contains(t, e.Message, "check that the server is running")
	})
}

func TestAPageThatIsNoStreamPointsAtTheBaseURL(t *testing.T) {
	assert.Contains(t, play(t, chatAPI, ask(), []string{"<html>Welcome</html>"}).failure(t).Message, "check the base URL")
}

func TestAKeyFromTheEnvironmentGoesOnlyToItsVendor(t *testing.T) {
	const key = "key-from-the-environment"
	eachAPI(t, func(t *testing.T, api string) {
		clearEnvironment(t)
		t.Setenv(keyVariables[api], key)
		for provider, allowed := range map[string]bool{"": true, vendors[api]: true, "ollama": false} {
			seen := make(chan string, 1)
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				seen <- fmt.Sprint(r.URL, r.Header)
				fmt.Fprint(w, hello[api])
			})
			require.NoError(t, collect(t, setup{url: url, provider: provider}.open(api), ask()).err)
			assert.Equal(t, allowed, strings.Contains(<-seen, key), "provider %q", provider)
		}
	})
}

func TestCredentialsStayOutOfErrorsAndRedirects(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		s := setup{key: "secret-key-" + api, headers: map[string]string{"X-Gateway-Token": "secret-token-" + api}}
		s.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, fmt.Sprint(r.Header), http.StatusUnauthorized)
		})
		message := collect(t, s.open(api), ask()).failure(t).Message
		assert.NotContains(t, message, "secret-")
		assert.Equal(t, 2, strings.Count(message, "[redacted]"))

		elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
		s.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		})
		assert.False(t, collect(t, s.open(api), ask()).failure(t).Retryable)
	})
}

func TestTheSDKsOwnOptionsApply(t *testing.T) {
	clearEnvironment(t)
	seen := make(chan *http.Request, 1)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		http.Error(w, fmt.Sprint(r.Header), http.StatusServiceUnavailable)
	})
	for path, m := range map[string]stretto.Model{
		"/v1/messages": anthropic.New("m", anthropic.Options{SDK: []anthropicoption.RequestOption{
			anthropicoption.WithBaseURL(url), anthropicoption.WithHeader("X-Team", "tides"), anthropicoption.WithMaxRetries(3),
			anthropicoption.WithAPIKey("sdk-key-one"),
		}}),
		"/responses": openai.NewResponses("m", openai.Options{SDK: []openaioption.RequestOption{
			openaioption.WithBaseURL(url), openaioption.WithHeader("X-Team", "tides"), openaioption.WithMaxRetries(3),
			openaioption.WithAPIKey("sdk-key-two"),
		}}),
		"/v1beta1/projects/p/locations/l/publishers/google/models/m:streamGenerateContent?alt=sse": gemini.New("m", gemini.Options{SDK: &genai.ClientConfig{
			Backend: genai.BackendVertexAI, Project: "p", Location: "l", HTTPClient: &http.Client{},
			HTTPOptions: genai.HTTPOptions{BaseURL: url, Headers: http.Header{"X-Team": {"tides"}}},
		}}),
	} {
		e := collect(t, m, ask()).failure(t)
		require.Equal(t, http.StatusServiceUnavailable, e.Status)
		assert.NotContains(t, e.Message, "sdk-key")
		r := <-seen
		assert.Equal(t, path, r.URL.String())
		assert.Equal(t, "tides", r.Header.Get("X-Team"))
	}
}

// hang sends a beginning and then waits for the client to go away.
func hang(beginning string, gone chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if beginning != "" {
			fmt.Fprint(w, beginning)
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
		gone <- struct{}{}
	}
}

func firstEvent(api string) string { return strings.SplitAfter(hello[api], "\n\n")[0] }

func TestAStalledStreamIsRetryable(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		keepAlive := func(w http.ResponseWriter, r *http.Request) {
			for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
				fmt.Fprint(w, ": waiting\n\n")
				w.(http.Flusher).Flush()
			}
		}
		gone := make(chan struct{}, 2)
		for _, handler := range []http.HandlerFunc{hang("", gone), hang(firstEvent(api), gone), keepAlive} {
			e := collect(t, setup{url: serve(t, handler), stall: 30 * time.Millisecond}.open(api), ask()).failure(t)
			assert.Contains(t, e.Message, "stalled")
			assert.True(t, e.Retryable)
		}
	})
}

func TestCancellingOrLeavingAStreamClosesIt(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		gone := make(chan struct{}, 2)
		m := setup{url: serve(t, hang(firstEvent(api), gone))}.open(api)
		for range m.Stream(t.Context(), ask()) {
			break
		}
		<-gone

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		for _, last = range m.Stream(ctx, ask()) {
			cancel()
		}
		require.ErrorIs(t, last, context.Canceled)
		<-gone
	})
}

func TestAConnectionIsReusedThoughItsBodyEndsLate(t *testing.T) {
	for _, api := range []string{messagesAPI, chatAPI, responsesAPI} {
		release, idle := make(chan struct{}), make(chan error, 1)
		m := setup{url: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, hello[api])
			w.(http.Flusher).Flush()
			<-release
		})}.open(api)
		for i := range 2 {
			ctx, cancel := context.WithCancel(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
				GotConn:     func(c httptrace.GotConnInfo) { assert.Equal(t, i > 0, c.Reused) },
				PutIdleConn: func(err error) { idle <- err },
			}))
			for _, err := range m.Stream(ctx, ask()) {
				require.NoError(t, err)
			}
			cancel()
			release <- struct{}{}
			require.NoError(t, <-idle)
		}
	}
}

func TestOpenStreamsHoldLittleMemory(t *testing.T) {
	const streams = 200
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	eachAPI(t, func(t *testing.T, api string) {
		m := setup{url: serve(t, hang(firstEvent(api), make(chan struct{}, streams)))}.open(api)
		ctx, cancel := context.WithCancel(t.Context())
		before := heap()
		var all sync.WaitGroup
		begun := make(chan error, 2*streams)
		for range streams {
			all.Go(func() {
				for _, err := range m.Stream(ctx, ask()) {
					begun <- err
				}
			})
		}
		for range streams {
			assert.NoError(t, <-begun)
		}
		assert.Less(t, (heap()-before)/streams, int64(256<<10), "bytes for each stream, the server's included")
		cancel()
		all.Wait()
	})
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestEndlessInputFailsForGood(t *testing.T) {
	filler := strings.Repeat("x", 1000)
	one := func(event string) string { return frame(event)[0] }
	for name, c := range map[string]struct{ api, first, again, want string }{
		"anthropic arguments": {messagesAPI, one(toolUse(0)), one(input(0, filler)), "arguments are longer than the limit of 5000 bytes"},
		"chat arguments":      {chatAPI, one(toolDelta(0, "a", "tide", `{"a":"`)), one(toolDelta(0, "", "", filler)), "arguments are longer"},
		"chat nesting":        {chatAPI, one(toolDelta(0, "a", "tide", head)), one(toolDelta(0, "", "", "[[[[")), "arguments are longer"},
		"responses arguments": {responsesAPI, one(added(0, "a")), one(argumentsDelta(0, filler)), "arguments are longer"},
		"gemini arguments":    {geminiAPI, one(function(`{"name":"tide","willContinue":true}`)), one(function(`{"partialArgs":[{"jsonPath":"$.a","stringValue":"` + filler + `"}],"willContinue":true}`)), "arguments are longer"},
		"whole arguments":     {geminiAPI, "", one(function(`{"name":"tide","args":{"a":"` + strings.Repeat(filler, 6) + `"}}`)), "arguments are longer"},
		"a name":              {chatAPI, one(toolDelta(0, "a", "y", "")), one(toolDelta(0, "", "x", "")), "name does not end"},
		"unsealed calls":      {chatAPI, "", one(toolDelta(none, "", "tide", "")) + one(toolDelta(none, "", "moon", "")), "more than 4096 tool calls"},
		"a line":              {chatAPI, "data: ", filler, "event in the stream is longer"},
		"an event":            {chatAPI, "data: [\n", `data: "` + filler + "\",\n", "event in the stream is longer"},
		"comments":            {chatAPI, "", ": waiting\n\n", "does not end"},
		"pings":               {messagesAPI, "", one(`{"type":"ping"}`), "does not end"},
		"a signature":         {messagesAPI, one(blockStart(0, `{"type":"thinking"}`)), one(`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"` + filler + `"}}`), "reply is longer"},
		"a refusal":           {chatAPI, "", one(delta(`{"refusal":"` + filler + `"}`)), "reply is longer"},
	} {
		t.Run(name, func(t *testing.T) {
			m := setup{}.answering(func(*http.Request) io.Reader {
				return io.MultiReader(strings.NewReader(c.first), &endless{text: c.again})
			}).open(c.api)
			req := ask("tide", "moon")
			req.MaxArgumentBytes = 5000
			r := collect(t, m, req)
			assert.Contains(t, r.failure(t).Message, c.want)
			assert.False(t, r.failure(t).Retryable)
			assert.Empty(t, r.calls())
		})
	}
}

func TestAnEndlessErrorBodyIsCut(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.Copy(w, &endless{text: strings.Repeat("no ", 1000)})
		})
		e := collect(t, setup{url: url}.open(api), ask()).failure(t)
		assert.Equal(t, http.StatusBadRequest, e.Status)
		assert.Less(t, len(e.Message), 4096)
	})
}

func TestAnAdapterCompilesOnlyItsOwnSDK(t *testing.T) {
	sdks := map[string]string{"./anthropic": "anthropic-sdk-go", "./openai": "openai-go", "./gemini": "google.golang.org/genai"}
	for adapter := range sdks {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", adapter).Output()
		require.NoError(t, err)
		for owner, sdk := range sdks {
			assert.Equal(t, owner == adapter, strings.Contains(string(deps), sdk), "%s and %s", adapter, sdk)
		}
	}
}
