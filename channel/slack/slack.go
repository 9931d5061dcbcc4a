// Package slack is the [channel.Platform] for Slack. It uses Socket Mode, so it needs no public address.
package slack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/slack-go/slack"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/channel/internal/web"
)

// Options configures [New].
type Options struct {
	// Token is the bot's, xoxb-…. AppToken, xapp-…, has the scope connections:write.
	Token, AppToken string
	// BaseURL is by default https://slack.com/api.
	BaseURL string
}

type slack struct {
	api     *sdk.Client
	secrets []string
}

// New returns the adapter. It opens no connection.
func New(opts Options) (channel.Platform, error) {
	base, err := web.Base(opts.BaseURL, "https://slack.com/api")
	switch {
	case err != nil:
		return nil, fmt.Errorf("slack: %w", err)
	case opts.Token == "" || opts.AppToken == "":
		return nil, errors.New("slack: it needs Token and AppToken")
	}
	api := sdk.New(opts.Token, sdk.OptionAppLevelToken(opts.AppToken), sdk.OptionAPIURL(base+"/"), sdk.OptionHTTPClient(&http.Client{Timeout: 2 * time.Minute}))
	return &slack{api, []string{opts.Token, opts.AppToken}}, nil
}

// Every mention is written in angle brackets, so escaped text has none.
var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "``", "`\u200b`\u200b").Replace

func both(s string) channel.Wrap { return channel.Wrap{Open: s, Close: s} }

var dialect = channel.Dialect{
	Limit: 3000, Bytes: true, // that of a section, which a message with buttons needs
	Escape: escape, EscapeCode: escape,
	Bold: both("*"), Italic: both("_"), Strike: both("~"), Code: both("`"), Quote: channel.Wrap{Open: "> "},
	Link:  func(url string) channel.Wrap { return channel.Wrap{Open: "<" + escape(url) + "|", Close: ">"} },
	Block: func(string) channel.Wrap { return channel.Wrap{Open: "```\n", Close: "\n```"} },
}

func (s *slack) Traits() channel.Traits {
	// Slack's clients keep a message that starts with a slash for themselves.
	return channel.Traits{Name: "slack", Dialect: dialect, Prefix: "!", Secrets: s.secrets}
}

func (s *slack) Check(ctx context.Context) (string, error) {
	me, err := s.api.AuthTestContext(ctx)
	if err != nil {
		return "", fmt.Errorf("the bot token: %w", classify(err))
	}
	if _, _, err := s.api.StartSocketModeContext(ctx); err != nil {
		return "", fmt.Errorf("the app token: %w", classify(err))
	}
	return "@" + me.User + " in " + me.Team, nil
}

func (s *slack) Post(ctx context.Context, at channel.Place, p channel.Post) (id string, err error) {
	if p.Again {
		if id, err = s.find(ctx, at, p.Key); id != "" || err != nil {
			return id, classify(err)
		}
	}
	options := append(content(p), sdk.MsgOptionDisableLinkUnfurl(), sdk.MsgOptionDisableMediaUnfurl())
	if at.Thread != "" {
		options = append(options, sdk.MsgOptionTS(at.Thread))
	}
	_, id, err = s.api.PostMessageContext(ctx, at.Chat, options...)
	return id, classify(err)
}

// find looks for a message by the key in its metadata: in all of a thread, or among a chat's latest.
func (s *slack) find(ctx context.Context, at channel.Place, key string) (id string, err error) {
	for cursor := ""; ; {
		var messages []sdk.Message
		if at.Thread != "" {
			messages, _, cursor, err = s.api.GetConversationRepliesContext(ctx, &sdk.GetConversationRepliesParameters{
				ChannelID: at.Chat, Timestamp: at.Thread, Cursor: cursor, Limit: 200, IncludeAllMetadata: true,
			})
		} else {
			var history *sdk.GetConversationHistoryResponse
			if history, err = s.api.GetConversationHistoryContext(ctx, &sdk.GetConversationHistoryParameters{ChannelID: at.Chat, Limit: 200, IncludeAllMetadata: true}); err == nil {
				messages = history.Messages
			}
		}
		if i := slices.IndexFunc(messages, func(m sdk.Message) bool { return m.Metadata.EventPayload["key"] == key }); i >= 0 {
			return messages[i].Timestamp, nil
		}
		if refuses(err) { // to be repeated is better than to be lost
			return "", nil
		}
		if err != nil || cursor == "" {
			return "", err
		}
	}
}

func (s *slack) Edit(ctx context.Context, at channel.Place, id string, p channel.Post) error {
	_, _, _, err := s.api.UpdateMessageContext(ctx, at.Chat, id, content(p)...)
	return classify(err)
}

func content(p channel.Post) []sdk.MsgOption {
	var (
		blocks  []sdk.Block
		buttons []sdk.BlockElement
	)
	for _, b := range p.Buttons {
		style := sdk.StylePrimary
		if b.Danger {
			style = sdk.StyleDanger
		}
		buttons = append(buttons, sdk.NewButtonBlockElement(b.Data, b.Data, sdk.NewTextBlockObject(sdk.PlainTextType, b.Label, false, false)).WithStyle(style))
	}
	if len(buttons) > 0 {
		text := &sdk.TextBlockObject{Type: sdk.MarkdownType, Text: p.Text, Verbatim: true} // or Slack finds mentions in it
		blocks = []sdk.Block{sdk.NewSectionBlock(text, nil, nil), sdk.NewActionBlock("", buttons...)}
	}
	return []sdk.MsgOption{
		sdk.MsgOptionText(p.Text, false), sdk.MsgOptionParse(false), sdk.MsgOptionBlocks(blocks...),
		sdk.MsgOptionMetadata(sdk.SlackMetadata{EventType: "stretto_message", EventPayload: map[string]any{"key": p.Key}}),
	}
}

func (s *slack) Delete(ctx context.Context, at channel.Place, id string) error {
	_, _, err := s.api.DeleteMessageContext(ctx, at.Chat, id)
	return classify(err)
}

// Typing reacts to the message, since an app has no typing indicator.
func (s *slack) Typing(ctx context.Context, at channel.Place, message string, on bool) error {
	react := s.api.RemoveReactionContext
	if on {
		react = s.api.AddReactionContext
	}
	if message == "" {
		return nil
	}
	return classify(react(ctx, "eyes", sdk.NewRefToMessage(at.Chat, message)))
}

func (s *slack) OpenThread(ctx context.Context, beside channel.Place, title string) (channel.Place, error) {
	id, err := s.Post(ctx, channel.Place{Chat: beside.Chat}, channel.Post{Text: escape(title)})
	return channel.Place{Chat: beside.Chat, Thread: id}, err
}

func (s *slack) Download(ctx context.Context, ref string, w io.Writer) error {
	return classify(s.api.GetFileContext(ctx, ref, w))
}

// passing are the errors that time or an operator will cure.
var passing = []string{
	"internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited", "rate_limited", "org_login_required", "team_added_to_org",
	"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive",
}

func refuses(err error) bool {
	reply, ok := errors.AsType[sdk.SlackErrorResponse](err)
	return ok && !slices.Contains(passing, reply.Err)
}

func classify(err error) error {
	if limit, ok := errors.AsType[*sdk.RateLimitedError](err); ok {
		return channel.RateLimited(err, limit.RetryAfter)
	}
	if refuses(err) {
		return channel.Refused(err)
	}
	return err
}
