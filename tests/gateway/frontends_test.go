package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	"github.com/stretto/stretto/gateway/agui"
	"github.com/stretto/stretto/gateway/aisdk"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
	"github.com/stretto/stretto/tests/internal/nodejs"
)

// chats is a stack whose script has what a chat must show.
type chats struct {
	stack
	asked sync.Map // how often, by a message's text
}

type dump struct {
	Bytes int `json:"bytes"`
}

func startChats(t *testing.T, limits stretto.Limits) *chats {
	s := &chats{}
	wait := func(ctx context.Context, in gated) (string, error) {
		stretto.CallFrom(ctx).Progress("waiting at " + in.Gate)
		select {
		case <-s.gate(in.Gate):
			return "passed " + in.Gate, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	pay := func(context.Context, refund) (string, error) { return "refunded", nil }
	read := stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}
	tools := []stretto.Tool{
		stretto.NewTool("look", "Waits.", wait, read),
		stretto.NewTool("build", "Waits in the background.", wait, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 50 * time.Millisecond}),
		stretto.NewTool("refund", "Needs approval.", pay, stretto.ToolOptions{Approval: stretto.Always}),
		stretto.NewTool("wire", "Needs approval, in the background.", pay, stretto.ToolOptions{Approval: stretto.Always, OffloadApprovalAfter: time.Second}),
		stretto.NewTool("dump", "Says a lot.", func(_ context.Context, in dump) (string, error) { return strings.Repeat("x", in.Bytes), nil }, read),
		stretto.NewTool("draw", "Returns an image.", func(context.Context, struct{}) (stretto.Result, error) {
			return stretto.Result{Text: "drawn", Media: []stretto.Part{stretto.Media("image/png", []byte("\x89PNG\r\n\x1a\n"))}}, nil
		}, read),
		{Name: "locate", Description: "Asks the client.", External: true},
	}
	model := st.Model(s.script)
	s.Env = local.Start(t, local.Options{Limits: limits, Agents: []stretto.Agent{
		{Name: "assistant", Model: model, Tools: tools, Subagents: []string{"researcher"}},
		{Name: "researcher", Description: "Looks things up.", Model: model, Tools: tools},
	}})
	return s
}

func (s *chats) script(r st.Request) st.Reply {
	said, last := r.LastUserText(), r.Messages[len(r.Messages)-1]
	if results := r.Results(); len(results) > 0 && last.Role == stretto.RoleTool {
		return st.Reply{st.Text(fmt.Sprintf("result: %s %.200s", results[0].Outcome, results[0].Text))}
	}
	counter, _ := s.asked.LoadOrStore(said, new(atomic.Int32))
	times := counter.(*atomic.Int32).Add(1)
	switch word, rest, _ := strings.Cut(said, " "); word {
	case "hold":
		return st.Reply{st.Reasoning("Thinking."), st.Text("Before the gate."), st.Wait(s.gate(rest)), st.Text(" After it.")}
	case "look", "build":
		return st.Reply{st.Call(word, gated{rest})}
	case "refund", "wire":
		return st.Reply{st.Call(word, refund{5})}
	case "refunds":
		return st.Reply{st.Call("refund", refund{5}), st.Call("refund", refund{500}), st.Text("Both are asked for.")}
	case "call":
		var calls st.Reply
		for tool := range strings.FieldsSeq(rest) {
			calls = append(calls, st.Call(tool, nil))
		}
		return calls
	case "later":
		return st.Reply{st.Text("One moment."), st.Wait(s.gate(rest)), st.Call("refund", refund{5})}
	case "draw":
		return st.Reply{st.Call("draw", nil)}
	case "dump":
		n, _ := strconv.Atoi(rest)
		return st.Reply{st.Call("dump", dump{n})}
	case "pollute":
		return st.Reply{st.Call("draw", `{"__proto__":{"admin":true}}`)}
	case "delegate", "consult":
		return st.Reply{st.Call("run_agent", map[string]any{"agent": "researcher", "task": rest, "background": word == "delegate"})}
	case "flaky":
		if times == 1 {
			return st.Reply{st.Reasoning("A false thought"), st.Text("A false start"), st.Wait(s.gate(rest)), st.Break()}
		}
		return st.Reply{st.Text("The second "), st.Text("attempt.")}
	case "salvage":
		return st.Reply{st.Text("Kept."), st.Call("look", gated{rest}), st.Call("refund", refund{5}), st.Text("Dropped."), st.Wait(s.gate(rest + "-message")), st.Break()}
	case "count":
		return st.Reply{st.Text(fmt.Sprint("answer ", times))}
	case "files":
		for _, p := range last.Parts {
			if p.Type == stretto.PartMedia {
				return st.Reply{st.Text(fmt.Sprint(p.Name, " ", p.MediaType, " ", len(p.Data)))}
			}
		}
	case "recall":
		return st.Reply{st.Text(r.Instructions + strings.ReplaceAll(strings.TrimSpace(r.Text()), "\n", "|"))}
	case "fail":
		return st.Reply{st.Fail(404, "no such model")}
	}
	if strings.Contains(said, `"task":"t1"`) {
		return st.Reply{st.Text("the task is done")}
	}
	return st.Reply{st.Text("echo: " + said)}
}

// control lets a script open the model's gates, and wait for an event.
func (s *chats) control(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /open/{gate}", func(_ http.ResponseWriter, r *http.Request) { s.open(r.PathValue("gate")) })
	mux.HandleFunc("POST /until/{id}/{type}", func(_ http.ResponseWriter, r *http.Request) {
		turn, _ := strconv.Atoi(r.FormValue("turn"))
		for r.Context().Err() == nil { // the conversation may be yet to come
			for e := range s.Client.Events(r.Context(), r.PathValue("id"), 0) {
				if string(e.Type) == r.PathValue("type") && e.Turn >= turn {
					return
				}
			}
		}
	})
	return listen(t, mux)
}

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// customer may do anything in a tenant's conversations but decide.
func customer(r *http.Request, a gateway.Access) (gateway.Identity, error) {
	who, err := byTenant(r, a)
	if who.Name = "customer@" + who.Scope["tenant"]; a.Action == gateway.Decide {
		err = gateway.ErrForbidden
	}
	return who, err
}

var protocols = map[string]func(string, *client.Client, gateway.Options) http.Handler{"aisdk": aisdk.New, "agui": agui.New}

func TestThePublishedClients(t *testing.T) {
	nodejs.RequireClients(t)
	s := startChats(t, stretto.Limits{})
	for name, handler := range protocols {
		t.Run(name, func(t *testing.T) {
			mux, mounted := http.NewServeMux(), handler("/api/chat", s.Client, gateway.Options{Authorize: customer})
			mux.Handle("/api/chat", mounted)
			mux.Handle("/api/chat/", mounted)
			env := []string{"PROTOCOL=" + name, "GATEWAY=" + s.serve(t, gateway.Options{}).url, "LOGIN=" + listen(t, mux) + "/api/chat", "CONTROL=" + s.control(t)}
			node(t, env, "--test-reporter=spec", "../node/frontends/scenarios.mjs")
		})
	}
}

func chatOf(id, parts string) string {
	return `{"id":"` + id + `","messages":[{"id":"m1","role":"user","parts":[` + parts + `]}]}`
}

func runOf(id, content string) string {
	return `{"threadId":"` + id + `","runId":"r1","messages":[{"id":"m1","role":"user","content":` + content + `}]}`
}

func (c caller) streamed(path, body string) string {
	c.t.Helper()
	resp := c.open("POST", path, strings.NewReader(body))
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(c.t, err)
	require.Equal(c.t, 200, resp.StatusCode, "%s", data)
	return string(data)
}

func TestTheFrontEndsRoutes(t *testing.T) {
	const chat, run, hello = "/v1/ai-sdk/chat", "/v1/ag-ui", `{"type":"text","text":"hello"}`
	s := startChats(t, stretto.Limits{MaxMessageBytes: 4096, MaxResultBytes: 4096})
	api := s.serve(t, gateway.Options{})

	t.Run("a bad request is refused in words, and stores nothing", func(t *testing.T) {
		for _, bad := range []struct {
			status          int
			path, body, why string
		}{
			{400, chat, `[]`, "JSON object"},
			{400, chat, `{"messages":[]}`, `\"id\" is missing`},
			{400, chat, `{"id":"bad","messages":{}}`, "an array"},
			{400, chat, `{"id":"bad","messages":[7]}`, "does not belong"},
			{400, chat, `{"id":"bad","messages":[{"id":"a","role":"assistant","parts":[]}]}`, "must end with the user's message"},
			{400, chat, chatOf("no/slash", hello), "bad conversation id"},
			{400, chat, chatOf("bad", ``), "empty"},
			{400, chat, chatOf("bad", `{"type":"tool-refund"}`), "text or file"},
			{400, chat, chatOf("bad", `{"type":"file","mediaType":"image/png","url":"`+api.url+`/healthz"}`), "fetches no URL"},
			{400, chat, chatOf("bad", `{"type":"file","url":"data:text/html;base64,eA=="}`), "media type"},
			{400, chat, `{"agent":"nobody",` + chatOf("bad", hello)[1:], "nobody"},
			{400, chat, `{"tools":{"no spaces":{}},` + chatOf("bad", hello)[1:], "no spaces"},
			{413, chat, chatOf("bad", `{"type":"text","text":"`+strings.Repeat("x", 5000)+`"}`), "max_message_bytes"},
			{413, chat, chatOf("bad", `{"type":"text","text":"`+strings.Repeat("x", 150_000)+`"}`), "a message is larger"},
			{413, chat, `{"id":"bad","messages":[` + strings.Repeat("{},", 100_000) + `{}]}`, "100000 messages"},
			{400, run, `{"messages":[]}`, "threadId"},
			{400, run, runOf("bad", `7`), "string or a list"},
			{400, run, runOf("bad", `[{"type":"image","source":{"type":"data","value":"!","mimeType":"image/png"}}]`), "base64"},
			{400, run, `{"threadId":"bad","runId":"r","resume":[{"interruptId":"c1","status":"resolved"}]}`, "approved"},
			{404, run, `{"threadId":"bad","runId":"r","resume":[{"interruptId":"c1","status":"cancelled"}]}`, "bad"},
			{413, run, runOf("bad", `"`+strings.Repeat("x", 5000)+`"`), "max_message_bytes"},
		} {
			assert.Contains(t, api.in(t).want(bad.status, "POST", bad.path, bad.body), bad.why)
		}
		assert.Empty(t, api.in(t).listed(""))
	})

	t.Run("a history may be larger than any one message", func(t *testing.T) {
		old := strings.Repeat(`{"id":"old","role":"user","parts":[{"type":"text","text":"`+strings.Repeat("x", 4000)+`"}]},`, 500)
		assert.Contains(t, api.in(t).streamed(chat, strings.Replace(chatOf("long", hello), "[", "["+old, 1)), "echo: hello")
	})

	t.Run("a reply that is over is replayed only on request", func(t *testing.T) {
		c := api.in(t)
		c.want(204, "GET", chat+"/long/stream", "")
		resp := c.open("GET", chat+"/long/stream?replay=true", nil)
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "v1", resp.Header.Get("x-vercel-ai-ui-message-stream"))
		assert.Contains(t, string(data), "echo: hello")
	})

	t.Run("the token and the origin are checked, and a mount serves nothing else", func(t *testing.T) {
		for name, handler := range protocols {
			c := caller{t: t, url: listen(t, handler("/api", s.Client, gateway.Options{Token: "front-end-token"}))}
			c.want(401, "POST", "/api", "{}")
			c = c.with("Authorization", "Bearer front-end-token")
			c.with("Origin", "https://elsewhere.example").want(403, "POST", "/api", "{}")
			c.want(404, "GET", "/api/v1/conversations", "")
			c.want(404, "GET", "/api/../../conversations", name)
		}
	})

	t.Run("the login is asked about each thing that a request does", func(t *testing.T) {
		c := s.serve(t, gateway.Options{Authorize: func(r *http.Request, a gateway.Access) (gateway.Identity, error) {
			if string(a.Action) == r.Header.Get("X-Deny") {
				return gateway.Identity{}, gateway.ErrForbidden
			}
			return gateway.Identity{Name: "ann"}, nil
		}})
		c.streamed(run, runOf("asks", `"refund"`))
		approve := `{"threadId":"asks","runId":"r2","resume":[{"interruptId":"c1","status":"resolved","payload":true}]}`
		c.with("X-Deny", "decide").want(403, "POST", run, approve)
		c.with("X-Deny", "rewind").want(403, "POST", run, runOf("asks", `"edited"`))
		c.with("X-Deny", "cancel").want(409, "POST", run, runOf("asks", `"edited"`))
		c.with("X-Deny", "read").want(403, "POST", run, runOf("asks", `"refund"`))
		c.with("X-Deny", "send").want(403, "POST", chat, chatOf("asks", hello))
		require.Equal(t, 1, get[stretto.Conversation](c, "asks").Turns)
		assert.Contains(t, c.with("X-Deny", "send").streamed(run, approve), "result: ok refunded")
		assert.Equal(t, "ann", c.follow("asks/events").until(stretto.EventApprovalDecided).By)
	})

	t.Run("edits that race start one turn", func(t *testing.T) {
		c := api.in(t)
		c.streamed(run, runOf("race", `"first"`))
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() { assert.Contains(t, c.streamed(run, runOf("race", `"second"`)), "echo: second") })
		}
		all.Wait()
		assert.Equal(t, 2, get[stretto.Conversation](c, "race").Turns)
		assert.Contains(t, c.want(409, "POST", run, runOf("race", `"first"`)), "since been replaced")
	})

	t.Run("a run that joined a turn does not regenerate it when repeated", func(t *testing.T) {
		c, body := api.in(t), runOf("joined", `"refund"`)
		c.streamed(run, body)
		body = strings.Replace(body, "r1", "r2", 1)
		assert.Contains(t, c.streamed(run, body), `"interrupt"`)
		c.want(204, "POST", "joined/approvals/c1", `{"approve":false}`)
		c.follow("joined/events").until(stretto.EventSettled)
		assert.Contains(t, c.streamed(run, body), "result: denied")
		assert.Equal(t, 1, get[stretto.Conversation](c, "joined").Turns)
	})

	t.Run("a shutdown breaks a stream, which a client would otherwise take for whole", func(t *testing.T) {
		var server *httptest.Server
		c := s.serve(t, gateway.Options{}, func(started *httptest.Server) { server = started })
		resp := c.open("POST", chat, strings.NewReader(chatOf("cut", `{"type":"text","text":"hold cut"}`)))
		defer resp.Body.Close()
		require.NoError(t, server.Config.Shutdown(t.Context()))
		_, err := io.ReadAll(resp.Body)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}
