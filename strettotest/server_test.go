package strettotest_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

var hello = map[string]struct{ path, body string }{
	st.Anthropic:       {"/v1/messages", `{"model":"m","max_tokens":9,"stream":true,"messages":[{"role":"user","content":"hi"}]}`},
	st.OpenAIChat:      {"/v1/chat/completions", `{"model":"m","stream":true,"stream_options":{"include_usage":true},"messages":[{"role":"user","content":"hi"}]}`},
	st.OpenAIResponses: {"/v1/responses", `{"model":"m","stream":true,"input":"hi"}`},
	st.Gemini:          {"/v1beta/models/m:streamGenerateContent?alt=sse", `{"contents":[{"parts":[{"text":"hi"}]}]}`},
}

func serve(t *testing.T, script st.Script) *st.Server {
	s := st.NewServer(script)
	t.Cleanup(s.Close)
	return s
}

// timeline notes what has been sent at each flush.
type timeline struct {
	*httptest.ResponseRecorder
	start time.Time
	sent  map[time.Duration]string
}

func (w *timeline) Flush() {
	w.sent[time.Since(w.start)] += w.Body.String()
	w.Body.Reset()
}

// play returns what is sent at each moment of a fake clock.
func play(t *testing.T, api string, reply ...st.Action) (w *timeline) {
	synctest.Test(t, func(*testing.T) {
		w = &timeline{httptest.NewRecorder(), time.Now(), map[time.Duration]string{}}
		st.Handler(st.Sequence(reply)).ServeHTTP(w, httptest.NewRequest(http.MethodPost, hello[api].path, strings.NewReader(hello[api].body)))
		w.Flush()
	})
	return w
}

func TestASlowCallKeepsToItsTimeline(t *testing.T) {
	const s = time.Second
	sent := play(t, st.Anthropic, st.At(s), st.Text("a"), st.SlowCall("t", `{"a":12}`, 2*s, 6*s), st.At(7*s)).sent
	require.Len(t, sent, 7)
	for i, want := range []string{"message_start", "tool_use", `"{\""`, `"a\""`, `":1"`, `"2}"`, "message_stop"} {
		require.Contains(t, sent[time.Duration(i+1)*s], want)
	}
	require.Contains(t, sent[6*s], "content_block_stop")
}

func TestABufferedReplyComesAtItsEnd(t *testing.T) {
	sent := play(t, st.OpenAIChat, st.Text("first"), st.At(time.Second), st.Buffered()).sent
	require.Len(t, sent, 1)
	require.Contains(t, sent[time.Second], "first")
}

func TestStopsAndUsageAreInEachVendorsTerms(t *testing.T) {
	usage := st.Usage(stretto.Usage{Input: 100, CacheRead: 20, Output: 7, Reasoning: 3})
	for api, want := range map[string][]string{
		st.Anthropic:       {`"max_tokens"`, `"refusal"`, `"input_tokens":100`},
		st.OpenAIChat:      {`"length"`, `"content_filter"`, `"prompt_tokens":120`},
		st.OpenAIResponses: {`"max_output_tokens"`, `"content_filter"`, `"input_tokens":120`},
		st.Gemini:          {`"MAX_TOKENS"`, `"SAFETY"`, `"candidatesTokenCount":4`},
	} {
		cut := play(t, api, st.Reasoning("r"), st.Text("t"), st.Call("a", "{\n}"), st.PartialCall("b", `{"a`), st.Stop(stretto.StopLength), usage).sent[0]
		require.Contains(t, cut, want[0])
		require.Contains(t, cut, want[2])
		require.Contains(t, play(t, api, st.Stop(stretto.StopRefusal)).sent[0], want[1])
		for line := range strings.Lines(cut) {
			if data, ok := strings.CutPrefix(line, "data: {"); ok {
				require.True(t, json.Valid([]byte("{"+data)), line)
			}
		}
	}
}

func TestARateLimitSaysWhenToRetry(t *testing.T) {
	w := play(t, st.Anthropic, st.RateLimit(1500*time.Millisecond))
	require.Equal(t, http.StatusTooManyRequests, w.Code)
	require.Equal(t, "2", w.Header().Get("Retry-After"))
	require.Equal(t, "1500", w.Header().Get("Retry-After-Ms"))
}

func TestABarrierFollowsWhatWasSentAndEndsWhenTheClientLeaves(t *testing.T) {
	for api, request := range hello {
		t.Run(api, func(t *testing.T) {
			left := make(chan struct{})
			s := serve(t, st.Sequence(st.Reply{st.Call("weather", nil), st.Do(func(ctx context.Context) {
				<-ctx.Done()
				close(left)
			})}))
			resp, err := http.Post(s.URL+request.path, "application/json", strings.NewReader(request.body))
			require.NoError(t, err)
			lines := bufio.NewScanner(resp.Body)
			for !strings.Contains(lines.Text(), "weather") {
				require.True(t, lines.Scan())
			}
			require.NoError(t, resp.Body.Close())
			<-left
		})
	}
}

func TestRefusalsAreKeptEvenWhenRequestsAreNot(t *testing.T) {
	s := serve(t, st.Sequence(st.Reply{st.Text("a")}))
	s.DiscardRequests()
	for _, request := range hello {
		for body, status := range map[string]int{request.body: http.StatusOK, "{}": http.StatusBadRequest} {
			resp, err := http.Post(s.URL+request.path, "application/json", strings.NewReader(body))
			require.NoError(t, err)
			_, _ = io.Copy(io.Discard, resp.Body)
			require.NoError(t, resp.Body.Close())
			require.Equal(t, status, resp.StatusCode)
		}
	}
	require.Empty(t, s.Requests())
	require.Len(t, s.Refused(), len(hello))
}

func TestTextBesideResultsIsAUserMessageOfItsOwn(t *testing.T) {
	var got st.Request
	body := `{"model":"m","max_tokens":9,"system":[{"type":"text","text":"be brief"}],"tools":[{"name":"t"}],"tool_choice":{"type":"none"},"messages":[
		{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AQI="}}]},
		{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"t","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"no","is_error":true},{"type":"text","text":"steer"}]}]}`
	st.Handler(func(r st.Request) st.Reply {
		got = r
		return nil
	}).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/messages", strings.NewReader(body)))

	result := stretto.Part{Type: stretto.PartResult, Call: "a", Tool: "t", Text: "no", Outcome: stretto.OutcomeError}
	require.Equal(t, []stretto.Message{
		{Role: stretto.RoleUser, Parts: []stretto.Part{stretto.Media("image/png", []byte{1, 2})}},
		{Role: stretto.RoleAssistant, Parts: []stretto.Part{{Type: stretto.PartCall, Call: "a", Tool: "t", Arguments: json.RawMessage("{}")}}},
		{Role: stretto.RoleTool, Parts: []stretto.Part{result}},
		{Role: stretto.RoleUser, Parts: []stretto.Part{{Type: stretto.PartText, Text: "steer"}}},
	}, got.Messages)
	require.Equal(t, []any{"be brief", []string{"t"}, true, 0, []stretto.Part{result}}, []any{got.Instructions, got.Tools, got.NoCalls, got.Step(), got.Results()})
}
