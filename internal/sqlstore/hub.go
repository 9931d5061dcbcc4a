package sqlstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
)

const (
	// recheck bounds the wait when a notification between processes is lost.
	recheck = 5 * time.Second
	// While none is known to arrive, a holder looks again after an eighth of the
	// time that it has waited, within these bounds.
	minPoll, maxPoll = 20 * time.Millisecond, time.Second
	// PostgreSQL takes under 8000 bytes, and a datagram on macOS 9216.
	payloadBytes = 7900
)

// A topic says that something may have changed; the subscriber reads to find out.
const workersTopic = "w"

type hub struct {
	listen    sync.Once
	listeners listeners
	mu        sync.Mutex
	topics    map[string]map[*Subscription]struct{}

	logger  *slog.Logger
	tried   chan struct{} // closed once it is known whether notifications arrive
	hearing atomic.Bool
	deaf    error // why they do not
}

// Subscription wakes its holder when the store may have changed. Wake-ups
// coalesce, so a slow holder delays nobody. Subscribe first, then read.
type Subscription struct {
	hub    *hub
	topics []string
	wake   chan struct{}
	since  time.Time
}

func (s *Store) subscribe(topics ...string) *Subscription {
	h := &s.hub
	s.listen()
	sub := &Subscription{h, topics, make(chan struct{}, 1), time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics == nil {
		h.topics = map[string]map[*Subscription]struct{}{}
	}
	for _, topic := range topics {
		if h.topics[topic] == nil {
			h.topics[topic] = map[*Subscription]struct{}{}
		}
		h.topics[topic][sub] = struct{}{}
	}
	return sub
}

// WatchEvents wakes when a conversation has a new event or is deleted.
func (s *Store) WatchEvents(conv int64) *Subscription { return s.subscribe(engine.EventsTopic(conv)) }

// WatchTurn wakes when a conversation's attempt is superseded or its turn is cancelled or ends.
func (s *Store) WatchTurn(conv int64) *Subscription { return s.subscribe(engine.TurnTopic(conv)) }

// WatchStep is WatchTurn that also wakes for each move of a step that runs ahead, or when a worker goes.
func (s *Store) WatchStep(conv int64) *Subscription {
	return s.subscribe(engine.StepTopic(conv), engine.TurnTopic(conv), workersTopic)
}

// WatchCall wakes when a call is cancelled, taken over or ends, or a worker goes.
func (s *Store) WatchCall(conv int64, n int) *Subscription {
	return s.subscribe(engine.CallTopic(conv, n), workersTopic)
}

// Wait returns when it is worth reading again, or with the context's error.
func (s *Subscription) Wait(ctx context.Context) error {
	wait := recheck
	if !s.hub.hearing.Load() {
		wait = min(max(time.Since(s.since)/8, minPoll), maxPoll)
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-s.wake:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for _, topic := range s.topics {
		delete(s.hub.topics[topic], s)
		if len(s.hub.topics[topic]) == 0 {
			delete(s.hub.topics, topic)
		}
	}
}

// publish wakes the subscribers of the topics, or all of them for nil.
func (h *hub) publish(topics []string) {
	h.listeners.tell(topics)
	h.mu.Lock()
	defer h.mu.Unlock()
	if topics == nil {
		for topic := range h.topics {
			topics = append(topics, topic)
		}
	}
	for _, topic := range topics {
		for s := range h.topics[topic] {
			select {
			case s.wake <- struct{}{}:
			default:
			}
		}
	}
}

// Notified is Wait without the recheck, for a holder that may wait for days and
// loses little if a notification does not come.
func (s *Subscription) Notified(ctx context.Context) error {
	select {
	case <-s.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s *Store) listen() {
	s.hub.listen.Do(func() { s.driver.Listen(s.hub.publish, s.hub.arriving) })
}

// Notifications returns why those of other processes do not reach this one, or nil if they do.
func (s *Store) Notifications(ctx context.Context) error {
	s.listen()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.hub.tried:
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return s.hub.deaf
}

// arriving is called by one goroutine at a time.
func (h *hub) arriving(deaf error) {
	switch logger := cmp.Or(h.logger, slog.Default()); {
	case deaf != nil && h.deaf == nil:
		logger.Warn("The store's notifications do not arrive; polling instead, which is slower", "cause", secret.Scrub(deaf.Error()))
	case deaf == nil && h.deaf != nil:
		logger.Info("The store's notifications arrive again")
	}
	h.mu.Lock()
	h.deaf = deaf
	h.mu.Unlock()
	if h.hearing.Swap(deaf == nil) != (deaf == nil) {
		h.publish(nil) // for what was missed, and so that each waits as is right from here on
	}
	select {
	case <-h.tried:
	default:
		close(h.tried)
	}
}

// Payloads joins topics with spaces, into as few notifications or datagrams as will hold them.
func Payloads(topics []string) (all [][]byte) {
	for _, topic := range topics {
		if last := len(all) - 1; last >= 0 && len(all[last])+1+len(topic) <= payloadBytes {
			all[last] = append(append(all[last], ' '), topic...)
		} else {
			all = append(all, []byte(topic))
		}
	}
	return all
}
