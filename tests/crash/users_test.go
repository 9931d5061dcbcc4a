//go:build unix

package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/tests/internal/crew"
)

// receipt is a message that the client has acknowledged.
type receipt struct {
	conversation, job, id string
	turn                  int
}

// submit sends a job once, and notes it if it is acknowledged.
func (c *cluster) submit(ctx context.Context, conversation, name string, m client.Message) (*client.Turn, error) {
	m.ID, m.Text = cmp.Or(m.ID, name), job(name)
	turn, err := c.client.Send(ctx, conversation, m)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.acked = append(c.acked, receipt{conversation, name, m.ID, turn.Number})
	}
	return turn, err
}

// crowd is the users of a cluster. They talk, steer, follow events and decide
// approvals, and they try again whenever something is unavailable.
type crowd struct {
	*cluster
	seed     uint64
	workload *workload
	orders   chan order  // stops, for the next user who can to carry out
	upgraded atomic.Bool // no worker of the last release is left
	// stopMu keeps a reset, which may undo a cancel or repeat one, away from the conversations in stoppable.
	stopMu    sync.Mutex
	stoppable map[string]bool
	finished  atomic.Int64 // turns that users' messages started
	leaving   atomic.Bool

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

func newCrowd(c *cluster, w *workload, users int) *crowd {
	ctx, cancel := context.WithCancel(c.ctx)
	u := &crowd{cluster: c, seed: w.seed, workload: w, orders: make(chan order), stoppable: map[string]bool{}, readers: map[string]*reader{}}
	u.upgraded.Store(c.old == nil)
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
	l := u.newLife(ctx, conversation, 0, pick(rng, crew.Leads...))
	for range 3 + rng.IntN(8) {
		if u.leaving.Load() {
			return
		}
		if !u.exchange(l, rng) {
			return
		}
		select {
		case o := <-u.orders:
			// The next exchange shows that the conversation goes on, and delivers what the stop left waiting.
			if l = u.obey(ctx, l, o); l == nil || !u.exchange(l, o.rng) {
				return
			}
		default:
		}
		if rng.IntN(10) == 0 { // races the Conversation's closing
			sleep(ctx, u.limits.IdleTimeout+between(rng, 0, 200*time.Millisecond))
		}
	}
	u.reading.Go(func() { u.retire(l) })
}

// exchange sends a message, and sometimes another while that turn runs, and waits for their turns.
func (u *crowd) exchange(l *life, rng *rand.Rand) bool {
	turn, ok := u.say(l, "m", client.Message{Agent: l.agent})
	if !ok {
		return false
	}
	turns := []*client.Turn{turn}
	if rng.IntN(4) == 0 {
		sleep(l.ctx, between(rng, 0, 400*time.Millisecond))
		if turn, ok = u.say(l, "s", client.Message{Mode: pick(rng, stretto.Steer, stretto.Steer, stretto.Queue)}); !ok {
			return false
		}
		turns = append(turns, turn)
	}
	for _, turn := range turns {
		if !u.await(l.ctx, turn) {
			return false
		}
		if l.last == nil || turn.Number > l.last.Number {
			l.last = turn
			u.finished.Add(1)
		}
	}
	return true
}

// insist repeats a request for as long as something is unavailable. Any other error fails the test.
func (u *crowd) insist(ctx context.Context, what string, request func(context.Context) error) bool {
	bounded, cancel := context.WithTimeout(ctx, 3*patience) // a turn may queue for a slot once for each of its subagents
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

// promptly turns the hang of a request that waits for no work into an error that is not worth a retry.
func promptly(request func(context.Context) error) func(context.Context) error {
	const hang = 45 * time.Second
	return func(ctx context.Context) error {
		bounded, cancel := context.WithTimeout(ctx, hang)
		defer cancel()
		err := request(bounded)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("it neither succeeded nor failed in %s", hang)
		}
		return err
	}
}

// say names its job after the life, but gives it the id that the same message of any other life had.
func (u *crowd) say(l *life, kind string, m client.Message) (turn *client.Turn, ok bool) {
	name := l.job(kind)
	m.ID, m.Scope = fmt.Sprint(kind, l.said), stretto.Scope{"life": l.name}
	ok = u.insist(l.ctx, "sending "+name, promptly(func(ctx context.Context) (err error) {
		turn, err = u.submit(ctx, l.conversation, name, m)
		return err
	}))
	if l.said++; ok && l.said == 1 {
		u.begin(l)
	}
	return turn, ok
}

func (u *crowd) await(ctx context.Context, turn *client.Turn) bool {
	return u.insist(ctx, fmt.Sprintf("waiting for turn %d of %s", turn.Number, turn.Conversation), func(ctx context.Context) error {
		// A stray cancel is reported here, since a delete may take the record before it is checked.
		answer, err := turn.Wait(ctx)
		if _, ended := errors.AsType[*stretto.TurnError](err); ended && answer.Status != stretto.StatusCancelled {
			return nil
		}
		return err
	})
}

// follow reads a life's events until it is over, and resumes after any error.
func (u *crowd) follow(l *life) {
	for after := int64(0); sleep(l.ctx, 50*time.Millisecond); {
		for e, err := range u.client.Events(l.ctx, l.conversation, after) {
			if err != nil {
				break
			}
			l.reader.mu.Lock()
			l.reader.events, after = append(l.reader.events, e), e.Seq
			l.reader.mu.Unlock()
			if e.Type == stretto.EventApprovalRequested {
				l.busy.Go(func() { u.decide(l, e) })
			}
		}
	}
}

func (u *crowd) decide(l *life, e stretto.Event) {
	ctx, conversation, marker := l.ctx, l.conversation, markerOf(e.Arguments)
	sleep(ctx, between(dice(u.seed, "delay "+marker), 0, 500*time.Millisecond))
	tries := 0
	u.insist(ctx, "deciding "+marker, func(ctx context.Context) error {
		err := u.client.Decide(ctx, conversation, e.Call, client.Decision{Approve: u.approves(marker), By: "user"})
		if tries++; tries > 1 && errors.Is(err, stretto.ErrConflict) {
			return nil // a try that seemed to fail was recorded
		}
		if l.stopped.Load() && (errors.Is(err, stretto.ErrConflict) || errors.Is(err, stretto.ErrNotFound)) {
			return nil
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
