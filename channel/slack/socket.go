package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/internal/routine"
)

const requestTimeout = 15 * time.Second

func (s *slack) Listen(ctx context.Context, inbox channel.Inbox) error {
	checking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	me, err := s.api.AuthTestContext(checking)
	if err != nil {
		return fmt.Errorf("the bot token: %w", classify(err))
	}
	socket, ended := socketmode.New(s.api), make(chan error, 1)
	defer routine.Start(ctx, func(ctx context.Context) { ended <- socket.RunContext(ctx) })()
	for {
		var e socketmode.Event
		select {
		case err := <-ended:
			return fmt.Errorf("the app's connection: %w", err)
		case e = <-socket.Events:
		}
		switch data := e.Data.(type) {
		case *sdk.ConnectionErrorEvent: // the library would go on trying, where nobody could see it
			return fmt.Errorf("the app's connection: %w", classify(data.ErrorObj))
		case sdk.InteractionCallback:
			s.press(ctx, inbox, data, func() { _ = socket.AckCtx(ctx, e.Request.EnvelopeID, nil) })
			continue
		}
		if e.Type == socketmode.EventTypeEventsAPI {
			if m, ok := message(e.Request.Payload, me.UserID); ok {
				if err := inbox.Receive(ctx, m); err != nil {
					return err
				}
			}
		}
		if e.Request != nil && e.Request.EnvelopeID != "" {
			acking, cancel := context.WithTimeout(ctx, requestTimeout)
			_ = socket.AckCtx(acking, e.Request.EnvelopeID, nil) // without it, Slack sends the event again
			cancel()
		}
	}
}

func (s *slack) press(ctx context.Context, inbox channel.Inbox, c sdk.InteractionCallback, ack func()) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if len(c.ActionCallback.BlockActions) == 0 {
		ack()
		return
	}
	reply := inbox.Press(ctx, c.User.ID, c.ActionCallback.BlockActions[0].Value)
	ack()
	options := []sdk.MsgOption{sdk.MsgOptionText(reply, true)}
	if thread := cmp.Or(c.Container.ThreadTs, c.Message.ThreadTimestamp); thread != "" {
		options = append(options, sdk.MsgOptionTS(thread))
	}
	_, _ = s.api.PostEphemeralContext(ctx, cmp.Or(c.Container.ChannelID, c.Channel.ID), c.User.ID, options...) // the message shows the outcome too
}

var (
	link     = regexp.MustCompile(`<((?:https?|mailto):[^|>]*)(?:\|([^>]*))?>`)
	unescape = strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace
)

// message reads an event. A mention may come as both kinds, under one timestamp.
func message(payload json.RawMessage, self string) (m channel.Message, ok bool) {
	var envelope struct {
		Event struct {
			sdk.Msg
			ChannelType string `json:"channel_type"`
			Profile     struct {
				Name string `json:"real_name"`
			} `json:"user_profile"`
		}
	}
	e := &envelope.Event
	if json.Unmarshal(payload, &envelope) != nil || e.Type != "message" && e.Type != "app_mention" ||
		!slices.Contains([]string{"", "file_share", "thread_broadcast", "me_message"}, e.SubType) || e.BotID != "" || e.User == self {
		return m, false
	}
	mention := "<@" + self + ">"
	text := link.ReplaceAllStringFunc(strings.ReplaceAll(e.Text, mention, ""), func(s string) string {
		parts := link.FindStringSubmatch(s)
		if strings.HasSuffix(parts[1], parts[2]) {
			return cmp.Or(parts[2], parts[1])
		}
		return parts[2] + " (" + parts[1] + ")"
	})
	m = channel.Message{
		ID: e.Timestamp, Place: channel.Place{Chat: e.Channel, Thread: e.ThreadTimestamp}, User: e.User, Name: e.Profile.Name,
		Direct: e.ChannelType == "im", Mentioned: e.Type == "app_mention" || strings.Contains(e.Text, mention), Text: unescape(text),
	}
	if !m.Direct { // it is answered in a thread
		m.Place.Thread = cmp.Or(e.ThreadTimestamp, e.Timestamp)
	}
	for _, f := range e.Files {
		m.Files = append(m.Files, channel.File{Ref: cmp.Or(f.URLPrivateDownload, f.URLPrivate), Name: f.Name, Type: f.Mimetype})
	}
	return m, true
}
