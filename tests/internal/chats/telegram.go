package chats

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/channel"
)

// telegramMock follows the Bot API where telegram-test-api stops: it keeps an update until
// an offset confirms it, checks HTML and lengths, and has files, topics and typing.
type telegramMock struct {
	*Service
	updates []object
	files   map[string][]byte
}

func newTelegram(s *Service) platform {
	s.Group.Chat = "-100500"
	return &telegramMock{Service: s, files: map[string][]byte{}}
}

func number(s string) int {
	n, _ := strconv.Atoi(s)
	return n
}

func (m *telegramMock) user(id string) object {
	return object{"id": number(id), "is_bot": false, "first_name": map[string]string{m.Ann: "Ann", m.Bob: "Bob", m.Eve: "Eve"}[id]}
}

func (m *telegramMock) message(id int, at channel.Place) object {
	message := object{"message_id": id, "date": 1, "chat": object{"id": number(at.Chat), "type": "supergroup"}}
	if number(at.Chat) > 0 {
		message["chat"].(object)["type"] = "private"
	}
	if at.Thread != "" {
		message["message_thread_id"], message["is_topic_message"] = number(at.Thread), true
	}
	return message
}

func (m *telegramMock) Say(s Said) channel.Place {
	m.locked(func() {
		message := m.message(m.next(), s.At)
		if message["from"] = m.user(s.User); s.Mention {
			s.Text = "@test_bot " + s.Text
		}
		if s.File == nil {
			message["text"] = s.Text
		} else {
			m.files[s.FileName] = s.File
			message["caption"], message["document"] = s.Text, object{"file_id": s.FileName, "file_name": s.FileName}
		}
		m.updates = append(m.updates, object{"update_id": m.next(), "message": message})
		m.signal()
	})
	return s.At
}

func (m *telegramMock) Press(user string, on Shown, button int) {
	m.locked(func() {
		query := object{"id": strconv.Itoa(m.next()), "from": m.user(user), "message": m.message(number(on.ID), on.At), "data": on.Buttons[button]}
		m.updates = append(m.updates, object{"update_id": m.next(), "callback_query": query})
		m.signal()
	})
}

func (m *telegramMock) Shown(at channel.Place) []Shown { return m.shown(at) }

func (m *telegramMock) Unconfirmed() (n int) {
	m.locked(func() { n = len(m.updates) })
	return n
}

func (m *telegramMock) kind(r *http.Request) string {
	return map[string]string{"sendMessage": Post, "editMessageText": Edit, "sendChatAction": Typing}[path.Base(r.URL.Path)]
}

func (m *telegramMock) limit(w http.ResponseWriter) {
	respond(w, http.StatusTooManyRequests, object{"error_code": 429, "description": "Too Many Requests: retry after 1", "parameters": object{"retry_after": 1}})
}

type telegramParams struct {
	Offset, Timeout int
	Chat            json.Number `json:"chat_id"`
	Thread          json.Number `json:"message_thread_id"`
	Message         json.Number `json:"message_id"`
	File            string      `json:"file_id"`
	Text            string
	Markup          struct {
		Rows [][]struct {
			Data string `json:"callback_data"`
		} `json:"inline_keyboard"`
	} `json:"reply_markup"`
}

func (m *telegramMock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if name, ok := strings.CutPrefix(r.URL.Path, "/file/bot"+Token+"/"); ok {
		m.locked(func() { _, _ = w.Write(m.files[name]) })
		return
	}
	method, ok := strings.CutPrefix(r.URL.Path, "/bot"+Token+"/")
	if !ok {
		respond(w, http.StatusUnauthorized, object{"error_code": 401, "description": "Unauthorized"})
		return
	}
	var (
		p      telegramParams
		result any
	)
	err := json.NewDecoder(r.Body).Decode(&p)
	switch {
	case err != nil && method != "getMe":
	case method == "getUpdates":
		result = m.poll(r, p)
	default:
		m.locked(func() { result, err = m.do(method, p) })
	}
	if err != nil {
		respond(w, http.StatusBadRequest, object{"error_code": 400, "description": "Bad Request: " + err.Error()})
	} else {
		respond(w, http.StatusOK, object{"ok": true, "result": result})
	}
}

func (m *telegramMock) poll(r *http.Request, p telegramParams) (updates []object) {
	for timeout := time.After(time.Duration(p.Timeout) * time.Second); ; {
		var changed chan struct{}
		m.locked(func() {
			m.updates = slices.DeleteFunc(m.updates, func(u object) bool { return u["update_id"].(int) < p.Offset })
			updates, changed = append([]object{}, m.updates...), m.changed
		})
		if len(updates) > 0 {
			return updates
		}
		select {
		case <-changed:
		case <-timeout:
			return updates
		case <-r.Context().Done():
			return updates
		}
	}
}

func (m *telegramMock) do(method string, p telegramParams) (any, error) {
	at := channel.Place{Chat: p.Chat.String(), Thread: p.Thread.String()}
	var buttons []string
	for _, b := range slices.Concat(p.Markup.Rows...) {
		assert.LessOrEqual(m.t, len(b.Data), 64)
		buttons = append(buttons, b.Data)
	}
	switch method {
	case "getMe":
		return object{"id": 42, "is_bot": true, "first_name": "Test", "username": "test_bot"}, nil
	case "sendMessage":
		m.checkHTML(p.Text)
		m.board = append(m.board, &Shown{ID: strconv.Itoa(m.next()), At: at, Text: p.Text, Buttons: buttons})
		return m.message(m.serial, at), nil
	case "editMessageText":
		m.checkHTML(p.Text)
		old := m.find(func(s *Shown) bool { return s.ID == p.Message.String() })
		if old == nil {
			return nil, errors.New("message to edit not found")
		} else if old.Text == p.Text && slices.Equal(old.Buttons, buttons) {
			return nil, errors.New("message is not modified")
		}
		old.Text, old.Buttons = p.Text, buttons
		return m.message(number(old.ID), at), nil
	case "deleteMessage":
		m.remove(p.Message.String())
	case "answerCallbackQuery":
		m.toasts = append(m.toasts, p.Text)
	case "getFile":
		return object{"file_id": p.File, "file_path": p.File}, nil
	case "createForumTopic":
		if at.Chat != m.Group.Chat {
			return nil, errors.New("the chat is not a forum")
		}
		m.threads = append(m.threads, channel.Place{Chat: at.Chat, Thread: strconv.Itoa(m.next())})
		return object{"message_thread_id": m.serial}, nil
	default:
		assert.Equal(m.t, "sendChatAction", method)
	}
	return true, nil
}

func (m *telegramMock) checkHTML(text string) {
	length := 0
	for d := xml.NewDecoder(strings.NewReader(text)); ; {
		token, err := d.Token()
		switch token := token.(type) {
		case xml.StartElement:
			assert.Contains(m.t, []string{"b", "i", "s", "a", "code", "pre", "blockquote"}, token.Name.Local)
		case xml.CharData:
			length += len(utf16.Encode([]rune(string(token))))
		case nil:
			assert.ErrorIs(m.t, err, io.EOF, "Telegram could not parse %q", text)
			assert.True(m.t, length > 0 && length <= 4096, "a message of %d characters", length)
			return
		}
	}
}
