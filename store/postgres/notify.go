package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	channel = "stretto"
	// What is committed within this time of a notification goes with the next.
	mergeWindow = 2 * time.Millisecond
	sendTimeout = 2 * time.Second
)

// sender notifies for the whole process, after the commits. A transaction that
// notifies holds a lock on the whole database while it syncs, so writers that
// did it themselves would commit one at a time.
type sender struct {
	pool   *pgxpool.Pool
	origin string // marks this process's own notifications

	mu      sync.Mutex
	topics  map[string]bool // nil unless run is running
	closed  bool
	running sync.WaitGroup
}

func (s *sender) add(topics []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(topics) == 0 || s.closed {
		return
	}
	if s.topics == nil {
		s.topics = map[string]bool{}
		s.running.Go(s.run)
	}
	for _, topic := range topics {
		s.topics[topic] = true
	}
}

func (s *sender) take() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	topics := slices.Collect(maps.Keys(s.topics))
	if clear(s.topics); len(topics) == 0 {
		s.topics = nil
	}
	return topics
}

// run gives up on what a new connection cannot send either. Readers look again by themselves.
func (s *sender) run() {
	for topics := s.take(); len(topics) > 0; topics = s.take() {
		began := time.Now()
		if s.send(topics) != nil {
			s.pool.Reset()
			_ = s.send(topics)
		}
		time.Sleep(mergeWindow - time.Since(began))
	}
}

func (s *sender) send(topics []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), sendTimeout)
	defer cancel()
	var payloads []string
	for _, payload := range sqlstore.Payloads(topics) {
		payloads = append(payloads, s.origin+" "+string(payload))
	}
	_, err := s.pool.Exec(ctx, `SELECT pg_notify('`+channel+`', payload) FROM unnest($1::text[]) AS payload`, pgx.QueryExecModeExec, payloads)
	return err
}

// close sends what is left.
func (s *sender) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.running.Wait(); s.pool != nil {
		s.pool.Close()
	}
}
