package gateway_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

func TestConversations(t *testing.T) {
	s := start(t, stretto.Limits{})
	api := s.serve(t, gateway.Options{})

	t.Run("a message gets a turn, an answer and a transcript", func(t *testing.T) {
		c := api.in(t)
		message := `{"text":"hello","id":"m1","agent":"researcher","scope":{"tenant":"acme"},
			"parts":[{"type":"media","media_type":"image/png","data":"AQID"}]}`
		for range 2 {
			assert.JSONEq(t, `{"conversation":"a@b:c","turn":1}`, c.want(202, "POST", "a%40b:c/messages", message))
		}
		events := c.follow("a@b:c/events")
		assert.Equal(t, "echo: hello", events.until(stretto.EventTurnFinished).Text)
		last := events.until(stretto.EventSettled)

		state := get[stretto.Conversation](c, "a@b:c")
		assert.Equal(t, []any{"researcher", stretto.Scope{"tenant": "acme"}, stretto.ConversationSettled, 1, last.Seq},
			[]any{state.Agent, state.Scope, state.State, state.Turns, state.Seq})

		first := get[client.Transcript](c, "a@b:c/messages?limit=1")
		require.Len(t, first.Messages, 1)
		assert.Equal(t, []byte{1, 2, 3}, first.Messages[0].Parts[1].Data)
		second := get[client.Transcript](c, "a@b:c/messages?cursor="+first.Next)
		assert.Equal(t, "echo: hello", second.Messages[0].Text())
		assert.Empty(t, second.Next)
		assert.Positive(t, second.Seq)
	})

	t.Run("a steer joins the turn and an interrupt ends it", func(t *testing.T) {
		c := api.in(t)
		events := c.run("modes", "hold modes")
		events.until(stretto.EventText)
		assert.Contains(t, c.want(202, "POST", "modes/messages", `{"text":"also","mode":"steer"}`), `"turn":1`)
		assert.Contains(t, c.want(202, "POST", "modes/messages", `{"text":"instead","mode":"interrupt"}`), `"turn":2`)
		assert.Equal(t, stretto.StatusCancelled, events.until(stretto.EventTurnFinished).Status)
		assert.Contains(t, events.until(stretto.EventTurnFinished).Text, "instead")
	})

	t.Run("one turn is cancelled, or all", func(t *testing.T) {
		c := api.in(t)
		events := c.run("cancel", "hold cancel")
		c.say("cancel", "hold cancel")
		c.say("cancel", "never run")
		events.until(stretto.EventText)
		c.want(202, "POST", "cancel/turns/1/cancel", "")
		assert.Equal(t, stretto.StatusCancelled, events.until(stretto.EventTurnFinished).Status)
		assert.Equal(t, 2, events.until(stretto.EventText).Turn)
		c.want(202, "POST", "cancel/cancel", "")
		for range 2 {
			assert.Equal(t, stretto.StatusCancelled, events.until(stretto.EventTurnFinished).Status)
		}
	})

	t.Run("an approval runs the call, and a denial's reason reaches the model", func(t *testing.T) {
		c := api.in(t)
		events := c.run("approve", "refund")
		events.until(stretto.EventApprovalRequested)
		pending := get[stretto.Conversation](c, "approve").Approvals
		require.Len(t, pending, 1)
		assert.Equal(t, `{"amount":9007199254740993}`, string(pending[0].Arguments))
		c.want(204, "POST", "approve/approvals/"+pending[0].Call, `{"approve":true,"by":"on-call"}`)
		assert.Equal(t, "on-call", events.until(stretto.EventApprovalDecided).By)
		assert.Equal(t, "result: ok refunded", events.until(stretto.EventTurnFinished).Text)

		c.say("approve", "refund")
		c.want(204, "POST", "approve/approvals/"+events.until(stretto.EventApprovalRequested).Call, `{"approve":false,"reason":"too much"}`)
		assert.Contains(t, events.until(stretto.EventTurnFinished).Text, "too much")
		assert.EqualValues(t, 1, s.refunds.Load())
	})

	t.Run("an external result is any JSON, or an error", func(t *testing.T) {
		c := api.in(t)
		c.say("external", "hello")
		events := c.follow("external/events")
		for body, want := range map[string]string{
			`{"result":"in \"Oslo\""}`:                  `ok in "Oslo"`,
			`{"result":{"n": 12345678901234567890123}}`: `ok {"n":12345678901234567890123}`,
			`{"result":null}`:                           `ok null`,
			`{"error":"no signal"}`:                     `error no signal`,
		} {
			c.say("external", "locate")
			c.want(204, "POST", "external/results/"+events.until(stretto.EventResultRequested).Call, body)
			assert.Equal(t, "result: "+want, events.until(stretto.EventTurnFinished).Text)
		}
	})

	t.Run("lists, usage and deletion go by scope", func(t *testing.T) {
		c := api.in(t)
		for _, m := range [][2]string{{"s1", "red"}, {"s2", "red"}, {"s3", "blue"}} {
			c.want(202, "POST", m[0]+"/messages", `{"text":"hi","scope":{"team":"`+m[1]+`"}}`)
			c.follow(m[0] + "/events").until(stretto.EventSettled)
		}
		for _, query := range []string{"?scope.team=red", "?scope=team=red", "?scope=team:red&state=settled"} {
			assert.Equal(t, []string{"s2", "s1"}, c.listed(query), query)
		}
		next := get[client.ConversationList](c, "/v1/conversations?scope.team=red&limit=1").Next
		assert.Equal(t, []string{"s1"}, c.listed("?scope.team=red&cursor="+next))
		assert.Empty(t, c.listed("?idle_before=2020-01-01T00:00:00+01:00"))

		one := get[client.UsageReport](c, "s1/usage").Total
		assert.Positive(t, one.Total())
		assert.Equal(t, one.Add(one), get[client.UsageReport](c, "/v1/usage?scope.team=red").Total)
		assert.Zero(t, get[client.UsageReport](c, "/v1/usage?until=2020-01-01T00:00:00Z").Total)

		assert.JSONEq(t, `{"deleted":2}`, c.want(200, "DELETE", "/v1/conversations?scope.team=red", ""))
		c.want(404, "GET", "s1", "")
		c.want(204, "DELETE", "s3", "")
		c.want(404, "GET", "s3", "")
	})
}

func TestTasks(t *testing.T) {
	s := start(t, stretto.Limits{})
	api := s.serve(t, gateway.Options{})

	t.Run("a background tool has a state, a log that ends, and a result", func(t *testing.T) {
		c := api.in(t)
		c.run("tool", "build tool").until(stretto.EventTurnFinished)
		tasks := get[client.TaskList](c, "tool/tasks").Tasks
		require.Len(t, tasks, 1)
		assert.Equal(t, []any{"t1", "build", stretto.TaskRunning}, []any{tasks[0].ID, tasks[0].Tool, tasks[0].State})
		c.want(400, "POST", "tool/tasks/t1/messages", `{"text":"a tool takes none"}`)

		log := c.follow("tool/tasks/t1/events")
		assert.Contains(t, log.until(stretto.EventToolProgress).Text, "waiting at tool")
		s.open("tool")
		rest, err := io.ReadAll(log)
		require.NoError(t, err)
		assert.Contains(t, string(rest), `"state":"completed"`)
		assert.Equal(t, "passed tool", get[stretto.Task](c, "tool/tasks/t1").Result)
	})

	t.Run("a task is cancelled", func(t *testing.T) {
		c := api.in(t)
		events := c.run("kill", "build never")
		events.until(stretto.EventTurnFinished)
		c.want(202, "POST", "kill/tasks/t1/cancel", "")
		assert.Equal(t, stretto.TaskCancelled, events.until(stretto.EventTaskUpdated).State)
	})

	t.Run("a subagent is continued, directly and through the focus", func(t *testing.T) {
		c := api.in(t)
		c.run("sub", "delegate first").until(stretto.EventSettled)
		log := c.follow("sub/tasks/t1/events")
		assert.Equal(t, "echo: first", log.until(stretto.EventTurnFinished).Text)

		assert.JSONEq(t, `{"conversation":"sub","task":"t1","turn":2}`, c.want(202, "POST", "sub/tasks/t1/messages", `{"text":"second"}`))
		assert.Equal(t, "echo: second", log.until(stretto.EventTurnFinished).Text)

		c.want(204, "PUT", "sub/focus", `{"task":"t1"}`)
		assert.JSONEq(t, `{"conversation":"sub","task":"t1","turn":3}`, c.say("sub", "third"))
		assert.Equal(t, "echo: third", log.until(stretto.EventTurnFinished).Text)
		c.want(204, "DELETE", "sub/focus", "")
		assert.NotContains(t, c.say("sub", "fourth"), "task")
		assert.Len(t, get[client.Transcript](c, "sub/tasks/t1/messages").Messages, 6)

		for _, route := range []string{"", "/usage", "/events", "/messages"} {
			c.want(400, "GET", "sub%2Ft1"+route, "")
		}
	})
}

type noteList struct{ Notes []stretto.Note }

// note has the diarist keep a note under a scope, and returns it.
func (c caller) note(conversation, tenant string) stretto.Note {
	c.want(202, "POST", conversation+"/messages", `{"text":"be brief","agent":"diarist","scope":{"tenant":"`+tenant+`"}}`)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) { // no event tells of a reflection
		if notes := get[noteList](c, "/v1/notes?agent=diarist&scope.tenant="+tenant).Notes; len(notes) > 0 {
			return notes[0]
		}
		require.True(c.t, time.Now().Before(deadline), "no note was kept")
	}
}

func TestTheDeployment(t *testing.T) {
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1\n") })
	s := start(t, stretto.Limits{})
	c := s.serve(t, gateway.Options{Metrics: metrics, TemporalUI: "http://localhost:8233/", Namespace: "team"})

	assert.JSONEq(t, `{"status":"ok"}`, c.with("Host", "10.0.0.7:8420").want(200, "GET", "/healthz", ""))
	assert.Equal(t, "up 1\n", c.want(200, "GET", "/metrics", ""))
	s.serve(t, gateway.Options{}).want(404, "GET", "/metrics", "")
	assert.JSONEq(t, `{"namespace":"team","temporal_ui":"http://localhost:8233"}`, c.want(200, "GET", "/v1/deployment", ""))
	assert.Equal(t, "3.1.0", get[map[string]any](c, "/openapi.json")["openapi"])

	assert.JSONEq(t, `{"notes":[]}`, c.want(200, "GET", "/v1/notes", ""))
	note := c.note("diary", "acme")
	assert.Equal(t, "Prefers short answers.", note.Text)
	c.want(204, "DELETE", "/v1/notes/"+note.ID, "")
	c.want(404, "DELETE", "/v1/notes/"+note.ID, "")

	assert.JSONEq(t, `{"agents":["assistant","diarist","researcher"]}`, c.want(200, "GET", "/v1/agents", ""))
}
