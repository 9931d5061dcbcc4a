// Package channel puts an agent into the chats of a platform such as Slack.
//
//	bot, err := telegram.New(telegram.Options{Token: token})
//	follower, err := channel.New(bot, channel.Options{Client: c, Store: db, Allow: []string{"12345"}})
//
// Give the follower to worker.Options or to [follow.Start]. Any number of processes
// may run it, and one at a time is connected. Packages slack, telegram and discord
// are adapters; for another service, implement [Platform].
package channel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
)

const (
	maxName     = 32
	defaultPace = 1500 * time.Millisecond
)

// Options configures [New].
type Options struct {
	// Name begins the ids of the channel's conversations. The default is the platform's; each bot needs its own.
	Name string
	// Client and Store are those of the deployment.
	Client *client.Client
	Store  *store.Store
	// Agent answers. The default is the workers' first.
	Agent string
	// Allow lists the platform's ids of the users whom the bot hears, or "*" for anybody. It is required.
	Allow []string
	// Approvers lists, likewise, those who may decide on approvals. The default is Allow.
	Approvers []string
	// Pace is the least time between two edits of a message that is being written: 1.5 s
	// by default, and twice that in a group. A call is shown as slow after twice Pace.
	Pace   time.Duration
	Logger *slog.Logger
}

// core is all that the channels share.
type core struct {
	Options
	platform Platform
	traits   Traits
	db       sqlstore.Channel
	secrets  *secret.Set

	mu     sync.Mutex
	stages map[string]*stage    // those in use or restless, by their view's name
	holds  map[string]time.Time // by chat: when its rate limit ends
}

// New returns the follower that runs a channel. Its name is "channel:" and the channel's.
func New(p Platform, opts Options) (follow.Follower, error) {
	c := &core{Options: opts, platform: p, traits: p.Traits(), stages: map[string]*stage{}, holds: map[string]time.Time{}}
	c.Name, c.Pace = cmp.Or(c.Name, c.traits.Name), cmp.Or(c.Pace, defaultPace)
	if err := c.validate(); err != nil {
		return follow.Follower{}, fmt.Errorf("channel %q: %w", c.Name, err)
	}
	if len(c.Approvers) == 0 {
		c.Approvers = c.Allow
	}
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("channel", c.Name)
	c.db, c.secrets = sqlstore.Of(c.Store).Channel(c.Name), secret.New(c.traits.Secrets...)
	return follow.Follower{
		Name: "channel:" + c.Name, Events: shownEvents, Scope: stretto.Scope{scopeChannel: c.Name}, Subagents: true,
		MaxBatch: 2048, Concurrency: 256, Timeout: 5 * time.Minute,
		Handle: func(ctx context.Context, b follow.Batch) error { return c.verdict(c.handle(ctx, b)) },
		Run:    func(ctx context.Context) error { return c.verdict(c.run(ctx)) },
	}, nil
}

func (c *core) validate() error {
	switch d := c.traits.Dialect; {
	case len(c.Name) > maxName || !plainID.MatchString(c.Name) || engine.CheckID("channel", c.Name) != nil:
		return fmt.Errorf("a name has up to %d letters, digits and . _ - and starts with a letter or a digit", maxName)
	case c.Client == nil || c.Store == nil:
		return errors.New("it needs Client and Store")
	case len(c.Allow) == 0 || slices.Contains(c.Allow, "") || slices.Contains(c.Approvers, ""):
		return errors.New(`it needs Allow: the platform's ids of its users, or "*" for anybody`)
	case d.Limit <= 0 || d.Escape == nil || d.EscapeCode == nil || d.Link == nil || d.Block == nil:
		return errors.New("its platform's Dialect needs Limit, Escape, EscapeCode, Link and Block")
	case c.Pace < time.Millisecond:
		return errors.New("its Pace is less than a millisecond")
	}
	return nil
}

// run is what the channel's owner does, besides following events.
func (c *core) run(ctx context.Context) error {
	in := newInbox(ctx, c)
	defer in.close()
	defer routine.Start(ctx, c.keepShowing)()
	return c.platform.Listen(ctx, in)
}

// verdict is an error as the follower should have it.
func (c *core) verdict(err error) error {
	if limit, ok := errors.AsType[*limited](err); ok {
		return follow.Later(c.secrets.Hide(err), limit.wait)
	}
	return c.secrets.Hide(err)
}

func (c *core) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		c.Logger.Warn(what, "error", c.secrets.Hide(err))
	}
}

func listed(users []string, user string) bool {
	return user != "" && (slices.Contains(users, user) || slices.Contains(users, "*"))
}

// sender is how the rest of Stretto knows a user.
func (c *core) sender(user string) string { return c.traits.Name + ":" + user }

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:12])
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	return refused
}

// persist calls try until it succeeds, is refused, or has failed that many times. Zero is for no limit.
func (c *core) persist(ctx context.Context, what string, times int, try func() error) error {
	for n, wait := 1, 250*time.Millisecond; ; n, wait = n+1, min(2*wait, 10*time.Second) {
		err := try()
		if err == nil || isRefusal(err) || n == times {
			return err
		}
		c.warn(ctx, what+"; trying again", err)
		pause := wait
		if limit, ok := errors.AsType[*limited](err); ok {
			pause = limit.wait
		}
		if err := routine.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
