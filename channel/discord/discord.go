// Package discord is the [channel.Platform] for Discord. It uses the gateway, so it needs no public address.
package discord

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	sdk "github.com/disgoorg/disgo/discord"
	"github.com/disgoorg/disgo/rest"
	"github.com/disgoorg/snowflake/v2"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/channel/internal/web"
)

// Options configures [New].
type Options struct {
	// Token is the bot's.
	Token string
	// BaseURL is by default https://discord.com/api/v10. The gateway's address comes from there.
	BaseURL string
}

type discord struct {
	api   rest.Rest
	token string
}

// New returns the adapter. It opens no connection.
func New(opts Options) (channel.Platform, error) {
	base, err := web.Base(opts.BaseURL, "https://discord.com/api/v10")
	switch {
	case err != nil:
		return nil, fmt.Errorf("discord: %w", err)
	case opts.Token == "":
		return nil, errors.New("discord: it needs Token")
	}
	quiet := slog.New(slog.DiscardHandler) // it would log what people say
	// The library keeps to each route's allowance. A 429 all the same is the channel's to wait out.
	limiter := rest.WithRateLimiterConfigOpts(rest.WithMaxRetries(1), rest.WithRateLimiterLogger(quiet))
	agent := rest.WithUserAgent("DiscordBot (https://github.com/stretto/stretto, 2)")
	return &discord{rest.New(rest.NewClient(opts.Token, rest.WithURL(base), rest.WithLogger(quiet), agent, limiter)), opts.Token}, nil
}

var markup = regexp.MustCompile("[\\\\*_~`|<\\[\\]]|^[#>-]")

func both(s string) channel.Wrap { return channel.Wrap{Open: s, Close: s} }

var dialect = channel.Dialect{
	Limit:      2000,
	Escape:     func(s string) string { return markup.ReplaceAllString(s, `\$0`) },
	EscapeCode: strings.NewReplacer("``", "`\u200b`\u200b").Replace,
	Bold:       both("**"), Italic: both("*"), Strike: both("~~"), Code: both("`"), Quote: channel.Wrap{Open: "> "},
	Link:  func(url string) channel.Wrap { return channel.Wrap{Open: "[", Close: "](" + url + ")"} },
	Block: func(language string) channel.Wrap { return channel.Wrap{Open: "```" + language + "\n", Close: "\n```"} },
}

// An edit finds mentions anew, so it needs this as much as a new message does.
var nobody = &sdk.AllowedMentions{Parse: []sdk.AllowedMentionType{}, Roles: []snowflake.ID{}, Users: []snowflake.ID{}}

func (d *discord) Traits() channel.Traits {
	// A slash opens the client's list of application commands.
	return channel.Traits{Name: "discord", Dialect: dialect, Prefix: "!", TypingEvery: 8 * time.Second, Secrets: []string{d.token}}
}

func (d *discord) Check(ctx context.Context) (string, error) {
	me, err := d.api.GetCurrentUser("", within(ctx))
	if err != nil {
		return "", classify(err)
	}
	return "@" + me.Username, nil
}

func (d *discord) Post(ctx context.Context, at channel.Place, p channel.Post) (string, error) {
	sent, err := d.api.CreateMessage(id(at.Chat), sdk.MessageCreate{
		Content: p.Text, Components: components(p.Buttons), AllowedMentions: nobody, Flags: sdk.MessageFlagSuppressEmbeds,
		Nonce: p.Key, EnforceNonce: true,
	}, within(ctx))
	if err != nil {
		return "", classify(err)
	}
	return sent.ID.String(), nil
}

func (d *discord) Edit(ctx context.Context, at channel.Place, message string, p channel.Post) error {
	update := sdk.MessageUpdate{Content: &p.Text, Components: new(components(p.Buttons)), AllowedMentions: nobody}
	_, err := d.api.UpdateMessage(id(at.Chat), id(message), update, within(ctx))
	return classify(err)
}

func components(buttons []channel.Button) []sdk.ContainerComponent {
	if len(buttons) == 0 {
		return []sdk.ContainerComponent{}
	}
	var row sdk.ActionRowComponent
	for _, b := range buttons {
		button := sdk.NewSuccessButton
		if b.Danger {
			button = sdk.NewDangerButton
		}
		row = append(row, button(b.Label, b.Data))
	}
	return []sdk.ContainerComponent{row}
}

func (d *discord) Delete(ctx context.Context, at channel.Place, message string) error {
	return classify(d.api.DeleteMessage(id(at.Chat), id(message), within(ctx)))
}

func (d *discord) Typing(ctx context.Context, at channel.Place, _ string, on bool) error {
	if !on { // it lapses by itself
		return nil
	}
	return classify(d.api.SendTyping(id(at.Chat), within(ctx)))
}

// OpenThread returns a place with no Thread: to Discord, a thread is a chat.
func (d *discord) OpenThread(ctx context.Context, beside channel.Place, title string) (channel.Place, error) {
	parent := id(beside.Chat)
	found, err := d.api.GetChannel(parent, within(ctx))
	if err != nil {
		return channel.Place{}, classify(err)
	}
	if found.Type() == sdk.ChannelTypeGuildPrivateThread {
		return channel.Place{}, channel.Refused(errors.New("a thread beside a private one would be public"))
	}
	if thread, ok := found.(sdk.GuildThread); ok {
		parent = *thread.ParentID()
	}
	thread, err := d.api.CreateThread(parent, sdk.GuildPublicThreadCreate{Name: title}, within(ctx))
	if err != nil {
		return channel.Place{}, classify(err)
	}
	return channel.Place{Chat: thread.ID().String()}, nil
}

func (d *discord) Download(ctx context.Context, ref string, w io.Writer) error {
	return web.Download(ctx, ref, w)
}

func id(s string) snowflake.ID {
	n, _ := snowflake.Parse(s)
	return n
}

// within ends a request with ctx. It hides the deadline, at which the library's limiter would keep its bucket locked for good.
func within(ctx context.Context) rest.RequestOpt {
	return func(c *rest.RequestConfig) { c.Ctx, c.Request = endless{ctx}, c.Request.WithContext(ctx) }
}

type endless struct{ context.Context }

func (endless) Deadline() (deadline time.Time, ok bool) { return deadline, false }

func classify(err error) error {
	reply, ok := errors.AsType[rest.Error](err)
	switch {
	case !ok || reply.Response.StatusCode == http.StatusUnauthorized || reply.Response.StatusCode >= http.StatusInternalServerError:
		return err
	case reply.Response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseFloat(reply.Response.Header.Get("Retry-After"), 64)
		return channel.RateLimited(err, time.Duration(seconds*float64(time.Second)))
	}
	return channel.Refused(err)
}
