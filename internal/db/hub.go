package db

import (
	"context"
	"strconv"
	"sync"
	"time"
)

// recheck bounds the wait when a notification between processes is lost.
const recheck = 5 * time.Second

// A topic says that something may have changed; the subscriber reads to find out.
const workersTopic = "w"

func eventsTopic(conv int64) string { return "e" + strconv.FormatInt(conv, 36) }
func turnTopic(conv int64) string   { return "t" + strconv.FormatInt(conv, 36) }
func callTopic(conv int64, n int) string {
	return "c" + strconv.FormatInt(conv, 36) + "." + strconv.Itoa(n)
}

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

func (d *DB) subscribe(topics ...string) *Subscription {
	h := &d.hub
	h.listen.Do(func() { d.driver.Listen(h.publish) })
	s := &Subscription{h, topics, make(chan struct{}, 1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.topics == nil {
		h.topics = map[string]map[*Subscription]struct{}{}
	}
	for _, topic := range topics {
		if h.topics[topic] == nil {
			h.topics[topic] = map[*Subscription]struct{}{}
		}
		h.topics[topic][s] = struct{}{}
	}
	return s
}

// WatchEvents wakes when a conversation has a new event or is deleted.
func (d *DB) WatchEvents(conv int64) *Subscription { return d.subscribe(eventsTopic(conv)) }

// WatchTurn wakes when a conversation's attempt is superseded or its turn is cancelled or ends.
func (d *DB) WatchTurn(conv int64) *Subscription { return d.subscribe(turnTopic(conv)) }

// WatchCall wakes when a call is cancelled, taken over or ends, or a worker goes.
func (d *DB) WatchCall(conv int64, n int) *Subscription {
	return d.subscribe(callTopic(conv, n), workersTopic)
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
