//go:build unix

package crash

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/chats"
	"github.com/stretto/stretto/tests/internal/crew"
)

const (
	channelFile = "channel" // in the cluster's folder, with the platform's name and URL
	chatPrefix  = "chat "
)

// withChannel has a worker also run the cluster's channel, if it has one.
func withChannel(serve func(role) error) func(role) error {
	return func(r role) error {
		data, err := os.ReadFile(filepath.Join(r.Dir, channelFile))
		if err != nil {
			return serve(r)
		}
		db, err := crew.OpenStore(context.Background(), r.Store)
		if err != nil {
			return err
		}
		defer db.Close()
		temporal, err := crew.Dial(r.Temporal, slog.Default())
		if err != nil {
			return err
		}
		defer temporal.Close()
		c, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: r.Queue})
		if err != nil {
			return err
		}
		name, url, _ := strings.Cut(string(data), " ")
		platform, err := chats.Adapter(name, url, chats.Token)
		if err != nil {
			return err
		}
		bot, err := channel.New(platform, channel.Options{Client: c, Store: db, Allow: []string{"*"}, Pace: 60 * time.Millisecond})
		if err != nil {
			return err
		}
		stop, err := follow.Start(context.Background(), follow.Options{Store: db, Followers: []follow.Follower{bot}, Lease: r.Limits.DeadWorkerTimeout})
		if err != nil {
			return err
		}
		defer stop()
		return serve(r)
	}
}

// chatting answers what is said in a chat slowly enough for a draft, and leaves the rest to a script.
func chatting(rest st.Script) st.Script {
	return func(r st.Request) st.Reply {
		if said := r.LastUserText(); strings.HasPrefix(said, chatPrefix) {
			return st.Reply{st.Text("re: "), st.At(150 * time.Millisecond), st.Text(said)}
		}
		return rest(r)
	}
}

// chat is a user on a platform, both of which outlast every fault.
type chat struct {
	*cluster
	*chats.Service
	said int
}

// newChat comes before the workers that are to serve it.
func newChat(c *cluster, platform string) *chat {
	u := &chat{cluster: c, Service: chats.Start(c.TB, platform)}
	c.Cleanup(func() { // a platform waits for its clients to go
		for _, p := range c.workers {
			p.kill()
		}
	})
	require.NoError(c, os.WriteFile(filepath.Join(c.dir, channelFile), []byte(platform+" "+u.URL), 0o600))
	return u
}

func answerTo(n int) string { return fmt.Sprint("re: ", chatPrefix, n) }

func (u *chat) say() {
	u.said++
	u.Say(chats.Said{User: u.Ann, At: u.Direct, Text: fmt.Sprint(chatPrefix, u.said)})
}

// answered reports whether the chat ends with the answer to its latest message, or with a failure.
func (u *chat) answered() bool {
	texts := u.Texts(u.Direct)
	return len(texts) >= u.said && (texts[len(texts)-1] == answerTo(u.said) || strings.HasPrefix(texts[len(texts)-1], "⚠️"))
}

// keepTalking stays at most one message ahead of the answers, until it is stopped.
func (u *chat) keepTalking() (stop func()) {
	u.say()
	u.until("the chat's first answer", u.answered) // so there is a session to resume
	stopSaying := routine.Start(u.ctx, func(ctx context.Context) {
		for sleep(ctx, 400*time.Millisecond) {
			if len(u.Texts(u.Direct)) >= u.said-1 {
				u.say()
			}
		}
	})
	return func() {
		stopSaying()
		ctx, cancel := context.WithTimeout(u.ctx, patience/2)
		defer cancel()
		for waiting := true; waiting && !u.answered(); { // check says what is missing
			waiting = sleep(ctx, 100*time.Millisecond)
		}
	}
}

// check requires one turn for each message, and in the chat one answer for each turn that completed, in order.
func (u *chat) check(f *findings) {
	id := u.Name + ":" + u.Direct.Chat
	var accepted, want []string
	for _, e := range f.records[id].Events {
		if e.Type == stretto.EventMessageAccepted {
			accepted = append(accepted, "re: "+e.Text)
		} else if e.Type == stretto.EventTurnFinished && e.Status == stretto.StatusCompleted {
			want = append(want, e.Text)
		}
	}
	for n := 1; n <= u.said; n++ {
		if len(accepted) != u.said || accepted[n-1] != answerTo(n) {
			f.breach(id, "%d messages were said, and these were accepted: %q", u.said, accepted)
			break
		}
	}
	shown := slices.DeleteFunc(u.Texts(u.Direct), func(text string) bool { return strings.HasPrefix(text, "⚠️") })
	if !slices.Equal(shown, want) {
		f.breach(id, "the chat shows %q, and the answers were %q", shown, want)
	}
	u.Logf("the channel took %d messages, and answered with %d posts and %d edits", u.said, u.Count(chats.Post), u.Count(chats.Edit))
}

func TestAChannelThatIsKilledLosesNoMessageAndAnswersNoneTwice(t *testing.T) {
	t.Parallel()
	for _, platform := range chats.Platforms {
		t.Run(platform, func(t *testing.T) {
			t.Parallel()
			whole := func(r st.Request) st.Reply { return st.Reply{st.Buffered(), st.Text("re: " + r.LastUserText())} }
			c := newCluster(t, setup{sqlite: platform != "discord", limits: quick, script: whole})
			u := newChat(c, platform)

			// The platform has the answer, and the worker dies before it hears so. The next message finds nobody connected.
			worker, posted := c.startWorker(), u.Hold(chats.Post)
			u.say()
			select {
			case <-posted:
			case <-c.ctx.Done():
				t.Fatal("nothing was posted")
			}
			worker.kill()
			u.say()
			c.startWorker()
			c.until("the second answer", u.answered)

			// The platform has been told that two more arrived. With Temporal down, the second has got no further than the inbox.
			c.server.kill()
			u.say()
			u.say()
			c.until("they are confirmed", func() bool { return u.Unconfirmed() == 0 })
			c.restartAll()
			c.until("the last answer", u.answered)

			f := c.inspect()
			if platform == "telegram" { // which cannot be asked whether a message arrived
				shown := u.Shown(u.Direct)
				assert.Equal(t, shown[0].Text, shown[1].Text)
				u.Remove(shown[0].ID)
			}
			u.check(f)
			assert.Empty(t, f.broken)
			assert.Empty(t, f.incomplete)
		})
	}
}
