package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/internal/routine"
)

const (
	pollFor = 25 * time.Second
	// A server that does not hold a poll open is not asked more often than this.
	leastPoll = 200 * time.Millisecond
)

// Listen does its own polling, since the library's confirms an update before it has been handled.
func (t *telegram) Listen(ctx context.Context, inbox channel.Inbox) error {
	checking, cancel := context.WithTimeout(ctx, pollFor)
	defer cancel()
	me, err := t.api.GetMe(checking)
	if err != nil {
		return classify(err)
	}
	self := identity{me.ID, regexp.MustCompile(`(?i)@` + regexp.QuoteMeta(me.Username) + `\b`)}
	for offset, heard := int64(0), time.Now(); ; {
		began := time.Now()
		updates, err := t.poll(ctx, offset)
		if err != nil {
			return err
		}
		if time.Since(heard) > 24*time.Hour { // after a quiet week, the numbers start anywhere
			offset = 0
		}
		for _, raw := range updates {
			var head struct {
				ID int64 `json:"update_id"`
			}
			var u models.Update
			if _ = json.Unmarshal(raw, &head); json.Unmarshal(raw, &u) == nil { // one of a newer form must not block the rest
				if err := t.handle(ctx, inbox, self, u); err != nil {
					return err
				}
			}
			offset, heard = head.ID+1, time.Now()
		}
		if len(updates) == 0 {
			_ = routine.Sleep(ctx, leastPoll-time.Since(began))
		}
	}
}

// poll confirms the updates before offset, and waits for more.
func (t *telegram) poll(ctx context.Context, offset int64) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*pollFor)
	defer cancel()
	params := fmt.Sprintf(`{"offset":%d,"timeout":%.0f,"allowed_updates":["message","callback_query"]}`, offset, pollFor.Seconds())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.base+"/bot"+t.api.Token()+"/getUpdates", strings.NewReader(params))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var reply struct {
		OK          bool
		Result      []json.RawMessage
		Description string
		Parameters  struct {
			RetryAfter int `json:"retry_after"`
		}
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err == nil && reply.OK {
		return reply.Result, nil
	}
	err = fmt.Errorf("getUpdates: %s", cmp.Or(reply.Description, resp.Status))
	if wait := reply.Parameters.RetryAfter; wait > 0 {
		err = channel.RateLimited(err, time.Duration(wait)*time.Second)
	}
	return nil, err
}

type identity struct {
	id      int64
	mention *regexp.Regexp
}

func (t *telegram) handle(ctx context.Context, inbox channel.Inbox, self identity, u models.Update) error {
	if q := u.CallbackQuery; q != nil {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		reply := inbox.Press(ctx, strconv.FormatInt(q.From.ID, 10), q.Data)
		_, _ = t.api.AnswerCallbackQuery(ctx, &bot.AnswerCallbackQueryParams{CallbackQueryID: q.ID, Text: reply}) // the message shows the outcome too
	}
	m := u.Message
	if m == nil || m.From == nil || m.From.IsBot {
		return nil
	}
	text := cmp.Or(m.Text, m.Caption)
	// In a topic, every message is a reply to the one that opened it.
	to := m.ReplyToMessage
	replied := to != nil && to.From != nil && to.From.ID == self.id && to.ForumTopicCreated == nil
	in := channel.Message{
		ID: strconv.Itoa(m.ID), Place: channel.Place{Chat: strconv.FormatInt(m.Chat.ID, 10)},
		User: strconv.FormatInt(m.From.ID, 10), Name: m.From.FirstName + " " + m.From.LastName,
		Direct: m.Chat.Type == models.ChatTypePrivate, Mentioned: replied || self.mention.MatchString(text),
		Text: self.mention.ReplaceAllString(text, ""), Files: files(m),
	}
	if m.IsTopicMessage {
		in.Place.Thread = strconv.Itoa(m.MessageThreadID)
	}
	if text == "" && len(in.Files) == 0 { // such as a sticker, or somebody joining
		return nil
	}
	return inbox.Receive(ctx, in)
}

func files(m *models.Message) []channel.File {
	switch {
	case len(m.Photo) > 0: // its sizes, the largest last
		return []channel.File{{Ref: m.Photo[len(m.Photo)-1].FileID}}
	case m.Document != nil:
		return []channel.File{{Ref: m.Document.FileID, Name: m.Document.FileName, Type: m.Document.MimeType}}
	case m.Voice != nil || m.Audio != nil:
		return []channel.File{{Name: "A recording", Type: "audio/*"}}
	case m.Video != nil || m.VideoNote != nil:
		return []channel.File{{Name: "A video", Type: "video/*"}}
	}
	return nil
}

// asJSON sends the library's multipart forms as JSON. Telegram takes either, but emulators of it take only JSON.
type asJSON struct{}

func (asJSON) Do(req *http.Request) (*http.Response, error) {
	if req.ParseMultipartForm(1<<20) != nil { // it has no parameters
		return http.DefaultClient.Do(req)
	}
	params := map[string]any{}
	for name, values := range req.MultipartForm.Value {
		if params[name] = values[0]; name != "text" && name != "name" && name != "callback_query_id" && json.Valid([]byte(values[0])) {
			params[name] = json.RawMessage(values[0])
		}
	}
	data, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(data))
	req.Header.Set("Content-Type", "application/json")
	return http.DefaultClient.Do(req)
}
