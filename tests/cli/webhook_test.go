//go:build unix

package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/channel/webhook"
	"github.com/stretto/stretto/client"
)

func TestAWebhookIsCheckedRunParkedReplayedAndRemoved(t *testing.T) {
	const secret, name = "whsec_dGhlIGtleSBvZiB0aGUgdGVzdHM=", "webhook:audit"
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	var up atomic.Bool
	taken := make(chan webhook.Payload, 8)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var payload webhook.Payload
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, verifier.Verify(body, r.Header))
		assert.NoError(t, json.Unmarshal(body, &payload))
		if up.Load() {
			taken <- payload
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(receiver.Close)
	bare := newProject(t, obey)
	without := bare.read("agents.yaml")
	bare.write("agents.yaml", without+fmt.Sprintf("webhooks:\n  audit: {url: %q, secret_env: AUDIT_SECRET, events: [turn_finished], retry_for: 100ms}\n", receiver.URL))
	for _, command := range []string{"check", "serve"} {
		r := bare.run(command)
		assert.Equal(t, 2, r.code)
		assert.Contains(t, r.stderr, "set AUDIT_SECRET")
	}
	p := bare.with("AUDIT_SECRET=" + secret)
	p.write("notes.txt", secret)
	s := p.serve()
	route := s.url + "/v1/followers"

	s.send("c", `call read_file {"path":"notes.txt"}`)
	s.send("d", "two")
	s.send("e", "three")
	p.eventually("all are parked", func() bool {
		_, body := p.http(http.MethodGet, route, "")
		return decode[struct{ Followers []client.FollowerStatus }](t, body)[0].Followers[0].Parked == 3
	})
	assert.Regexp(t, `webhook:audit +\d+@\S+ +0 +0s +0 +3 +0 .*answered 502 Bad Gateway`, p.ok("followers"))
	_, metrics := p.http(http.MethodGet, s.url+"/metrics", "")
	for _, metric := range []string{"parked.* 3", "pending.* 0", "lag_seconds.* 0", "failures_total.* [1-9]"} {
		assert.Regexp(t, `stretto_follower_`+metric, metrics)
	}
	assert.Contains(t, p.run("followers", "parked", "audit").stderr, `no follower "audit"; did you mean "webhook:audit"?`)
	ids := map[string]string{}
	for _, e := range decode[client.ParkedEvent](t, p.ok("followers", "parked", name, "--json")) {
		ids[e.Conversation] = e.ID
	}

	up.Store(true)
	p.ok("followers", "replay", name, ids["c"])
	first := <-taken
	assert.Equal(t, "c", first.Conversation)
	assert.Contains(t, first.Text, "[redacted]")
	_, body := p.http(http.MethodPost, route+"/"+name+"/parked/"+ids["d"]+"/replay", "")
	assert.JSONEq(t, `{"replayed":1}`, body)
	assert.Equal(t, "main heard two", (<-taken).Text)
	_, body = p.http(http.MethodGet, route+"/"+name+"/parked", "")
	assert.Contains(t, body, ids["e"])
	p.ok("followers", "replay", name)
	assert.Equal(t, "main heard three", (<-taken).Text)
	status, _ := p.http(http.MethodDelete, route+"/"+name, "")
	assert.Equal(t, http.StatusConflict, status)

	s.signal(syscall.SIGTERM)
	assert.Zero(t, s.wait().code)
	p.write("agents.yaml", without)
	p.serve().await("Nobody runs this follower")
	p.ok("followers", "remove", name)
	assert.Equal(t, 1, p.run("followers", "replay", name).code)
}
