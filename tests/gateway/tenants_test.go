package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

// Everything of the other tenant's is marked with one of these.
var globexMarks = []string{"globex", "diarist", "Prefers short", "9007199254740993"}

const ofConversation = "/v1/conversations/{id}"

// What each route answers a tenant who aims it at another's conversation, task, call or note.
var routesAcross = map[string]struct {
	status int
	body   string
}{
	"GET /v1/conversations":    {200, ""},
	"DELETE /v1/conversations": {200, ""},
	"GET /v1/approvals":        {200, ""},
	"GET /v1/usage":            {200, ""},
	"GET /v1/notes":            {200, ""},
	"DELETE /v1/notes/{note}":  {404, ""},
	"GET /v1/agents":           {200, ""},
	"GET /v1/deployment":       {200, ""},
	"GET /metrics":             {403, ""},

	"GET /v1/followers":                                   {403, ""},
	"DELETE /v1/followers/{follower}":                     {403, ""},
	"POST /v1/followers/{follower}/parked/{event}/replay": {403, ""},
	"GET /v1/followers/{follower}/parked":                 {403, ""},
	"POST /v1/followers/{follower}/replay":                {403, ""},

	"GET C":                                   {404, ""},
	"PUT C":                                   {403, `{"messages":[]}`},
	"PATCH C":                                 {404, `{"title":"mine"}`},
	"DELETE C":                                {404, ""},
	"POST C/fork":                             {404, `{"id":"copy"}`},
	"POST C/rewind":                           {404, `{"turn":0,"discard_writes":true}`},
	"POST C/messages":                         {403, `{"text":"hi"}`},
	"GET C/messages":                          {404, ""},
	"GET C/events":                            {404, ""},
	"GET C/calls/{call}":                      {404, ""},
	"GET C/turns/{turn}":                      {404, ""},
	"GET C/steps/{step}/request":              {404, ""},
	"GET C/usage":                             {404, ""},
	"POST C/cancel":                           {404, ""},
	"POST C/turns/{turn}/cancel":              {404, ""},
	"POST C/approvals/{call}":                 {404, `{"approve":true}`},
	"POST C/results/{call}":                   {404, `{"result":1}`},
	"PUT C/focus":                             {404, `{"task":"t1"}`},
	"DELETE C/focus":                          {404, ""},
	"GET C/tasks":                             {404, ""},
	"GET C/tasks/{task}":                      {404, ""},
	"GET C/tasks/{task}/events":               {404, ""},
	"GET C/tasks/{task}/messages":             {404, ""},
	"POST C/tasks/{task}/messages":            {404, `{"text":"hi"}`},
	"POST C/tasks/{task}/cancel":              {404, ""},
	"GET C/tasks/{task}/steps/{step}/request": {404, ""},

	"POST /v1/ai-sdk/chat":            {403, `{"id":"order","trigger":"submit-message","messages":[{"id":"m","role":"user","parts":[{"type":"text","text":"hi"}]}]}`},
	"GET /v1/ai-sdk/chat/{id}":        {404, ""},
	"GET /v1/ai-sdk/chat/{id}/stream": {204, ""}, // as for a chat that is new
	"POST /v1/ai-sdk/chat/{id}/stop":  {404, ""},
	"POST /v1/ag-ui/{id}/stop":        {404, ""},
	"POST /v1/ag-ui":                  {403, `{"threadId":"order","runId":"r","messages":[{"id":"m","role":"user","content":"hi"}]}`},

	"GET /healthz": {200, ""}, "GET /openapi.json": {200, ""}, "GET /openapi.yaml": {200, ""}, "GET /assets/{file}": {200, ""}, "GET /": {200, ""},
}

// outcome is what a method returned.
type outcome struct {
	value any
	err   error
}

func of[T any](v T, err error) outcome { return outcome{v, err} }

func first(events iter.Seq2[stretto.Event, error]) outcome {
	for e, err := range events {
		return outcome{e, err}
	}
	return outcome{}
}

// methodsAcross calls each of a client's methods on another tenant's data, by the error that is due.
func methodsAcross(ctx context.Context, c *client.Client, note string) map[error]map[string]outcome {
	const id = "order"
	hi, page := client.Message{Text: "hi"}, client.Page{}
	return map[error]map[string]outcome{
		nil: {
			"Conversations": of(c.Conversations(ctx, client.Filter{}, page)),
			"DeleteAll":     of(c.DeleteAll(ctx, client.Filter{State: stretto.ConversationWaiting})),
			"Approvals":     of(c.Approvals(ctx, client.ApprovalFilter{}, page)),
			"Usage":         of(c.Usage(ctx, client.UsageFilter{GroupBy: []string{"tenant"}, IncludeDeleted: true})),
			"Notes":         of(c.Notes(ctx, client.NoteFilter{})),
			"Schedules":     of(c.Schedules(ctx)),
			"Within":        of(c.Within(stretto.Scope{"tenant": "globex"}).Conversations(ctx, client.Filter{}, page)),
			// These describe the deployment, and are no tenant's.
			"Health": {err: c.Health(ctx)},
			"Limits": of(c.Limits(ctx)),
			"Agent":  of(c.Agent(ctx, "")),
			"Agents": {err: of(c.Agents(ctx)).err},
		},
		stretto.ErrConflict: {
			"Send":           of(c.Send(ctx, id, hi)),
			"SendToTask":     of(c.SendToTask(ctx, id, "t1", hi)),
			"Resend":         of(c.Resend(ctx, id, client.Message{Text: "hi", ID: "m"}, client.Resend{})),
			"Import":         of(c.Import(ctx, id, client.Import{})),
			"CreateSchedule": {err: c.CreateSchedule(ctx, client.Schedule{ID: "mine", Conversation: id, Text: "hi", Cron: "@yearly"})},
		},
		stretto.ErrInvalid: {
			"Followers":      of(c.Followers(ctx)),
			"Parked":         of(c.Parked(ctx, "audit", page)),
			"Replay":         of(c.Replay(ctx, "audit")),
			"RemoveFollower": {err: c.RemoveFollower(ctx, "audit")},
		},
		stretto.ErrNotFound: {
			"Conversation":   of(c.Conversation(ctx, id)),
			"Transcript":     of(c.Transcript(ctx, id, page)),
			"Events":         first(c.Events(ctx, id, 0)),
			"Call":           of(c.Call(ctx, id, "c1")),
			"Turn":           of(c.Turn(ctx, id, 1)),
			"Request":        of(c.Request(ctx, id, client.Step{Number: 1})),
			"Fork":           of(c.Fork(ctx, id, "copy", 0)),
			"Rewind":         {err: c.Rewind(ctx, "diary", client.Rewind{})},
			"SetTitle":       {err: c.SetTitle(ctx, id, "mine")},
			"Decide":         {err: c.Decide(ctx, id, "t1.c1", client.Decision{Approve: true})},
			"PostResult":     {err: c.PostResult(ctx, id, "t1.c1", stretto.Result{})},
			"Cancel":         {err: c.Cancel(ctx, id)},
			"Delete":         {err: c.Delete(ctx, id)},
			"Focus":          {err: c.Focus(ctx, id, "t1")},
			"Tasks":          of(c.Tasks(ctx, id, page)),
			"Task":           of(c.Task(ctx, id, "t1")),
			"TaskEvents":     first(c.TaskEvents(ctx, id, "t1", 0)),
			"TaskLog":        first(c.TaskLog(ctx, id, "t1")),
			"TaskTranscript": of(c.TaskTranscript(ctx, id, "t1", page)),
			"WaitTasks":      of(c.WaitTasks(ctx, id, "t1")),
			"CancelTask":     {err: c.CancelTask(ctx, id, "t1")},
			"DeleteNote":     {err: c.DeleteNote(ctx, note)},
			"PauseSchedule":  {err: c.PauseSchedule(ctx, "yearly")},
			"ResumeSchedule": {err: c.ResumeSchedule(ctx, "yearly")},
			"DeleteSchedule": {err: c.DeleteSchedule(ctx, "yearly")},
		},
	}
}

func TestNoRouteOrMethodReachesAnotherTenant(t *testing.T) {
	s, ctx := start(t, stretto.Limits{}), t.Context()
	api := s.serve(t, gateway.Options{Metrics: http.NotFoundHandler(), Authorize: func(r *http.Request, a gateway.Access) (gateway.Identity, error) {
		who, err := byTenant(r, a)
		if who.Scope["tenant"] == "acme" {
			who.Agents = []string{"assistant"}
		}
		return who, err
	}})
	acme, globex, theirs := api.with("X-Tenant", "acme"), api.with("X-Tenant", "globex"), s.Client.Within(stretto.Scope{"tenant": "globex"})
	globex.run("order", "delegate refund").until(stretto.EventTurnFinished)
	globex.follow("order/events").until(stretto.EventApprovalRequested)
	note := globex.note("diary", "globex").ID
	require.NoError(t, theirs.CreateSchedule(ctx, client.Schedule{ID: "yearly", Conversation: "order", Text: "globex", Cron: "@yearly"}))
	snapshot := func() []outcome {
		return []outcome{
			of(theirs.Conversations(ctx, client.Filter{}, client.Page{})), of(theirs.Notes(ctx, client.NoteFilter{})), of(theirs.Schedules(ctx)),
		}
	}
	before := snapshot()
	require.Len(t, before[2].value, 1)
	unmarked := func(name, got string) {
		for _, mark := range globexMarks {
			assert.NotContains(t, got, mark, name)
		}
	}

	fill := strings.NewReplacer("{id}", "order", "{task}", "t1", "{call}", "t1.c1", "{turn}", "1", "{step}", "1", "{note}", note, "{file}", "main.js", "{follower}", "audit", "{event}", "e")
	var walked []string
	for path, methods := range get[struct{ Paths map[string]map[string]any }](acme, "/openapi.json").Paths {
		delete(methods, "parameters")
		for method := range methods {
			method = strings.ToUpper(method)
			name := method + " " + strings.Replace(path, ofConversation, "C", 1)
			want := routesAcross[name]
			resp := acme.open(method, fill.Replace(path)+"?state=waiting", strings.NewReader(want.body))
			if walked = append(walked, name); assert.Equal(t, want.status, resp.StatusCode, name) {
				got, err := io.ReadAll(resp.Body)
				require.NoError(t, err)
				unmarked(name, string(got))
			}
			resp.Body.Close()
		}
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(routesAcross)), walked, "every route must be listed")

	var called, declared []string
	for due, outcomes := range methodsAcross(ctx, s.Client.Within(stretto.Scope{"tenant": "acme"}), note) {
		for name, got := range outcomes {
			called = append(called, name)
			assert.ErrorIs(t, got.err, due, name)
			unmarked(name, fmt.Sprintf("%+v %v", got.value, got.err))
		}
	}
	for method := range reflect.TypeFor[*client.Client]().Methods() {
		declared = append(declared, method.Name)
	}
	assert.ElementsMatch(t, declared, called, "every method must be listed")
	assert.Equal(t, before, snapshot())
	assert.Zero(t, s.refunds.Load())
}

func TestACallerIsHeldToItsAgentsAndToldOfFailuresPlainly(t *testing.T) {
	model := st.Model(func(st.Request) st.Reply { return st.Reply{st.Text("hello")} })
	s := &stack{Env: local.Start(t, local.Options{Limits: stretto.Limits{MaxAttempts: 1}, Agents: []stretto.Agent{
		{Name: "admin", Aliases: []string{"root"}, Model: model},
		{Name: "shop", Aliases: []string{"store"}, Model: model},
		{Name: "triage", Internal: true, Model: model},
		{Name: "broken", Model: model, InstructionsFor: func(context.Context, stretto.Scope) (string, error) { return "", errors.New("dial db.internal") }},
	}})}
	operator, seen := s.serve(t, gateway.Options{}), make(chan string, 100)
	c := s.serve(t, gateway.Options{Authorize: func(_ *http.Request, a gateway.Access) (gateway.Identity, error) {
		seen <- a.Agent
		return gateway.Identity{Name: "ann", Scope: stretto.Scope{"tenant": "acme"}, Agents: []string{"store", "broken", "triage"}}, nil
	}})

	theirs := c.want(400, "POST", "a/messages", `{"text":"hi","agent":"root"}`)
	assert.Equal(t, "admin", <-seen)
	for _, name := range []string{"nobody", "triage"} {
		assert.Equal(t, strings.Replace(theirs, "root", name, 1), c.want(400, "POST", "a/messages", `{"text":"hi","agent":"`+name+`"}`))
	}
	assert.Contains(t, theirs, "you may use: shop, broken")
	c.want(400, "PUT", "a", `{"agent":"admin","messages":[]}`)
	assert.JSONEq(t, `{"agents":["shop","broken"]}`, c.want(200, "GET", "/v1/agents", ""))
	assert.JSONEq(t, `{"agents":["admin","broken","shop"]}`, operator.want(200, "GET", "/v1/agents", ""))

	c.want(404, "POST", "a/messages", `{"text":"hi","create":false}`)
	operator.want(404, "POST", "a/messages", `{"text":"hi","create":false}`)
	c.want(202, "POST", "a/messages", `{"text":"hi","sender":"the boss"}`)
	started := c.follow("a/events").until(stretto.EventTurnStarted)
	assert.Equal(t, []string{"shop", "ann"}, []string{started.Agent, started.Sender})

	operator.want(202, "POST", "b/messages", `{"text":"hi","sender":"bob","scope":{"tenant":"acme"}}`)
	assert.Equal(t, "bob", c.follow("b/events").next().Sender)
	c.want(403, "POST", "b/messages", `{"text":"hi"}`)
	c.want(403, "POST", "b/fork", `{"id":"b2"}`)

	c.want(202, "POST", "c/messages", `{"text":"hi","agent":"broken"}`)
	events := c.follow("c/events").through(stretto.EventTurnFinished)
	assert.Equal(t, stretto.CodeInstructions, events[len(events)-1].Code)
	assert.NotContains(t, fmt.Sprint(events, c.want(200, "GET", "c/turns/1", "")), "db.internal")
	assert.Contains(t, operator.follow("c/events").until(stretto.EventTurnFinished).Error, "db.internal")
}
