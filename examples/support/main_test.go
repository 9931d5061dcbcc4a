package main

import (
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
func obliging(r strettotest.Request) strettotest.Reply {
	if r.Step() == 0 {
		return strettotest.Reply{strettotest.Call("refund", r.LastUserText())}
	}
	return strettotest.Reply{strettotest.Text(r.Results()[0].Text)}
}

func start(t *testing.T) *client.Client {
	agent := supportAgent(strettotest.Model(obliging), newShop())
	return local.Start(t, local.Options{Agents: []stretto.Agent{agent}}).Client
}

func TestSmallRefundsNeedNoApprovalButStayWithinTheCustomersOrders(t *testing.T) {
	agents := start(t)
	ask := func(text string) string {
		turn, err := agents.Send(t.Context(), "ticket-1", client.Message{Text: text, Scope: stretto.Scope{"customer": "customer1"}})
		require.NoError(t, err)
		answer, err := turn.Wait(t.Context())
		require.NoError(t, err)
		return answer.Text
	}
	assert.Contains(t, ask(`{"order":"A2","dollars":100}`), `"refunded":100`)
	assert.Contains(t, ask(`{"order":"A2","dollars":100}`), "already been refunded")
	assert.Contains(t, ask(`{"order":"B1","dollars":60}`), `no order "B1"`)
}

func TestALargeRefundWaitsForTheManager(t *testing.T) {
	agents := start(t)
	handler := site(agents, map[string]string{"customer1": "pw", "customer2": "pw", manager: "pw"})
	request := func(user, method, path, body string) int {
		r := httptest.NewRequest(method, "/agents/v1/conversations/ticket-2"+path, strings.NewReader(body))
		r.SetBasicAuth(user, "pw")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		return w.Code
	}
	require.Equal(t, http.StatusAccepted,
		request("customer1", http.MethodPost, "/messages", `{"text":"{\"order\":\"A2\",\"dollars\":250}"}`))
	assert.Equal(t, http.StatusUnauthorized, request("stranger", http.MethodGet, "", ""))
	assert.Equal(t, http.StatusNotFound, request("customer2", http.MethodGet, "", ""))

	turn, err := agents.Turn(t.Context(), "ticket-2", 1)
	require.NoError(t, err)
	var story []string
	for event, err := range turn.Events(t.Context()) {
		require.NoError(t, err)
		switch event.Type {
		case stretto.EventApprovalRequested:
			path := "/approvals/" + event.Call
			assert.Equal(t, http.StatusForbidden, request("customer1", http.MethodPost, path, `{"approve":true}`))
			require.Equal(t, http.StatusNoContent, request(manager, http.MethodPost, path, `{"approve":true}`))
		case stretto.EventApprovalDecided:
			story = append(story, "decided by "+event.By)
		case stretto.EventToolStarted:
			story = append(story, "started "+event.Tool)
		case stretto.EventTurnFinished:
			assert.Contains(t, event.Text, `"refunded":250`)
		}
	}
	assert.Equal(t, []string{"decided by manager", "started refund"}, story)
}
