package chats

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/channel"
)

const (
	discordGuild         = "7"
	messageContentIntent = 1 << 15
)

// discordMock has Discord's REST routes, and a gateway whose session can be resumed. Until the
// first session, it keeps messages for it. Its bot has not been granted the message content intent.
type discordMock struct {
	*Service
	*http.ServeMux
	session string
	events  []object // of the session; each one's number is its index and two, since READY is the first
	heard   int      // the number in the latest heartbeat
	files   map[string][]byte
}

func newDiscord(s *Service) platform {
	m := &discordMock{Service: s, ServeMux: http.NewServeMux(), files: map[string][]byte{}}
	m.HandleFunc("GET /gateway", m.gateway)
	m.HandleFunc("GET /attachments/{name}", func(w http.ResponseWriter, r *http.Request) {
		m.locked(func() { _, _ = w.Write(m.files[r.PathValue("name")]) })
	})
	m.route("GET /users/@me", func(*http.Request, discordBody) any { return discordBot })
	m.route("GET /gateway/bot", func(*http.Request, discordBody) any { return object{"url": m.gatewayURL(), "shards": 1} })
	m.route("POST /channels/{chat}/messages", m.create)
	m.route("PATCH /channels/{chat}/messages/{id}", m.update)
	m.route("DELETE /channels/{chat}/messages/{id}", func(r *http.Request, _ discordBody) any { m.remove(r.PathValue("id")); return object{} })
	m.route("POST /channels/{chat}/typing", func(*http.Request, discordBody) any { return object{} })
	m.route("GET /channels/{chat}", func(r *http.Request, _ discordBody) any { return object{"id": r.PathValue("chat"), "type": 0} })
	m.route("POST /channels/{chat}/threads", func(r *http.Request, _ discordBody) any {
		if r.PathValue("chat") != m.Group.Chat {
			return nil
		}
		m.threads = append(m.threads, channel.Place{Chat: strconv.Itoa(m.next())})
		return object{"id": strconv.Itoa(m.serial), "type": 11, "parent_id": m.Group.Chat}
	})
	m.route("POST /interactions/{id}/{token}/callback", func(_ *http.Request, b discordBody) any {
		assert.Equal(m.t, 64, b.Data.Flags, "only the one who pressed sees it")
		m.toasts = append(m.toasts, b.Data.Content)
		return object{}
	})
	return m
}

var discordBot = object{"id": "42", "username": "test_bot", "bot": true}

func (m *discordMock) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.ServeMux.ServeHTTP(w, r) }

func (m *discordMock) gatewayURL() string {
	return "ws" + strings.TrimPrefix(m.URL, "http") + "/gateway"
}

type discordBody struct {
	Content, Nonce string
	Flags          int
	Enforce        bool                      `json:"enforce_nonce"`
	Mentions       *struct{ Parse []string } `json:"allowed_mentions"`
	Components     *[]struct {
		Components []struct {
			ID string `json:"custom_id"`
		}
	}
	Data *discordBody
}

// route serves one under the lock. A nil reply is a 404.
func (m *discordMock) route(pattern string, serve func(*http.Request, discordBody) any) {
	m.HandleFunc(strings.Replace(pattern, " ", " /api/v10", 1), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bot "+Token && r.PathValue("token") == "" {
			respond(w, http.StatusUnauthorized, object{"code": 0, "message": "401: Unauthorized"})
			return
		}
		var (
			body  discordBody
			reply any
		)
		_ = json.NewDecoder(r.Body).Decode(&body) // some have none
		if m.locked(func() { reply = serve(r, body) }); reply == nil {
			respond(w, http.StatusNotFound, object{"code": 10008, "message": "Unknown Message"})
		} else {
			respond(w, http.StatusOK, reply)
		}
	})
}

func (m *discordMock) create(r *http.Request, b discordBody) any {
	assert.LessOrEqual(m.t, len(b.Nonce), 25)
	shown := m.find(func(s *Shown) bool { return b.Enforce && s.nonce == b.Nonce })
	if shown == nil {
		shown = &Shown{ID: strconv.Itoa(m.next()), At: channel.Place{Chat: r.PathValue("chat")}, nonce: b.Nonce}
		m.board = append(m.board, shown)
		m.fill(shown, b)
		m.dispatch("MESSAGE_CREATE", m.message(shown.ID, shown.At, discordBot, shown.Text))
	}
	return m.message(shown.ID, shown.At, discordBot, shown.Text)
}

func (m *discordMock) update(r *http.Request, b discordBody) any {
	shown := m.find(func(s *Shown) bool { return s.ID == r.PathValue("id") })
	if shown == nil {
		return nil
	}
	m.fill(shown, b)
	return m.message(shown.ID, shown.At, discordBot, shown.Text)
}

func (m *discordMock) fill(shown *Shown, b discordBody) {
	assert.True(m.t, b.Mentions != nil && b.Mentions.Parse != nil && len(b.Mentions.Parse) == 0, "a message may ping")
	assert.True(m.t, b.Content != "" && utf8.RuneCountInString(b.Content) <= 2000, "a message of %d bytes", len(b.Content))
	if shown.Text = b.Content; b.Components != nil {
		shown.Buttons = nil
		for _, row := range *b.Components {
			for _, button := range row.Components {
				shown.Buttons = append(shown.Buttons, button.ID)
			}
		}
	}
}

func (m *discordMock) user(id string) object {
	return object{"id": id, "username": map[string]string{m.Ann: "Ann", m.Bob: "Bob", m.Eve: "Eve"}[id]}
}

func (m *discordMock) message(id string, at channel.Place, author object, text string) object {
	message := object{"id": id, "channel_id": at.Chat, "author": author, "content": text, "type": 0}
	if at == m.Group || slices.Contains(m.threads, at) {
		message["guild_id"] = discordGuild
	}
	return message
}

func (m *discordMock) dispatch(kind string, data object) {
	m.events = append(m.events, object{"op": 0, "t": kind, "s": len(m.events) + 2, "d": data})
	m.signal()
}

func (m *discordMock) Say(s Said) channel.Place {
	m.locked(func() {
		message := m.message(strconv.Itoa(m.next()), s.At, m.user(s.User), s.Text)
		if s.Mention {
			message["content"], message["mentions"] = "<@42> "+s.Text, []object{discordBot}
		}
		if s.File != nil {
			m.files[s.FileName] = s.File
			message["attachments"] = []object{{"id": "1", "filename": s.FileName, "url": m.URL + "/attachments/" + s.FileName}}
		}
		m.dispatch("MESSAGE_CREATE", message)
	})
	return s.At
}

func (m *discordMock) Press(user string, on Shown, button int) {
	m.locked(func() {
		m.dispatch("INTERACTION_CREATE", object{
			"id": strconv.Itoa(m.next()), "type": 3, "token": "interaction", "user": m.user(user),
			"message": m.message(on.ID, on.At, discordBot, on.Text), "data": object{"component_type": 2, "custom_id": on.Buttons[button]},
		})
	})
}

func (m *discordMock) Shown(at channel.Place) []Shown { return m.shown(at) }

func (m *discordMock) Unconfirmed() (n int) {
	m.locked(func() { n = len(m.events) + 1 - m.heard })
	return n
}

func (m *discordMock) kind(r *http.Request) string {
	switch {
	case r.Method == http.MethodPatch:
		return Edit
	case strings.HasSuffix(r.URL.Path, "/messages"):
		return Post
	case strings.HasSuffix(r.URL.Path, "/typing"):
		return Typing
	}
	return ""
}

func (m *discordMock) limit(w http.ResponseWriter) {
	for name, value := range map[string]string{"Retry-After": "1", "X-RateLimit-Bucket": "messages", "X-RateLimit-Remaining": "0", "Via": "1.1 proxy"} {
		w.Header().Set(name, value)
	}
	respond(w, http.StatusTooManyRequests, object{"message": "You are being rate limited.", "retry_after": 1, "global": false})
}

type discordFrame struct {
	Op int
	D  json.RawMessage
}

func (m *discordMock) gateway(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.WriteJSON(object{"op": 10, "d": object{"heartbeat_interval": 1000}})
	frames, done := make(chan discordFrame), make(chan struct{})
	defer close(done)
	go func() {
		defer close(frames)
		for f := (discordFrame{}); conn.ReadJSON(&f) == nil; f = (discordFrame{}) {
			select {
			case frames <- f:
			case <-done:
			}
		}
	}()
	var session string
	for sent := 0; ; {
		var (
			due     []object
			changed chan struct{}
		)
		m.locked(func() {
			if changed = m.changed; sent > 0 && session == m.session {
				due, sent = m.events[sent-1:], len(m.events)+1
			}
		})
		for _, e := range due {
			_ = conn.WriteJSON(e)
		}
		select {
		case <-changed:
		case f, open := <-frames:
			if !open {
				return
			}
			m.locked(func() { m.answer(conn, f, &session, &sent) })
		}
	}
}

func (m *discordMock) answer(conn *websocket.Conn, f discordFrame, session *string, sent *int) {
	if f.Op == 1 {
		m.heard = number(string(f.D))
		_ = conn.WriteJSON(object{"op": 11})
		return
	}
	var d struct {
		Token        string
		Intents, Seq int
		Session      string `json:"session_id"`
	}
	assert.NoError(m.t, json.Unmarshal(f.D, &d))
	switch {
	case d.Token != Token:
		_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(4004, "Authentication failed."))
	case d.Intents&messageContentIntent != 0:
		_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(4014, "Disallowed intent(s)."))
	case f.Op == 2:
		if m.session != "" {
			m.events = nil // what the last session had not delivered is lost
		}
		m.session = strconv.Itoa(m.next())
		*session, *sent = m.session, 1
		_ = conn.WriteJSON(object{"op": 0, "t": "READY", "s": 1, "d": object{"user": discordBot, "session_id": m.session, "resume_gateway_url": m.gatewayURL()}})
	case f.Op == 6 && d.Session == m.session:
		*session, *sent = m.session, d.Seq
	default:
		_ = conn.WriteJSON(object{"op": 9, "d": false})
	}
}
