package sqlstore

import (
	"context"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/engine"
)

// recheck bounds the wait when a notification between processes is lost.
const recheck = 5 * time.Second

// A topic says that something may have changed; the subscriber reads to find out.
const workersTopic = "w"

type hub struct {
	listen sync.Once
	mu     sync.Mutex
	topics map[string]map[*Subscription]struct{}
}

// Subscription wakes its holder when the store may have changed. Wake-ups
// coalesce, so a slow holder delays nobody. Subscribe first, then read.
type Subscription struct {
	hub    *hub
	topics []string
	wake   chan struct{}
}

func (s *Store) subscribe(topics ...string) *Subscription {
	h := &s.hub
	h.listen.Do(func() { s.driver.Listen(h.publish) })
	sub := &Subscription{h, topics, make(chan struct{}, 1)}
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

// WatchCall wakes when a call is cancelled, taken over or ends, or a worker goes.
func (s *Store) WatchCall(conv int64, n int) *Subscription {
	return s.subscribe(engine.CallTopic(conv, n), workersTopic)
}

// Wait returns when it is worth reading again, or with the context's error.
func (s *Subscription) Wait(ctx context.Context) error {
	timer := time.NewTimer(recheck)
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
