package gateway_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

func TestATranscriptIsImportedForkedRewoundAndNamed(t *testing.T) {
	s := start(t, stretto.Limits{})
	c := s.serve(t, gateway.Options{})
	c.run("source", "hello").until(stretto.EventSettled)
	events := c.run("source", "refund")
	events.until(stretto.EventApprovalRequested)
	c.want(409, "POST", "source/rewind", `{"turn":1}`)
	assert.Contains(t, c.want(400, "PUT", "early", c.want(200, "GET", "source/messages", "")), `message 4: call \"c1\" has no result`)
	c.want(404, "GET", "early", "")
	c.want(204, "POST", "source/approvals/c1", `{"approve":true}`)
	events.until(stretto.EventSettled)
	assert.JSONEq(t, `{"amount":9007199254740993}`, string(get[stretto.CallRecord](c, "source/calls/c1").Arguments))

	saved := c.want(200, "GET", "source/messages", "")
	c.want(201, "PUT", "imported", "\ufeff"+saved)
	c.want(409, "PUT", "imported", saved)
	c.want(400, "PUT", "page", c.want(200, "GET", "source/messages?limit=2", ""))
	assert.Equal(t, parse[client.Transcript](t, saved).Messages, get[client.Transcript](c, "imported/messages").Messages)
	assert.Equal(t, "refunded", get[stretto.CallRecord](c, "imported/calls/c1").Result)

	assert.Equal(t, 1, parse[stretto.Conversation](t, c.want(201, "POST", "source/fork", `{"id":"forked","turn":1}`)).Turns)
	for body, status := range map[string]int{`{"id":"f","turn":3}`: 404, `{"id":"f","turn":0}`: 400, `{"id":"f","turn":1.5}`: 400, `{"id":"a/t1"}`: 400, `{}`: 400} {
		c.want(status, "POST", "source/fork", body)
	}

	c.want(400, "POST", "source/rewind", `{}`)
	assert.Contains(t, c.want(409, "POST", "source/rewind", `{"turn":1}`), "discard_writes")
	c.want(204, "POST", "source/rewind", `{"turn":1,"discard_writes":true}`)
	assert.Equal(t, 1, events.until(stretto.EventRewound).Turn)
	assert.Len(t, get[client.Transcript](c, "source/messages").Messages, 2)
	assert.True(t, get[client.TurnState](c, "source/turns/2").Rewound)
	assert.EqualValues(t, 1, s.refunds.Load())

	c.want(400, "PATCH", "forked", `{"title":"two\nlines"}`)
	assert.Equal(t, "Big Refund", parse[stretto.Conversation](t, c.want(200, "PATCH", "forked", `{"title":"Big Refund"}`)).Title)
	assert.Equal(t, []string{"forked"}, c.listed("?q=big+ref"))
	assert.Equal(t, []string{"forked", "imported", "source"}, c.listed(""))
	c.want(400, "GET", "/v1/conversations?order=size", "")
}
