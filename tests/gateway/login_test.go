package gateway_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

func byTenant(r *http.Request, _ gateway.Access) (gateway.Identity, error) {
	tenant := r.Header.Get("X-Tenant")
	if tenant == "" {
		return gateway.Identity{}, gateway.ErrUnauthenticated
	}
	return gateway.Identity{Name: "staff@" + tenant, Scope: stretto.Scope{"tenant": tenant}}, nil
}

// Every route that names a conversation, but for its first message.
var conversationRoutes = []struct {
	action             gateway.Action
	method, path, body string
}{
	{gateway.Read, "GET", "", ""},
	{gateway.Read, "GET", "/messages", ""},
	{gateway.Read, "GET", "/events", ""},
	{gateway.Read, "GET", "/tasks", ""},
	{gateway.Read, "GET", "/tasks/t1", ""},
	{gateway.Read, "GET", "/tasks/t1/events", ""},
	{gateway.Read, "GET", "/tasks/t1/messages", ""},
	{gateway.ReadRequest, "GET", "/steps/1/request", ""},
	{gateway.ReadRequest, "GET", "/tasks/t1/steps/1/request", ""},
	{gateway.ReadUsage, "GET", "/usage", ""},
	{gateway.Send, "POST", "/tasks/t1/messages", `{"text":"hi"}`},
	{gateway.Send, "PUT", "/focus", `{"task":"t1"}`},
	{gateway.Send, "DELETE", "/focus", ""},
	{gateway.Decide, "POST", "/approvals/t1.c1", `{"approve":true}`},
	{gateway.PostResult, "POST", "/results/t1.c1", `{"result":1}`},
	{gateway.Cancel, "POST", "/cancel", ""},
	{gateway.Cancel, "POST", "/turns/1/cancel", ""},
	{gateway.Cancel, "POST", "/tasks/t1/cancel", ""},
	{gateway.Read, "GET", "/calls/t1.c1", ""},
	{gateway.Read, "GET", "/turns/1", ""},
	{gateway.Rename, "PATCH", "", `{"title":"mine"}`},
	{gateway.Fork, "POST", "/fork", `{"id":"copy"}`},
	{gateway.Rewind, "POST", "/rewind", `{"turn":0}`},
	{gateway.Delete, "DELETE", "", ""},
}

func TestBehindALogin(t *testing.T) {
	s := start(t, stretto.Limits{})
	api := s.serve(t, gateway.Options{Authorize: byTenant, Metrics: http.NotFoundHandler()})
	acme, globex := api.with("X-Tenant", "acme"), api.with("X-Tenant", "globex")
	acme.want(202, "POST", "order/messages", `{"text":"delegate refund","scope":{"desk":"7"}}`)
	acme.follow("order/events").until(stretto.EventTurnFinished)
	acme.follow("order/events").until(stretto.EventApprovalRequested)
	scope := stretto.Scope{"tenant": "acme", "desk": "7"}

	t.Run("the pinned pairs join a new conversation's scope", func(t *testing.T) {
		c := acme.in(t)
		assert.Equal(t, scope, get[stretto.Conversation](c, "order").Scope)
		c.want(403, "POST", "forged/messages", `{"text":"hi","scope":{"tenant":"globex"}}`)
		globex.in(t).want(404, "GET", "forged", "")
	})

	t.Run("the login sees the action, the conversation and its stored scope", func(t *testing.T) {
		seen := make(chan gateway.Access, 1)
		c := s.serve(t, gateway.Options{Authorize: func(_ *http.Request, a gateway.Access) (gateway.Identity, error) {
			seen <- a
			return gateway.Identity{}, gateway.ErrForbidden
		}})
		for _, r := range conversationRoutes {
			c.want(403, r.method, "order"+r.path, r.body)
			want := gateway.Access{Action: r.action, Conversation: "order", Exists: true, Scope: scope, Agent: "assistant"}
			if strings.Contains(r.path, "/tasks/") {
				want.Task = "t1"
			}
			if strings.HasSuffix(r.path, "c1") {
				want.Call = "t1.c1"
			}
			if r.action == gateway.Fork {
				want.Into = "copy"
			}
			assert.Equal(t, want, <-seen, r.path)
		}
		c.want(403, "POST", "order/messages", `{"text":"hi","scope":{"tenant":"globex"}}`)
		assert.Equal(t, scope, (<-seen).Scope)
		c.want(403, "POST", "new/messages", `{"text":"hi","scope":{"role":"admin"}}`)
		assert.Equal(t, gateway.Access{Action: gateway.Send, Conversation: "new", Scope: stretto.Scope{"role": "admin"}, Agent: "assistant"}, <-seen)
		c.want(403, "GET", "/v1/conversations?scope.desk=7", "")
		assert.Equal(t, gateway.Access{Action: gateway.List, Scope: stretto.Scope{"desk": "7"}}, <-seen)
	})

	t.Run("another tenant finds nothing and changes nothing", func(t *testing.T) {
		c, before := globex.in(t), acme.in(t).want(200, "GET", "order", "")
		for _, r := range conversationRoutes {
			absent := c.want(404, r.method, "absent"+r.path, r.body)
			assert.Equal(t, strings.Replace(absent, "absent", "order", 1), c.want(404, r.method, "order"+r.path, r.body))
			api.in(t).want(401, r.method, "order"+r.path, "malformed")
		}
		c.want(403, "POST", "order/messages", `{"text":"hi"}`)
		assert.Empty(t, c.listed(""))
		assert.Empty(t, c.listed("?scope.desk=7"))
		assert.Zero(t, get[client.UsageReport](c, "/v1/usage").Total)
		assert.JSONEq(t, `{"deleted":0}`, c.want(200, "DELETE", "/v1/conversations?scope.desk=7", ""))
		for _, path := range []string{"/v1/conversations", "/v1/usage", "/v1/notes"} {
			c.want(403, "GET", path+"?scope.tenant=acme", "")
		}
		c.want(403, "GET", "/metrics", "")

		acme.in(t).want(400, "DELETE", "/v1/conversations", "")
		assert.Equal(t, before, acme.in(t).want(200, "GET", "order", ""))
		assert.Equal(t, []string{"order"}, acme.in(t).listed(""))
	})

	t.Run("notes stay with their tenant", func(t *testing.T) {
		note := acme.in(t).note("diary", "acme")
		assert.Empty(t, get[noteList](globex.in(t), "/v1/notes").Notes)
		globex.in(t).want(404, "DELETE", "/v1/notes/"+note.ID, "")
		acme.in(t).want(204, "DELETE", "/v1/notes/"+note.ID, "")
	})

	t.Run("the login names the decider, and later messages need no scope", func(t *testing.T) {
		c := acme.in(t)
		c.want(204, "POST", "order/approvals/t1.c1", `{"approve":true,"by":"someone else"}`)
		assert.Equal(t, "staff@acme", c.follow("order/events").until(stretto.EventApprovalDecided).By)
		c.say("order", "thanks")
		c.want(202, "POST", "order/messages", `{"text":"again","scope":{"desk":"7"}}`)
		c.want(409, "POST", "order/messages", `{"text":"again","scope":{"desk":"8"}}`)
	})

	t.Run("a conversation made while a request is being authorised is not joined or read", func(t *testing.T) {
		for id, r := range map[string]struct {
			status       int
			method, path string
		}{"race-send": {409, "POST", "/messages"}, "race-read": {404, "GET", "/messages"}} {
			var once sync.Once
			slow := s.serve(t, gateway.Options{Authorize: func(r *http.Request, a gateway.Access) (gateway.Identity, error) {
				once.Do(func() {
					_, err := s.Client.Send(r.Context(), id, client.Message{Text: "mine", Scope: stretto.Scope{"tenant": "acme"}})
					assert.NoError(t, err)
				})
				return byTenant(r, a)
			}})
			slow.with("X-Tenant", "globex").want(r.status, r.method, id+r.path, `{"text":"intruding"}`)
			require.Equal(t, 1, get[stretto.Conversation](acme.in(t), id).Turns)
		}
	})

	t.Run("an id that changes hands while a request is being authorised is out of its reach", func(t *testing.T) {
		const id = "changing"
		create := func(tenant string) {
			if err := s.Client.Delete(t.Context(), id); !errors.Is(err, stretto.ErrNotFound) {
				assert.NoError(t, err)
			}
			if tenant != "" {
				_, err := s.Client.Send(t.Context(), id, client.Message{Text: "mine", Scope: stretto.Scope{"tenant": tenant}})
				assert.NoError(t, err)
			}
		}
		slow := s.serve(t, gateway.Options{Authorize: func(*http.Request, gateway.Access) (gateway.Identity, error) {
			create("acme")
			return gateway.Identity{}, nil
		}})
		for _, r := range conversationRoutes {
			create("globex")
			slow.want(409, r.method, id+r.path, r.body)
		}
		for _, before := range []string{"globex", ""} {
			create(before)
			slow.want(409, "POST", id+"/messages", `{"text":"with no scope"}`)
			require.Equal(t, 1, get[stretto.Conversation](acme.in(t), id).Turns)
		}
	})
}
