package chats

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/channel"
)

const slackScript = `import { createEmulator } from "emulate";
const users = { Ann: "Ann", Bob: "Bob", Eve: "Eve", test_bot: "` + Token + `" };
const slack = {
  users: Object.keys(users).map((name) => ({ name })), channels: [{ name: "team" }],
  tokens: Object.entries(users).map(([user, token]) => ({ user, token })),
};
console.log((await createEmulator({ service: "slack", port: 0, hostname: "127.0.0.1", seed: { slack } })).url)`

// slackFront passes the Web API to the npm package emulate, which keeps the messages and the files. It adds
// what that lacks: Socket Mode, which sends each envelope again until it is acknowledged, presses, and rate limits.
type slackFront struct {
	*Service
	emulator  string
	proxy     http.Handler
	bot       string
	names     map[string]string // by user's id; each is that user's token too
	envelopes []object
}

func newSlack(s *Service) platform {
	f := &slackFront{Service: s, emulator: Emulator(s.t, "emulate", slackScript), names: map[string]string{}}
	target, err := url.Parse(f.emulator)
	require.NoError(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	f.proxy = proxy
	for token, id := range map[string]*string{"Ann": &s.Ann, "Bob": &s.Bob, "Eve": &s.Eve, Token: &f.bot} {
		*id = f.call(token, "auth.test", object{}).User
		f.names[*id] = token
	}
	var opened struct{ Channel struct{ ID string } }
	Call(s.t, f.emulator+"/api/conversations.open", "Ann", object{"users": f.bot}, &opened)
	s.Direct.Chat = opened.Channel.ID
	for _, c := range f.call(Token, "conversations.list", object{}).Channels {
		if c.Name == "team" {
			s.Group.Chat = c.ID
		}
	}
	return f
}

type slackReply struct {
	User     string `json:"user_id"`
	File     string `json:"file_id"`
	Message  object
	Channels []struct{ ID, Name string }
	Messages []struct {
		TS, User, Text string
		Thread         string `json:"thread_ts"`
		Blocks         []struct{ Elements []struct{ Value string } }
	}
}

func (f *slackFront) call(token, method string, body object) (reply slackReply) {
	Call(f.t, f.emulator+"/api/"+method, token, body, &reply)
	return reply
}

func (f *slackFront) Say(s Said) channel.Place {
	if s.Mention {
		s.Text = "<@" + f.bot + "> " + s.Text
	}
	message := object{"channel": s.At.Chat, "text": s.Text}
	if s.At.Thread != "" {
		message["thread_ts"] = s.At.Thread
	}
	event := f.call(f.names[s.User], "chat.postMessage", message).Message
	event["channel"], event["channel_type"], event["user_profile"] = s.At.Chat, "im", object{"real_name": f.names[s.User]}
	if s.At.Chat != f.Direct.Chat {
		event["channel_type"], s.At.Thread = "channel", cmp.Or(s.At.Thread, event["ts"].(string))
	}
	if s.File != nil {
		event["subtype"], event["files"] = "file_share", []object{f.upload(s)}
	}
	f.send("events_api", object{"type": "event_callback", "event": event})
	if s.Mention { // an app that subscribes to both is told twice
		again := object{"type": "app_mention", "user": s.User, "text": s.Text, "ts": event["ts"], "thread_ts": event["thread_ts"], "channel": s.At.Chat}
		f.send("events_api", object{"type": "event_callback", "event": again})
	}
	return s.At
}

func (f *slackFront) upload(s Said) object {
	token := f.names[s.User]
	id := f.call(token, "files.getUploadURLExternal", object{"filename": s.FileName, "length": len(s.File)}).File
	resp, err := http.Post(f.emulator+"/upload/v1/"+id, "application/octet-stream", bytes.NewReader(s.File))
	require.NoError(f.t, err)
	require.NoError(f.t, resp.Body.Close())
	f.call(token, "files.completeUploadExternal", object{"files": []object{{"id": id}}, "channel_id": s.At.Chat})
	return object{"id": id, "name": s.FileName, "url_private": f.URL + "/files-pri/" + id + "/" + s.FileName}
}

func (f *slackFront) Press(user string, on Shown, button int) {
	f.send("interactive", object{
		"type": "block_actions", "user": object{"id": user},
		"container": object{"type": "message", "channel_id": on.At.Chat, "message_ts": on.ID, "thread_ts": on.At.Thread},
		"actions":   []object{{"type": "button", "block_id": "b", "action_id": on.Buttons[button], "value": on.Buttons[button]}},
	})
}

func (f *slackFront) send(kind string, payload object) {
	f.locked(func() {
		f.envelopes = append(f.envelopes, object{"type": kind, "envelope_id": strconv.Itoa(f.next()), "payload": payload})
		f.signal()
	})
}

func (f *slackFront) Shown(at channel.Place) (all []Shown) {
	method := "conversations.history"
	if at.Thread != "" {
		method = "conversations.replies"
	}
	for _, m := range f.call(Token, method, object{"channel": at.Chat, "ts": at.Thread, "limit": 1000}).Messages {
		shown := Shown{ID: m.TS, At: at, Text: m.Text}
		for _, block := range m.Blocks {
			for _, button := range block.Elements {
				shown.Buttons = append(shown.Buttons, button.Value)
			}
		}
		if m.User == f.bot && m.TS != at.Thread {
			all = append(all, shown)
		}
	}
	slices.SortFunc(all, func(a, b Shown) int { return strings.Compare(a.ID, b.ID) })
	return all
}

func (f *slackFront) Unconfirmed() (n int) {
	f.locked(func() { n = len(f.envelopes) })
	return n
}

func (f *slackFront) kind(r *http.Request) string {
	return map[string]string{"chat.postMessage": Post, "chat.update": Edit, "reactions.add": Typing}[path.Base(r.URL.Path)]
}

func (f *slackFront) limit(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	respond(w, http.StatusTooManyRequests, object{"ok": false, "error": "ratelimited"})
}

func (f *slackFront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	token := cmp.Or(form.Get("token"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	switch method := path.Base(r.URL.Path); {
	case method == "socket":
		f.socket(w, r)
	case method == "apps.connections.open" && token == AppToken:
		respond(w, http.StatusOK, object{"ok": true, "url": "ws" + strings.TrimPrefix(f.URL, "http") + "/socket"})
	case token != Token: // the emulator would take it for its default user's
		respond(w, http.StatusOK, object{"ok": false, "error": "invalid_auth"})
	default:
		assert.NotRegexp(f.t, `<[!@]`, form.Get("text"), "a message may ping")
		assert.LessOrEqual(f.t, len(form.Get("text")), 3000)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Set("Authorization", "Bearer "+token) // Slack also takes it in the form, where the library puts it
		f.proxy.ServeHTTP(w, r)
		if method == "chat.postEphemeral" {
			f.locked(func() { f.toasts = append(f.toasts, form.Get("text")) })
		}
		if thread := (channel.Place{Chat: form.Get("channel"), Thread: form.Get("thread_ts")}); strings.HasSuffix(form.Get("text"), "Replies here go to it.") {
			f.locked(func() { f.threads = append(f.threads, thread) })
		}
	}
}

func (f *slackFront) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.WriteJSON(object{"type": "hello"})
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for ack := (object{}); conn.ReadJSON(&ack) == nil; {
			f.locked(func() {
				f.envelopes = slices.DeleteFunc(f.envelopes, func(e object) bool { return e["envelope_id"] == ack["envelope_id"] })
			})
		}
	}()
	for sent := map[any]bool{}; ; {
		var (
			due     []object
			changed chan struct{}
		)
		f.locked(func() { due, changed = slices.Clone(f.envelopes), f.changed })
		for _, e := range due {
			if !sent[e["envelope_id"]] {
				sent[e["envelope_id"]] = conn.WriteJSON(e) == nil
			}
		}
		select {
		case <-changed:
		case <-time.After(5 * time.Second):
			_ = conn.WriteMessage(websocket.PingMessage, nil)
		case <-closed:
			return
		}
	}
}
