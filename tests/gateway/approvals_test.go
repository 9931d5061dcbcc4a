package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

func TestATenantWorksThroughItsOwnApprovals(t *testing.T) {
	s := start(t, stretto.Limits{})
	api := s.serve(t, gateway.Options{Authorize: byTenant})
	acme, globex := api.with("X-Tenant", "acme"), api.with("X-Tenant", "globex")
	for _, ask := range []struct {
		caller
		id, text string
	}{{acme, "a1", "refund"}, {globex, "g1", "refund"}, {acme, "a2", "delegate refund"}} {
		ask.want(202, "POST", ask.id+"/messages", `{"text":"`+ask.text+`"}`)
		ask.follow(ask.id + "/events").until(stretto.EventApprovalRequested)
	}

	first := get[client.ApprovalList](acme, "/v1/approvals?limit=1")
	second := get[client.ApprovalList](acme, "/v1/approvals?limit=1&cursor="+first.Next)
	require.Len(t, append(first.Approvals, second.Approvals...), 2)
	assert.Empty(t, second.Next)
	p, q := first.Approvals[0], second.Approvals[0]
	assert.Equal(t, []string{"a1", "c1", "staff@acme", "a2", "t1.c1", "staff@acme"}, []string{p.Conversation, p.Call, p.Sender, q.Conversation, q.Call, q.Sender})
	assert.Equal(t, first.Approvals, get[client.ConversationList](acme, "/v1/conversations?state=waiting").Conversations[1].Approvals)
	api.want(401, "GET", "/v1/approvals", "")
	globex.want(403, "GET", "/v1/approvals?scope.tenant=acme", "")
	acme.want(400, "GET", "/v1/approvals?cursor=x", "")

	assert.Contains(t, acme.want(400, "POST", "a1/approvals/c1", `{"approve":true,"arguments":{"amount":"x"}}`), "amount")
	for _, bad := range []string{`""`, `[]`, `7`} {
		acme.want(400, "POST", "a1/approvals/c1", `{"approve":true,"arguments":`+bad+`}`)
	}
	acme.want(204, "POST", "a1/approvals/c1", `{"approve":true,"arguments":{"amount":9007199254740992},"remember":true}`)
	events := acme.follow("a1/events")
	decided := events.until(stretto.EventApprovalDecided)
	assert.Equal(t, []string{`{"amount":9007199254740992}`, `{"amount":9007199254740993}`}, []string{string(decided.Arguments), string(decided.Original)})
	assert.True(t, decided.Remember)
	assert.Contains(t, events.until(stretto.EventTurnFinished).Text, "9007199254740992")
	acme.want(204, "POST", "a2/approvals/t1.c1", `{"approve":false,"arguments":null,"remember":false}`)
	assert.JSONEq(t, `{"approvals":[]}`, acme.want(200, "GET", "/v1/approvals", ""))
	assert.Len(t, get[client.ApprovalList](globex, "/v1/approvals").Approvals, 1)
}
