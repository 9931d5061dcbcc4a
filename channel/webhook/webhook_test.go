package webhook_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/channel/webhook"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store/sqlite"
)

const oldKey, newKey = "whsec_dGhlIG9sZCBrZXkgb2YgdGhlIHRlc3Rz", "whsec_dGhlIG5ldyBrZXkgb2YgdGhlIHRlc3Rz"

func hookTo(t *testing.T, opts webhook.Options, receive http.HandlerFunc) follow.Follower {
	server := httptest.NewServer(receive)
	t.Cleanup(server.Close)
	opts.Name, opts.URL, opts.Secret = "test", server.URL+"/private-path", oldKey+" "+newKey
	hook, err := webhook.New(opts)
	require.NoError(t, err)
	return hook
}

func TestARequestVerifiesUnderEitherKey(t *testing.T) {
	received := false
	hook := hookTo(t, webhook.Options{Headers: map[string]string{"Authorization": "Bearer receivers-token"}}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, key := range []string{oldKey, newKey} {
			verifier, _ := standardwebhooks.NewWebhook(key)
			assert.NoError(t, verifier.Verify(body, r.Header))
		}
		assert.JSONEq(t, `{"seq":7,"type":"text","time":"0001-01-01T00:00:00Z","text":"<é>","conversation":"c","scope":{},"subagent":"t1"}`, string(body))
		assert.Equal(t, "log_7", r.Header.Get("Webhook-Id"))
		assert.Equal(t, "Bearer receivers-token", r.Header.Get("Authorization"))
		received = true
		w.WriteHeader(http.StatusNoContent)
	})
	require.NoError(t, hook.Handle(t.Context(), follow.Batch{
		Conversation: "c", Task: "t1", Log: "log", Events: []stretto.Event{{Seq: 7, Type: stretto.EventText, Text: "<é>"}},
	}))
	assert.True(t, received)
	assert.Equal(t, "[redacted] [redacted] [redacted]", secret.Scrub(oldKey+" "+newKey[len("whsec_"):]+" receivers-token"))
}

func TestWhatEachAnswerDoesToAnEvent(t *testing.T) {
	const now, later, parked = "retried soon", "retried later", "parked"
	for name, c := range map[string]struct {
		answer     http.HandlerFunc
		says, fate string
	}{
		"error": {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "private words", http.StatusBadRequest) }, "answered 400 Bad Request", now},
		"redirect": {func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/private-path", r.URL.Path)
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}, "answered 307", now},
		"silence": {func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}, "did not answer in time", now},
		"hang-up": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "posting to 127.0.0.1", now},
		"gone":    {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) }, "answered 410", parked},
		"limit": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1800")
			w.WriteHeader(http.StatusTooManyRequests)
		}, "answered 429", later},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s, err := sqlite.Open(ctx, filepath.Join(t.TempDir(), "store.db"))
			require.NoError(t, err)
			defer s.Close()
			var opts webhook.Options
			if name == "silence" {
				opts.Timeout = 100 * time.Millisecond
			}
			stop, err := follow.Start(ctx, follow.Options{Store: s, Followers: []follow.Follower{hookTo(t, opts, c.answer)}, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			defer stop()
			db := sqlstore.Of(s)
			receipt, err := sqlstore.Apply(ctx, db, engine.Accept{Ref: db.Ref("c"), Queue: "q", Parts: []stretto.Part{{Type: stretto.PartText, Text: "hi"}}})
			require.NoError(t, err)

			var status sqlstore.FollowerStatus
			for status.Failures == 0 || c.fate == now && status.Failures < 2 {
				time.Sleep(20 * time.Millisecond)
				all, err := db.Followers(ctx)
				require.NoError(t, err)
				status = all[0]
			}
			assert.Contains(t, status.Error, c.says)
			assert.NotContains(t, status.Error, "private")
			assert.Equal(t, c.fate == parked, status.Parked == 1)

			row := sqlstore.Follower{Name: status.Name, Owner: "test"}
			stop()
			tenure, err := db.AddFollower(ctx, row)
			require.NoError(t, err)
			row, err = db.TakeFollower(ctx, row, tenure)
			require.NoError(t, err)
			due, err := db.Due(ctx, row, receipt.Key, 1)
			require.NoError(t, err)
			assert.Equal(t, c.fate == later, time.Until(time.UnixMilli(due.Cursor.Retry)) > 20*time.Minute)
		})
	}
}

func TestBadOptionsAreRefusedWithoutRepeatingTheSecret(t *testing.T) {
	const url = "http://127.0.0.1/hook"
	for want, opts := range map[string]webhook.Options{
		"needs a name":       {URL: url, Secret: oldKey},
		"a name has":         {Name: "a b", URL: url, Secret: oldKey},
		"must start with":    {Name: "a", URL: "127.0.0.1/hook", Secret: oldKey},
		"needs a secret":     {Name: "a", URL: url, Secret: " "},
		"key in base64":      {Name: "a", URL: url, Secret: "whsec_private!"},
		"whsec_ and a key":   {Name: "a", URL: url, Secret: "whsec_"},
		"cannot be negative": {Name: "a", URL: url, Secret: oldKey, Timeout: -1},
	} {
		_, err := webhook.New(opts)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "private")
	}
}
