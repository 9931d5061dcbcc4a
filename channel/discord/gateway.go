package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/disgoorg/disgo/discord"
	"github.com/disgoorg/disgo/gateway"
	"github.com/disgoorg/snowflake/v2"
	"github.com/gorilla/websocket"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/internal/routine"
)

const requestTimeout = 15 * time.Second

// errReconnect is the gateway asking for a new connection.
var errReconnect = errors.New("the gateway ended the connection")

// session is what lets another connection, or another process, be sent the events that this one missed.
type session struct {
	ID   string       `json:"id,omitempty"`
	URL  string       `json:"url,omitempty"`
	Seq  int          `json:"seq,omitempty"` // of the last event that was dealt with
	Self snowflake.ID `json:"self,omitempty"`
}

// listener speaks the gateway's protocol in the library's types. The library's own client counts an
// event as received before it is stored, cannot resume another process's session at its own
// address, and reconnects after it has been closed.
type listener struct {
	*discord
	inbox   channel.Inbox
	session session
	intents gateway.Intents

	writing sync.Mutex
	conn    *websocket.Conn
	seq     atomic.Int64 // the session's, for heartbeats
}

func (d *discord) Listen(ctx context.Context, inbox channel.Inbox) error {
	l := &listener{discord: d, inbox: inbox, intents: gateway.IntentGuildMessages | gateway.IntentDirectMessages | gateway.IntentMessageContent}
	if err := inbox.Cursor(ctx, &l.session); err != nil {
		return err
	}
	// A new session is rationed, so connections that keep ending are left to the follower's back-off.
	for brief := 0; ; brief++ {
		began := time.Now()
		err := l.connect(ctx)
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
			err = l.closedBy(closed)
		}
		if time.Since(began) > time.Minute {
			brief = 0
		}
		if saving := inbox.SetCursor(ctx, l.session); !errors.Is(err, errReconnect) || saving != nil || brief == 3 {
			return cmp.Or(ctx.Err(), err)
		}
		_ = routine.Sleep(ctx, time.Duration(brief)*time.Second)
	}
}

func (l *listener) closedBy(closed *websocket.CloseError) error {
	switch code := gateway.CloseEventCodeByCode(closed.Code); {
	case code == gateway.CloseEventCodeDisallowedIntent && l.intents.Has(gateway.IntentMessageContent):
		l.intents = l.intents.Remove(gateway.IntentMessageContent) // direct messages and mentions have their text all the same
	case code == gateway.CloseEventCodeInvalidSeq || code == gateway.CloseEventCodeSessionTimed:
		l.session = session{}
	case !code.Reconnect:
		l.session = session{}
		return fmt.Errorf("the gateway refused the bot: %w", closed)
	}
	return fmt.Errorf("%w: %w", errReconnect, closed)
}

func (l *listener) dial(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := l.api.GetGatewayBot(within(ctx)) // which also tries the token
	if err != nil {
		return classify(err)
	}
	for _, address := range slices.Compact([]string{cmp.Or(l.session.URL, found.URL), found.URL}) {
		//nolint:bodyclose // the dialer has read the body
		if l.conn, _, err = websocket.DefaultDialer.DialContext(ctx, fmt.Sprintf("%s?v=%d&encoding=json", address, gateway.Version), nil); err == nil {
			break
		}
	}
	return err
}

// connect serves one connection. It never sends a closing frame, which would end the session.
func (l *listener) connect(ctx context.Context) error {
	if err := l.dial(ctx); err != nil {
		return err
	}
	conn := l.conn
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	for patience := requestTimeout; ; {
		l.seq.Store(int64(l.session.Seq))
		_ = conn.SetReadDeadline(time.Now().Add(patience))
		_, data, err := conn.ReadMessage()
		if err != nil {
			return err
		}
		var m gateway.Message
		if json.Unmarshal(data, &m) != nil { // an event of a newer form must not block the rest
			continue
		}
		switch d := m.D.(type) {
		case gateway.MessageDataHello:
			every := max(time.Duration(d.HeartbeatInterval)*time.Millisecond, 100*time.Millisecond)
			patience = 2*every + requestTimeout // each heartbeat is answered
			beating.Go(func() {
				for wait := every / 2; routine.Sleep(ctx, wait) == nil; wait = every {
					_ = l.beat() // the reader finds a broken connection
				}
			})
			err = l.greet()
		case gateway.MessageDataInvalidSession:
			if !d {
				l.session = session{}
			}
			return errReconnect
		default:
			err = l.handle(ctx, m)
		}
		if err != nil {
			return err
		}
	}
}

func (l *listener) greet() error {
	if l.session.ID != "" {
		return l.send(gateway.OpcodeResume, gateway.MessageDataResume{Token: l.token, SessionID: l.session.ID, Seq: l.session.Seq})
	}
	return l.send(gateway.OpcodeIdentify, gateway.MessageDataIdentify{
		Token: l.token, Intents: l.intents, Properties: gateway.IdentifyCommandDataProperties{OS: runtime.GOOS, Browser: "stretto", Device: "stretto"},
	})
}

func (l *listener) beat() error {
	if seq := l.seq.Load(); seq > 0 {
		return l.send(gateway.OpcodeHeartbeat, seq)
	}
	return l.send(gateway.OpcodeHeartbeat, nil)
}

func (l *listener) send(op gateway.Opcode, data any) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.conn.SetWriteDeadline(time.Now().Add(requestTimeout))
	return l.conn.WriteJSON(map[string]any{"op": op, "d": data})
}

func (l *listener) handle(ctx context.Context, m gateway.Message) error {
	switch m.Op {
	case gateway.OpcodeHeartbeat:
		return l.beat()
	case gateway.OpcodeReconnect:
		return errReconnect
	case gateway.OpcodeHeartbeatACK: // a cursor that is behind only has messages sent again, which are ignored
		_ = l.inbox.SetCursor(ctx, l.session)
	}
	switch e := m.D.(type) {
	case gateway.EventReady:
		l.session = session{ID: e.SessionID, URL: e.ResumeGatewayURL, Seq: m.S, Self: e.User.ID}
		_ = l.inbox.SetCursor(ctx, l.session) // the next heartbeat tries again
	case gateway.EventMessageCreate:
		if err := l.receive(ctx, e.Message); err != nil {
			return err
		}
	case gateway.EventInteractionCreate:
		if press, ok := e.Interaction.(sdk.ComponentInteraction); ok {
			l.press(ctx, press)
		}
	}
	l.session.Seq = max(l.session.Seq, m.S)
	return nil
}

func (l *listener) receive(ctx context.Context, m sdk.Message) error {
	if m.Author.Bot || m.WebhookID != nil || m.Type != sdk.MessageTypeDefault && m.Type != sdk.MessageTypeReply {
		return nil
	}
	self := l.session.Self
	in := channel.Message{
		ID: m.ID.String(), Place: channel.Place{Chat: m.ChannelID.String()}, User: m.Author.ID.String(), Name: m.Author.EffectiveName(),
		Direct: m.GuildID == nil,
		Mentioned: slices.ContainsFunc(m.Mentions, func(u sdk.User) bool { return u.ID == self }) ||
			m.ReferencedMessage != nil && m.ReferencedMessage.Author.ID == self,
		Text: strings.NewReplacer("<@"+self.String()+">", "", "<@!"+self.String()+">", "").Replace(m.Content),
	}
	for _, a := range m.Attachments {
		in.Files = append(in.Files, channel.File{Ref: a.URL, Name: a.Filename, Type: *cmp.Or(a.ContentType, new(""))})
	}
	return l.inbox.Receive(ctx, in)
}

func (l *listener) press(ctx context.Context, i sdk.ComponentInteraction) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply := sdk.MessageCreate{Content: l.inbox.Press(ctx, i.User().ID.String(), i.Data.CustomID()), Flags: sdk.MessageFlagEphemeral, AllowedMentions: nobody}
	// The message shows the outcome too.
	_ = l.api.CreateInteractionResponse(i.ID(), i.Token(), sdk.InteractionResponse{Type: sdk.InteractionResponseTypeCreateMessage, Data: reply}, within(ctx))
}
