// Package telegram is the [channel.Platform] for Telegram's Bot API. It polls, so it needs no public address.
package telegram

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/channel/internal/web"
)

// Options configures [New].
type Options struct {
	// Token is what @BotFather gave.
	Token string
	// BaseURL is by default https://api.telegram.org.
	BaseURL string
}

type telegram struct {
	api  *bot.Bot
	base string
}

// New returns the adapter. It opens no connection.
func New(opts Options) (channel.Platform, error) {
	base, err := web.Base(opts.BaseURL, "https://api.telegram.org")
	if err != nil {
		return nil, fmt.Errorf("telegram: %w", err)
	}
	api, err := bot.New(opts.Token, bot.WithServerURL(base), bot.WithSkipGetMe(), bot.WithHTTPClient(time.Minute, asJSON{}))
	if err != nil {
		return nil, fmt.Errorf("telegram: %w", err)
	}
	return &telegram{api, base}, nil
}

var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func tag(name string) channel.Wrap {
	return channel.Wrap{Open: "<" + name + ">", Close: "</" + name + ">"}
}

var dialect = channel.Dialect{
	Limit: 4096, Escape: escape, EscapeCode: escape,
	Bold: tag("b"), Italic: tag("i"), Strike: tag("s"), Code: tag("code"), Quote: tag("blockquote"),
	Link: func(url string) channel.Wrap {
		return channel.Wrap{Open: `<a href="` + html.EscapeString(url) + `">`, Close: "</a>"}
	},
	Block: func(language string) channel.Wrap {
		if language == "" {
			return tag("pre")
		}
		return channel.Wrap{Open: `<pre><code class="language-` + language + `">`, Close: "</code></pre>"}
	},
}

func (t *telegram) Traits() channel.Traits {
	return channel.Traits{Name: "telegram", Dialect: dialect, Prefix: "/", TypingEvery: 4 * time.Second, Secrets: []string{t.api.Token()}}
}

func (t *telegram) Check(ctx context.Context) (string, error) {
	me, err := t.api.GetMe(ctx)
	if err != nil {
		return "", classify(err)
	}
	return "@" + me.Username, nil
}

// Post cannot tell whether an earlier try arrived: a bot can neither name a message nor read a chat.
func (t *telegram) Post(ctx context.Context, at channel.Place, p channel.Post) (string, error) {
	var sent *models.Message
	err := formatted(p, func(text string, mode models.ParseMode) (err error) {
		sent, err = t.api.SendMessage(ctx, &bot.SendMessageParams{
			ChatID: at.Chat, MessageThreadID: number(at.Thread), Text: text, ParseMode: mode, LinkPreviewOptions: noPreview, ReplyMarkup: keyboard(p.Buttons),
		})
		return err
	})
	if err != nil {
		return "", classify(err)
	}
	return strconv.Itoa(sent.ID), nil
}

func (t *telegram) Edit(ctx context.Context, at channel.Place, id string, p channel.Post) error {
	err := formatted(p, func(text string, mode models.ParseMode) error {
		_, err := t.api.EditMessageText(ctx, &bot.EditMessageTextParams{
			ChatID: at.Chat, MessageID: number(id), Text: text, ParseMode: mode, LinkPreviewOptions: noPreview, ReplyMarkup: keyboard(p.Buttons),
		})
		return err
	})
	if err != nil && strings.Contains(err.Error(), "message is not modified") {
		return nil
	}
	return classify(err)
}

// A preview would have Telegram fetch whatever address a model wrote.
var noPreview = &models.LinkPreviewOptions{IsDisabled: new(true)}

var (
	anyTag        = regexp.MustCompile(`<[^>]*>`)
	markupRefusal = regexp.MustCompile(`(?i)entit|url`)
)

// formatted sends a post as HTML, or as plain text if Telegram will not have its formatting or one of its links.
func formatted(p channel.Post, send func(string, models.ParseMode) error) error {
	text := strings.ReplaceAll(p.Text, "</blockquote>\n<blockquote>", "\n") // the dialect wraps each line
	err := send(text, models.ParseModeHTML)
	if errors.Is(err, bot.ErrorBadRequest) && markupRefusal.MatchString(err.Error()) {
		err = send(html.UnescapeString(anyTag.ReplaceAllString(text, "")), "")
	}
	return err
}

// keyboard is empty for no buttons, which takes a message's away.
func keyboard(buttons []channel.Button) models.ReplyMarkup {
	rows := [][]models.InlineKeyboardButton{}
	if len(buttons) > 0 {
		rows = append(rows, nil)
	}
	for _, b := range buttons {
		rows[0] = append(rows[0], models.InlineKeyboardButton{Text: b.Label, CallbackData: b.Data})
	}
	return models.InlineKeyboardMarkup{InlineKeyboard: rows}
}

func (t *telegram) Delete(ctx context.Context, at channel.Place, id string) error {
	_, err := t.api.DeleteMessage(ctx, &bot.DeleteMessageParams{ChatID: at.Chat, MessageID: number(id)})
	return classify(err)
}

func (t *telegram) Typing(ctx context.Context, at channel.Place, _ string, on bool) (err error) {
	if on { // it lapses by itself
		_, err = t.api.SendChatAction(ctx, &bot.SendChatActionParams{ChatID: at.Chat, MessageThreadID: number(at.Thread), Action: models.ChatActionTyping})
	}
	return classify(err)
}

func (t *telegram) OpenThread(ctx context.Context, beside channel.Place, title string) (channel.Place, error) {
	topic, err := t.api.CreateForumTopic(ctx, &bot.CreateForumTopicParams{ChatID: beside.Chat, Name: title})
	if err != nil {
		return channel.Place{}, classify(err)
	}
	return channel.Place{Chat: beside.Chat, Thread: strconv.Itoa(topic.MessageThreadID)}, nil
}

func (t *telegram) Download(ctx context.Context, ref string, w io.Writer) error {
	file, err := t.api.GetFile(ctx, &bot.GetFileParams{FileID: ref})
	if err != nil {
		return classify(err)
	}
	return web.Download(ctx, t.api.FileDownloadLink(file), w)
}

func number(id string) int {
	n, _ := strconv.Atoi(id)
	return n
}

func classify(err error) error {
	if limit, ok := errors.AsType[*bot.TooManyRequestsError](err); ok {
		return channel.RateLimited(err, time.Duration(limit.RetryAfter)*time.Second)
	}
	if errors.Is(err, bot.ErrorBadRequest) || errors.Is(err, bot.ErrorForbidden) || bot.IsMigrateError(err) {
		return channel.Refused(err)
	}
	return err
}
