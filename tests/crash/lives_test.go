//go:build unix

package crash

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// life is a conversation from its first message until it is deleted. Its name
// is in each of its jobs, and so in every marker, result and answer.
type life struct {
	ctx          context.Context
	end          context.CancelFunc
	conversation string
	n            int
	name         string
	agent        string
	upgraded     bool // no worker of the last release has touched it

	said     int
	last     *client.Turn // its latest finished turn
	previous *client.Turn // a turn of the life before
	stopped  atomic.Bool  // so an approval may find its call gone
	reader   reader
	busy     sync.WaitGroup // the reader and the approvers
}

var lifePattern = regexp.MustCompile(`u\d+-\d+~\d+`)

func lifeOf(name string) string { return lifePattern.FindString(name) }

func conversationOf(name string) string {
	conversation, _, _ := strings.Cut(name, "~")
	return conversation
}

// strayLife returns a life that the text names, other than its own.
func strayLife(text, own string) string {
	for _, name := range lifePattern.FindAllString(text, -1) {
		if name != own {
			return name
		}
	}
	return ""
}

func (u *crowd) newLife(ctx context.Context, conversation string, n int, agent string) *life {
	l := &life{conversation: conversation, n: n, name: fmt.Sprint(conversation, "~", n), agent: agent, upgraded: u.upgraded.Load()}
	l.ctx, l.end = context.WithCancel(ctx)
	return l
}

// job is the name of the next message.
func (l *life) job(kind string) string { return fmt.Sprint(l.name, "-", kind, l.said) }

// begin follows a life whose first message has been acknowledged.
func (u *crowd) begin(l *life) {
	u.readersMu.Lock()
	u.readers[l.conversation] = &l.reader
	u.readersMu.Unlock()
	l.busy.Go(func() { u.follow(l) })
	u.reading.Go(l.busy.Wait)
	if l.previous != nil {
		u.insist(l.ctx, "cancelling a turn of the life before "+l.name, func(ctx context.Context) error {
			err := l.previous.Cancel(ctx)
			if errors.Is(err, stretto.ErrNotFound) {
				return nil
			}
			return errors.Join(errors.New("it should not be found"), err)
		})
	}
}

// awaitSettled returns the number of the event at which it found the life settled.
func (u *crowd) awaitSettled(ctx context.Context, l *life, period time.Duration) (seq int64, _ error) {
	err := poll(ctx, period, func() error {
		c, err := u.client.Conversation(ctx, l.conversation)
		if seq = c.Seq; err == nil && c.State != stretto.ConversationSettled {
			err = fmt.Errorf("it is still %s", c.State)
		}
		return err
	})
	return seq, err
}

// retire ends the reader of a life that its user has left, once it has read everything.
func (u *crowd) retire(l *life) {
	seq, err := u.awaitSettled(l.ctx, l, time.Second)
	for err == nil && int64(len(l.reader.seen())) < seq && sleep(l.ctx, time.Second) {
		continue
	}
	l.end()
}

// remove deletes a life, and returns the next one of its id.
func (u *crowd) remove(ctx context.Context, l *life) *life {
	// These know it only by its id, so they could rightly reach the next life.
	l.end()
	l.busy.Wait()
	tries := 0
	removed := u.insist(ctx, "deleting "+l.name, func(ctx context.Context) error {
		err := u.client.Delete(ctx, l.conversation)
		if tries++; tries > 1 && errors.Is(err, stretto.ErrNotFound) {
			return nil // a try that seemed to fail was recorded
		}
		return err
	})
	if !removed {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.deleted[l.name] = true
	delete(u.stops, l.conversation) // they excuse nothing in the next life
	next := u.newLife(ctx, l.conversation, l.n+1, l.agent)
	next.previous, next.upgraded = l.last, l.upgraded
	return next
}

// checkLife: no message, call, result or event of a deleted life is in a record.
func (f *findings) checkLife(r *record) {
	all, err := json.Marshal([]any{r.Log, r.tasks})
	if err != nil {
		f.breach(r.id, "%v", err)
	}
	for _, name := range lifePattern.FindAllString(string(all), -1) {
		if f.deleted[name] {
			f.breach(r.id, "it holds something of %s, which was deleted", name)
			return
		}
	}
}
