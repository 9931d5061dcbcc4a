//go:build unix

package crash

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// receipt is a message that the client has acknowledged.
type receipt struct {
	conversation, job string
	turn              int
}

// submit sends a job once, and notes it if it is acknowledged.
func (c *cluster) submit(ctx context.Context, conversation, name string, m client.Message) (*client.Turn, error) {
	m.ID, m.Text = name, job(name)
	turn, err := c.client.Send(ctx, conversation, m)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.acked = append(c.acked, receipt{conversation, name, turn.Number})
	}
	return turn, err
}

// crowd is the users of a cluster. They talk, steer, follow events and decide
// approvals, and they try again whenever something is unavailable.
type crowd struct {
	*cluster
	seed     uint64
	finished atomic.Int64 // turns that users' messages started
	leaving  atomic.Bool

	talking, reading sync.WaitGroup
	readersMu        sync.Mutex
	readers          map[string]*reader
}

// reader is what one live reader has been given.
type reader struct {
	mu     sync.Mutex
	events []stretto.Event
}

func (r *reader) seen() []stretto.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events
}

func newCrowd(c *cluster, seed uint64, users int) *crowd {
	ctx, cancel := context.WithCancel(c.ctx)
	u := &crowd{cluster: c, seed: seed, readers: map[string]*reader{}}
	for user := range users {
		u.talking.Go(func() {
			for n := 0; !u.leaving.Load() && ctx.Err() == nil; n++ {
				u.converse(ctx, fmt.Sprintf("u%d-%d", user, n))
			}
		})
	}
	c.Cleanup(func() {
		cancel()
		u.talking.Wait()
		u.reading.Wait()
	})
	return u
}

// converse gives up on a turn that hangs, which the checks then report.
func (u *crowd) converse(ctx context.Context, conversation string) {
	rng := dice(u.seed, conversation)
	agent, last := pick(rng, leads...), 0
	for n := range 3 + rng.IntN(8) {
		if u.leaving.Load() {
			return
		}
		turn, ok := u.say(ctx, conversation, fmt.Sprintf("%s-m%d", conversation, n), client.Message{Agent: agent})
		if !ok {
			return
		}
		if n == 0 {
			u.reading.Go(func() { u.follow(ctx, conversation) })
		}
		turns := []*client.Turn{turn}
		if rng.IntN(4) == 0 { // speaks again while that turn runs
			sleep(ctx, between(rng, 0, 400*time.Millisecond))
			m := client.Message{Mode: pick(rng, stretto.Steer, stretto.Steer, stretto.Queue)}
			if turn, ok = u.say(ctx, conversation, fmt.Sprintf("%s-s%d", conversation, n), m); !ok {
				return
			}
			turns = append(turns, turn)
		}
		for _, turn := range turns {
			if !u.await(ctx, turn) {
				return
			}
			if turn.Number > last {
				last = turn.Number
				u.finished.Add(1)
			}
		}
		if rng.IntN(10) == 0 { // races the Conversation's closing
			sleep(ctx, u.limits.IdleTimeout+between(rng, 0, 200*time.Millisecond))
		}
	}
}

// insist repeats a request for as long as something is unavailable. Any other error fails the test.
func (u *crowd) insist(ctx context.Context, what string, request func(context.Context) error) bool {
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := request(bounded)
	for errors.Is(err, stretto.ErrUnavailable) && sleep(bounded, 100*time.Millisecond) {
		err = request(bounded)
	}
	if err != nil && ctx.Err() == nil {
		u.Errorf("%s: %v", what, err)
	}
	return err == nil
}

func (u *crowd) say(ctx context.Context, conversation, name string, m client.Message) (turn *client.Turn, ok bool) {
	ok = u.insist(ctx, "sending "+name, func(ctx context.Context) (err error) {
		turn, err = u.submit(ctx, conversation, name, m)
		return err
	})
	return turn, ok
}

func (u *crowd) await(ctx context.Context, turn *client.Turn) bool {
	return u.insist(ctx, fmt.Sprintf("waiting for turn %d of %s", turn.Number, turn.Conversation), func(ctx context.Context) error {
		_, err := turn.Wait(ctx)
		if _, ended := errors.AsType[*stretto.TurnError](err); ended {
			return nil
		}
		return err
	})
}

// follow reads a conversation's events until the test ends, and resumes after any error.
func (u *crowd) follow(ctx context.Context, conversation string) {
	r := &reader{}
	u.readersMu.Lock()
	u.readers[conversation] = r
	u.readersMu.Unlock()
	for after := int64(0); sleep(ctx, 50*time.Millisecond); {
		for e, err := range u.client.Events(ctx, conversation, after) {
			if err != nil {
				break
			}
			r.mu.Lock()
			r.events, after = append(r.events, e), e.Seq
			r.mu.Unlock()
			if e.Type == stretto.EventApprovalRequested {
				u.reading.Go(func() { u.decide(ctx, conversation, e) })
			}
		}
	}
}

func (u *crowd) decide(ctx context.Context, conversation string, e stretto.Event) {
	marker := markerOf(e.Arguments)
	sleep(ctx, between(dice(u.seed, "delay "+marker), 0, 500*time.Millisecond))
	tries := 0
	u.insist(ctx, "deciding "+marker, func(ctx context.Context) error {
		err := u.client.Decide(ctx, conversation, e.Call, client.Decision{Approve: u.approves(marker), By: "user"})
		if tries++; tries > 1 && errors.Is(err, stretto.ErrConflict) {
			return nil // a try that seemed to fail was recorded
		}
		return err
	})
}

func (u *crowd) approves(marker string) bool { return dice(u.seed, "approve "+marker).IntN(4) > 0 }

// leave lets each user's current turn end.
func (u *crowd) leave() {
	u.leaving.Store(true)
	u.talking.Wait()
}
