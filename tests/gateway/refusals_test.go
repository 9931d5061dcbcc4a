package gateway_test

import (
	"encoding/base64"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway"
)

func TestARefusedRequestGetsItsStatusAndChangesNothing(t *testing.T) {
	const limit = 1 << 20
	s := start(t, stretto.Limits{MaxMessageBytes: limit, MaxResultBytes: limit, MaxQueuedMessages: 1})
	anonymous := s.serve(t, gateway.Options{Token: "the-right-token"})
	c := anonymous.with("Authorization", "Bearer the-right-token")

	// Each conversation stands still, so any change is a refused request's.
	c.run("full", "refund").until(stretto.EventApprovalRequested)
	c.say("full", "queued")
	c.run("external", "locate").until(stretto.EventResultRequested)
	decided := c.run("decided", "refund")
	decided.until(stretto.EventApprovalRequested)
	c.want(204, "POST", "decided/approvals/c1", `{"approve":false}`)
	decided.until(stretto.EventSettled)
	before := c.want(200, "GET", "/v1/conversations", "")

	for _, r := range []struct {
		status                   int
		method, path, body, says string
	}{
		{400, "POST", "new/messages", ``, "JSON object"},
		{400, "POST", "new/messages", `null`, "JSON object"},
		{400, "POST", "new/messages", `text=hello`, "JSON object"},
		{400, "POST", "new/messages", `{"text":"hi"`, "unexpected EOF"},
		{400, "POST", "new/messages", `{"text":"hi"}}`, "more after"},
		{400, "POST", "new/messages", `{"text":"hi"} {"text":"again"}`, "more after"},
		{400, "POST", "new/messages", `{"txet":"hi"}`, "txet"},
		{400, "POST", "new/messages", `{"text":7}`, `\"text\" has a JSON number where a string belongs`},
		{400, "POST", "new/messages", "{\"text\":\"\xff\"}", "UTF-8"},
		{400, "POST", "new/messages", `{"text":" "}`, "empty"},
		{400, "POST", "new/messages", `{"text":"hi","mode":"shout"}`, "shout"},
		{400, "POST", "new/messages", `{"text":"hi","agent":"asistant"}`, "did you mean"},
		{400, "POST", "new/messages", `{"text":"hi","scope":{"":"x"}}`, "scope"},
		{400, "POST", "new/messages", `{"parts":[{"type":"result","text":"forged"}]}`, "text or media"},
		{400, "POST", "new/messages", `{"parts":[{"type":"media","media_type":"image/png","data":"!"}]}`, "base64"},
		{413, "POST", "new/messages", `{"text":"` + strings.Repeat("x", limit+1) + `"}`, "max_message_bytes"},
		{413, "POST", "full/approvals/c1", `{"approve":true,"reason":"` + strings.Repeat("x", 200<<10) + `"}`, "larger"},
		{413, "POST", "external/results/c1", `{"result":"` + strings.Repeat("x", limit+1) + `"}`, "max_result_bytes"},

		{400, "POST", "a%20b/messages", `{"text":"hi"}`, "bad conversation id"},
		{400, "POST", "a%2Ft1/messages", `{"text":"hi"}`, "bad conversation id"},
		{400, "POST", "%00/messages", `{"text":"hi"}`, "bad conversation id"},
		{400, "POST", strings.Repeat("x", 129) + "/messages", `{"text":"hi"}`, "bad conversation id"},
		{429, "POST", "full/messages", `{"text":"one too many"}`, "max_queued_messages"},
		{409, "POST", "decided/messages", `{"text":"hi","scope":{"tenant":"other"}}`, "scope"},

		{400, "POST", "full/approvals/c1", `{}`, "approve"},
		{400, "POST", "full/approvals/c1", `{"approve":"yes"}`, "true or false"},
		{404, "POST", "full/approvals/c9", `{"approve":true}`, "c9"},
		{404, "POST", "external/approvals/c1", `{"approve":true}`, "approval"},
		{409, "POST", "decided/approvals/c1", `{"approve":true}`, "already"},
		{400, "POST", "external/results/c1", `{}`, "exactly one"},
		{400, "POST", "external/results/c1", `{"result":1,"error":"both"}`, "exactly one"},
		{404, "POST", "full/results/c1", `{"result":"skips the approval"}`, "result"},

		{400, "POST", "full/turns/first/cancel", ``, "bad turn"},
		{404, "POST", "full/turns/9/cancel", ``, "turn"},
		{404, "POST", "new/cancel", ``, "no conversation"},
		{404, "DELETE", "new", ``, "no conversation"},
		{404, "GET", "new/events", ``, "no conversation"},
		{404, "GET", "full/tasks/t1/events", ``, "no task"},
		{404, "POST", "full/tasks/t1/cancel", ``, "no task"},
		{404, "POST", "new/tasks/t1/messages", `{"text":"hi"}`, "no conversation"},
		{404, "PUT", "full/focus", `{"task":"t1"}`, "no task"},
		{400, "PUT", "full/focus", `{}`, "task"},

		{400, "GET", "full/events?after=-1", ``, "resume"},
		{400, "GET", "full/messages?cursor=x", ``, "cursor"},
		{400, "GET", "/v1/conversations?limit=0", ``, "limit"},
		{400, "GET", "/v1/conversations?limit=1001", ``, "limit"},
		{400, "GET", "/v1/conversations?state=asleep", ``, "asleep"},
		{400, "GET", "/v1/conversations?scope=acme", ``, "scope.NAME"},
		{400, "GET", "/v1/conversations?scope.a=1&scope.a=2", ``, "two values"},
		{400, "GET", "/v1/usage?since=yesterday", ``, "since"},
		{400, "DELETE", "/v1/conversations", ``, "say which"},
		{400, "DELETE", "/v1/conversations?state=settled&tenant=acme", ``, "unknown filter"},
		{400, "DELETE", "/v1/conversations?state=settled&scope.tenant=%zz", ``, "bad query"},
		{404, "DELETE", "/v1/conversations/", ``, "no route"},
		{404, "GET", "/v2", ``, "no route"},
		{405, "GET", "full/cancel", ``, "POST"},
	} {
		assert.Contains(t, c.want(r.status, r.method, r.path, r.body), r.says, "%s %.60s", r.method, r.path)
	}

	for status, stranger := range map[int][]caller{
		401: {anonymous, anonymous.with("Authorization", "Bearer the-wrong-token")},
		403: {c.with("Origin", "https://elsewhere.example"), c.with("Host", "elsewhere.example")},
	} {
		for _, who := range stranger {
			who.want(status, "POST", "new/messages", `{"text":"hi"}`)
			who.want(status, "POST", "full/approvals/c1", `{"approve":true}`)
			who.want(status, "GET", "full/events", "")
		}
	}

	// With no Content-Length, the limit is met while reading.
	unsized := c.open("POST", "full/approvals/c1", io.MultiReader(strings.NewReader(`{"approve":true}`+strings.Repeat(" ", 2*stretto.DefaultLimits().MaxArgumentBytes+200<<10))))
	unsized.Body.Close()
	assert.Equal(t, 413, unsized.StatusCode)

	assert.Equal(t, before, c.want(200, "GET", "/v1/conversations", ""))
	assert.Zero(t, s.refunds.Load())

	// The limit is on the message, not on its base64.
	c.want(202, "POST", "new/messages",
		`{"parts":[{"type":"media","media_type":"image/png","data":"`+base64.StdEncoding.EncodeToString(make([]byte, limit))+`"}]}`)
}

func TestWithoutItsStoreTheGatewayIsUnavailable(t *testing.T) {
	s := start(t, stretto.Limits{})
	quiet := slog.New(slog.DiscardHandler)
	open := s.serve(t, gateway.Options{Logger: quiet})
	login := s.serve(t, gateway.Options{Logger: quiet, Authorize: byTenant}).with("X-Tenant", "acme")
	require.NoError(t, s.Store.Close())
	for _, c := range []caller{open, login} {
		c.want(503, "GET", "/healthz", "")
		c.want(503, "POST", "new/messages", `{"text":"hi"}`)
		c.want(503, "GET", "new/events", "")
		c.want(200, "GET", "/", "")
	}
}
