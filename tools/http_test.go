package tools

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func endpoint(url string, effect stretto.Effect) stretto.Tool {
	return HTTP("endpoint", "", HTTPOptions{URL: url, ToolOptions: stretto.ToolOptions{Effect: effect}})
}

func endless(w http.ResponseWriter, _ *http.Request) {
	for block := make([]byte, 1<<16); ; {
		if _, err := w.Write(block); err != nil {
			return
		}
	}
}

func TestHTTPPostsTheCall(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Method, " ", string(body))
		for _, name := range []string{"Content-Type", "Authorization", "Idempotency-Key", "Stretto-Conversation", "Stretto-Scope", "Stretto-Sender"} {
			fmt.Fprint(w, "|", r.Header.Get(name))
		}
	})
	ctx := stretto.WithCall(t.Context(), stretto.Call{IdempotencyKey: "k:1", Conversation: "é\n/t1", Sender: "zoë@a.b\r\nX: 1%", Scope: stretto.Scope{"user": "a&b"}})
	headers := map[string]string{"Authorization": "Bearer endpoint-token", "Accept": "application/json"}
	tool := HTTP("x", "", HTTPOptions{URL: server.URL, Headers: headers})
	res, err := call(ctx, tool, args{"a": 1})
	require.NoError(t, err)
	assert.Equal(t, `POST {"a":1}|application/json|Bearer [redacted]|k:1|%C3%A9%0A/t1|user=a%26b|zo%C3%AB@a.b%0D%0AX:%201%25`, secret.New(tool.Secrets...).Scrub(res.Text))
}

func TestHTTPWriteIsNeverSentTwice(t *testing.T) {
	for _, effect := range []stretto.Effect{"", stretto.Write, stretto.Idempotent} {
		var requests atomic.Int32
		tool := endpoint(serve(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if requests.Add(1) == 2 {
				panic(http.ErrAbortHandler)
			}
		}).URL, effect)
		// The first call leaves a connection that net/http would reuse, and then replay on.
		ctx := stretto.WithCall(t.Context(), stretto.Call{IdempotencyKey: "key"})
		_, err := call(ctx, tool, args{})
		require.NoError(t, err)
		_, err = call(ctx, tool, args{})
		assert.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
		assert.EqualValues(t, 2, requests.Load())
	}
}

func TestHTTPDoesNotFollowRedirects(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/again", http.StatusTemporaryRedirect)
	})
	assert.ErrorContains(t, fails(t, endpoint(server.URL, stretto.Write), args{}), "redirect to /again was not followed")
	assert.EqualValues(t, 1, requests.Load())
}

func TestHTTPFailuresWithAKnownOutcome(t *testing.T) {
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no such city", http.StatusNotFound) })
	aborting := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	flooding, closed := serve(t, endless), serve(t, nil)
	closed.Close()
	for want, tool := range map[string]stretto.Tool{
		"HTTP 404 Not Found: no such city": endpoint(refusing.URL, stretto.Write),
		"was not sent":                     endpoint(closed.URL+"?q=private", stretto.Write),
		"answer was lost":                  endpoint(aborting.URL, stretto.Read),
		"limit of 33554432 bytes":          endpoint(flooding.URL, stretto.Write),
	} {
		err := fails(t, tool, args{})
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, stretto.ErrOutcomeUnknown)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestHTTPWriteCancelledInFlightIsUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})
	_, err := call(ctx, endpoint(server.URL, stretto.Write), args{})
	assert.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestHTTPAnswersAreReadAsTheirTypeSays(t *testing.T) {
	const zip = "PK\x03\x04\x14\x00\x00\x00"
	for _, c := range []struct{ contentType, body, want string }{
		{"text/plain; charset=iso-8859-1", "caf\xe9", "café"},
		{"application/json; charset=Shift_JIS", "\"\x93\xfa\x96\x7b\"", `"日本"`},
		{"text/plain; charset=utf-16le", "h\x00i\x00", "hi"},
		{"text/plain; charset=iso-2022-jp", "\x1b$BF|K\\\x1b(B", "日本"},
		{"text/csv", "\xff\xfeh\x00i\x00", "hi"},
		{"application/json", "\uFEFF{}", "{}"},
		{"application/json", strings.Repeat(" ", 2000) + `"é"`, strings.Repeat(" ", 2000) + `"é"`},
		{"text/plain; charset=iso-8859-1", "café", "café"},
		{"application/zip", zip, "[application/zip, which cannot be shown, 8 bytes]"},
		{"text/plain; charset=utf-8", zip, "[application/zip, which cannot be shown, 8 bytes]"},
		{"application/x-protobuf", "\x08\x96\x01", "[application/x-protobuf, which cannot be shown, 3 bytes]"},
	} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			if r.URL.Path == "/refuse" {
				w.WriteHeader(http.StatusConflict)
			}
			fmt.Fprint(w, c.body)
		})
		assert.Equal(t, c.want, succeeds(t, endpoint(server.URL, stretto.Write), args{}))
		assert.EqualError(t, fails(t, endpoint(server.URL+"/refuse", stretto.Write), args{}), "HTTP 409 Conflict: "+strings.TrimSpace(c.want))
	}
}
