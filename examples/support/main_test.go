package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

// The model asks for whatever refund the message spells out, and answers with the result.
func obliging(context.Context, stretto.Scope) (stretto.Model, error) {
	return strettotest.Model(func(r strettotest.Request) strettotest.Reply {
		if r.Step() == 0 && json.Valid([]byte(r.LastUserText())) {
			return strettotest.Reply{strettotest.Call("refund", r.LastUserText())}
		}
		return strettotest.Reply{strettotest.Text(r.Text())}
	}), nil
}

func start(t *testing.T) *client.Client {
	opts := support(obliging, newShop())
	return local.Start(t, local.Options{Agents: opts.Agents, Prices: opts.Prices, Quotas: opts.Quotas}).Client
}

func TestSmallRefundsNeedNoApprovalButStayWithinTheCustomersOrders(t *testing.T) {
	acme := start(t).Within(stretto.Scope{"tenant": "acme", "customer": "customer"})
	ask := func(text string) string {
		turn, err := acme.Send(t.Context(), "ticket-1", client.Message{Text: text})
		require.NoError(t, err)
		answer, err := turn.Wait(t.Context())
		require.NoError(t, err)
		return answer.Text
	}
	assert.Contains(t, ask(`{"order":"A2","dollars":100}`), `"refunded":100`)
	assert.Contains(t, ask(`{"order":"A2","dollars":100}`), "already been refunded")
	assert.Contains(t, ask(`{"order":"B1","dollars":60}`), `no order "B1"`)
}

func TestALargeRefundWaitsForItsOwnShopsManager(t *testing.T) {
	const ticket, lower = "/conversations/ticket-2", `{"approve":true,"arguments":{"order":"A2","dollars":200}}`
	agents, passwords := start(t), map[string]string{}
	for _, user := range users {
		passwords[user] = "pw"
	}
	handler := site(agents, passwords)
	want := func(status int, user, method, path, body string) string {
		r, w := httptest.NewRequest(method, "/agents/v1"+path, strings.NewReader(body)), httptest.NewRecorder()
		r.SetBasicAuth(user, "pw")
		handler.ServeHTTP(w, r)
		require.Equal(t, status, w.Code, w.Body.String())
		return w.Body.String()
	}
	want(http.StatusAccepted, "customer@acme", "POST", ticket+"/messages", `{"text":"{\"order\":\"A2\",\"dollars\":250}"}`)
	want(http.StatusUnauthorized, "stranger", "GET", ticket, "")
	want(http.StatusNotFound, "customer@globex", "GET", ticket, "")

	turn, err := agents.Turn(t.Context(), "ticket-2", 1)
	require.NoError(t, err)
	for event, err := range turn.EventsUntilSettled(t.Context()) {
		if require.NoError(t, err); event.Type == stretto.EventApprovalRequested {
			assert.NotContains(t, want(http.StatusOK, "manager@globex", "GET", "/approvals", ""), "A2")
			assert.Contains(t, want(http.StatusOK, "manager@acme", "GET", "/approvals", ""), `"sender":"customer@acme"`)
			want(http.StatusForbidden, "customer@acme", "POST", ticket+"/approvals/c1", lower)
			want(http.StatusNotFound, "manager@globex", "POST", ticket+"/approvals/c1", lower)
			want(http.StatusNoContent, "manager@acme", "POST", ticket+"/approvals/c1", lower)
		}
	}
	call, err := agents.Call(t.Context(), "ticket-2", "c1")
	require.NoError(t, err)
	assert.Contains(t, call.Result, `"refunded":200`)
	assert.Contains(t, want(http.StatusOK, "manager@globex", "GET", "/usage", ""), `"models":[]`)
	assert.Contains(t, want(http.StatusOK, "manager@acme", "GET", "/usage", ""), `"agent":"support"`)
}
