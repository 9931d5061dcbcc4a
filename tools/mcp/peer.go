package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/pool"
	"github.com/stretto/stretto/internal/secret"
)

// peer is the server as one scope sees it: a connection that is kept up, a
// list of tools, and credentials. Peers share nothing but the Server's options.
type peer struct {
	server *Server
	login  string      // the id of the one that it acts under, if any
	auth   *authorizer // nil without OAuth
	// learnt has the credentials that are this peer's alone. It is nil if there can be none.
	learnt *secret.Set
	life   context.Context
	end    context.CancelFunc
	demand chan struct{} // a call is waiting: reconnect without the back-off
	wg     sync.WaitGroup

	mu        sync.Mutex
	started   time.Time
	state     state
	headers   map[string]string // the latest from HeadersFor
	inHeaders []string          // their credentials
}

// state is replaced whole each time that the server is listed or fails.
type state struct {
	conn  *connection // nil while there is none
	tools []listed    // the last known; nil until the first list
	err   error       // why the last attempt failed
	next  chan struct{}
}

var errClosed = pool.ErrClosed

// scopeOf returns the pairs of ctx's scope that choose a peer.
func (s *Server) scopeOf(ctx context.Context) (stretto.Scope, error) {
	if !s.scoped() {
		return nil, nil
	}
	scope := pool.Narrow(stretto.CallerFrom(ctx).Scope, s.opts.Per)
	for _, name := range s.opts.Per {
		if scope[name] == "" { // or all who lack it would share a peer
			return nil, fmt.Errorf("the scope has no %q", name)
		}
	}
	return scope, nil
}

func (s *Server) scoped() bool { return len(s.opts.Per) > 0 || s.opts.HeadersFor != nil }

func (s *Server) headersFor(ctx context.Context, scope stretto.Scope) (map[string]string, error) {
	if s.opts.HeadersFor == nil {
		return nil, nil
	}
	return s.opts.HeadersFor(ctx, maps.Clone(scope))
}

// peerFor returns the peer of ctx's caller, whose credentials it adds to ctx's.
func (s *Server) peerFor(ctx context.Context) (_ *peer, release func(), _ error) {
	scope, err := s.scopeOf(ctx)
	if err != nil {
		return nil, nil, err
	}
	headers, err := s.headersFor(ctx, scope)
	var login string
	if err == nil {
		login, err = s.loginOf(ctx, scope)
	}
	if errors.Is(err, ErrLoginNeeded) {
		s.peers.Drop(scope)
	}
	if err != nil {
		return nil, nil, err
	}
	// A new login may be another account's, which must not inherit a session.
	p, release, err := s.peers.Get(ctx, scope, func(p *peer) bool { return p.login == login }, func() (*peer, error) {
		p := s.newPeer()
		if p.login = login; login != "" {
			p.auth = &authorizer{peer: p, source: &storedTokens{peer: p, key: s.tokenKey(scope)}}
		} else if s.opts.OAuth != nil {
			p.auth = &authorizer{peer: p, source: &clientTokens{server: s, busy: make(chan struct{}, 1)}}
		}
		return p, nil
	})
	if err == nil {
		p.setHeaders(headers)
		secret.Use(ctx, p.learnt)
	}
	return p, release, err
}

func (s *Server) newPeer() *peer {
	p := &peer{server: s, demand: make(chan struct{}, 1), state: state{next: make(chan struct{})}}
	if s.opts.HeadersFor != nil || s.opts.OAuth != nil {
		p.learnt = secret.New()
	}
	p.life, p.end = context.WithCancel(secret.Use(secret.Use(s.life, s.secrets), p.learnt))
	return p
}

func (p *peer) setHeaders(headers map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !maps.Equal(headers, p.headers) {
		p.headers, p.inHeaders = maps.Clone(headers), secret.Among(headers)
	}
	p.learnt.Learn(p.inHeaders...) // each time, or tokens that rotate would crowd them out
}

func (p *peer) ownHeaders() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.headers
}

func (p *peer) close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.wg.Wait()
}

// finish runs fn to its end even if ctx ends first, and keeps the peer from closing until then.
func (p *peer) finish(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	p.mu.Lock()
	if p.life.Err() == nil {
		p.wg.Go(func() { done <- fn() })
	} else {
		done <- errClosed
	}
	p.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// use returns the current state and the time of first use, which starts the supervisor.
func (p *peer) use() (state, time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return state{err: errClosed}, p.started
	}
	if p.started.IsZero() {
		p.started = time.Now()
		p.wg.Go(p.supervise)
	}
	return p.state, p.started
}

// await returns once old has been replaced.
func (p *peer) await(ctx context.Context, old state) error {
	select {
	case <-old.next:
		return nil
	case <-p.life.Done():
		return errClosed
	case <-ctx.Done():
		return fmt.Errorf("it has not answered: %w", ctx.Err())
	}
}

// tools returns the last known, waiting for the first list until StartupWait after first use.
func (p *peer) tools(ctx context.Context) ([]listed, error) {
	now, started := p.use()
	if now.tools == nil && now.err == nil {
		ctx, cancel := context.WithDeadline(ctx, started.Add(p.server.opts.StartupWait))
		defer cancel()
		_ = p.await(ctx, now) // the state says how it went
		now, _ = p.use()
	}
	if now.tools == nil {
		return nil, cmp.Or(now.err, ctx.Err(), errors.New("it has not answered yet"))
	}
	return now.tools, nil
}

// connected returns a state with a live connection, or the error of the next
// attempt to make one.
func (p *peer) connected(ctx context.Context) (state, error) {
	for waits := 0; ; waits++ {
		now, _ := p.use()
		if now.conn != nil && now.conn.usable.Err() == nil {
			return now, nil
		}
		if waits > 0 && now.err != nil || waits == 3 {
			return now, cmp.Or(now.err, errors.New("it keeps closing the connection"))
		}
		signal(p.demand)
		if err := p.await(ctx, now); err != nil {
			return now, err
		}
	}
}

func (p *peer) publish(conn *connection, tools []listed, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		tools = p.state.tools
	}
	close(p.state.next)
	p.state = state{conn: conn, tools: tools, err: err, next: make(chan struct{})}
}

func (p *peer) wrap(err error) error { return p.server.wrap(p.learnt.Hide(err)) }

func (p *peer) warn(message string, err error) {
	opts := p.server.opts
	cmp.Or(opts.Logger, slog.Default()).Warn(message, "server", opts.Name, "error", secret.From(p.life).Scrub(err.Error()))
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
