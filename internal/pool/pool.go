// Package pool keeps a bounded number of things that each belong to one scope,
// such as models and connections.
package pool

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretto/stretto"
)

// Narrow returns a copy of scope with only the pairs that per names, or with all if it names none.
func Narrow(scope stretto.Scope, per []string) stretto.Scope {
	narrow := maps.Clone(scope)
	maps.DeleteFunc(narrow, func(name, _ string) bool { return len(per) > 0 && !slices.Contains(per, name) })
	return narrow
}

func keyOf(scope stretto.Scope) string { return fmt.Sprintf("%q", scope) }

// ErrClosed is the error of a Get after Close.
var ErrClosed = errors.New("it has been closed")

// Pool holds one value for each scope. It drops those that have been idle
// longest, and never ends one that is in use.
type Pool[V any] struct {
	// Max is exceeded only while more than that many are in use at once.
	Max int
	// MaxIdle, if set, is how long an unused value is kept.
	MaxIdle time.Duration
	// End, if set, is given each value once it has been dropped and released.
	End func(V)

	mu      sync.Mutex
	entries map[string]*entry[V]
	idle    list.List // of *entry[V], the oldest first
	closed  bool
	alive   sync.WaitGroup
}

type entry[V any] struct {
	key   string
	ready chan struct{} // closed once value and err are set
	value V
	err   error

	users  int
	place  *list.Element // nil while it is in use
	expiry *time.Timer
}

// errGaveUp stands for a build whose failure says nothing to those who waited for it.
var errGaveUp = errors.New("its maker gave up")

// Get returns the scope's value, building one if there is none or fresh rejects
// it. Callers that arrive during a build share it, and its error, which is not kept.
func (p *Pool[V]) Get(ctx context.Context, scope stretto.Scope, fresh func(V) bool, build func() (V, error)) (_ V, release func(), _ error) {
	for {
		e, isNew, err := p.take(keyOf(scope))
		if err != nil {
			return *new(V), nil, err
		}
		if isNew {
			err = p.fill(ctx, e, build)
		} else {
			select {
			case <-e.ready:
				err = e.err
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		if err == nil && (isNew || fresh(e.value)) {
			return e.value, sync.OnceFunc(func() { p.release(e, false) }), nil
		}
		if p.release(e, err == nil); err != nil && !errors.Is(err, errGaveUp) {
			return *new(V), nil, err
		}
	}
}

func (p *Pool[V]) take(key string) (_ *entry[V], isNew bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, false, ErrClosed
	}
	e, found := p.entries[key]
	if !found {
		if p.entries == nil {
			p.entries = map[string]*entry[V]{}
		}
		e = &entry[V]{key: key, ready: make(chan struct{}), err: errGaveUp}
		p.entries[key] = e
		p.alive.Add(1)
	}
	e.users++
	p.wake(e)
	p.trim()
	return e, !found, nil
}

func (p *Pool[V]) fill(ctx context.Context, e *entry[V], build func() (V, error)) error {
	returned := false
	defer func() {
		p.mu.Lock()
		if e.err != nil {
			p.drop(e)
		}
		p.mu.Unlock()
		if close(e.ready); !returned { // it is panicking
			p.release(e, false)
		}
	}()
	value, err := build()
	if returned = true; err == nil || ctx.Err() == nil {
		e.value, e.err = value, err
	}
	return err
}

func (p *Pool[V]) release(e *entry[V], stale bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stale {
		p.drop(e)
	}
	switch e.users--; {
	case e.users > 0:
	case p.entries[e.key] != e:
		p.end(e)
	default:
		place := p.idle.PushBack(e)
		if e.place = place; p.MaxIdle > 0 {
			e.expiry = time.AfterFunc(p.MaxIdle, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				if e.place == place {
					p.drop(e)
				}
			})
		}
		p.trim()
	}
}

func (p *Pool[V]) wake(e *entry[V]) {
	if e.place != nil {
		p.idle.Remove(e.place)
	}
	if e.expiry != nil {
		e.expiry.Stop()
	}
	e.place, e.expiry = nil, nil
}

func (p *Pool[V]) trim() {
	for len(p.entries) > p.Max && p.idle.Len() > 0 {
		p.drop(p.idle.Front().Value.(*entry[V]))
	}
}

func (p *Pool[V]) drop(e *entry[V]) {
	if p.entries[e.key] != e {
		return
	}
	delete(p.entries, e.key)
	if p.wake(e); e.users == 0 {
		p.end(e)
	}
}

func (p *Pool[V]) end(e *entry[V]) {
	go func() {
		defer p.alive.Done()
		if p.End != nil && e.err == nil {
			p.End(e.value)
		}
	}()
}

// Drop forgets a scope's value, if there is one.
func (p *Pool[V]) Drop(scope stretto.Scope) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.entries[keyOf(scope)]; e != nil {
		p.drop(e)
	}
}

// Close returns once every value has been released and has ended.
func (p *Pool[V]) Close() {
	p.mu.Lock()
	p.closed = true
	for _, e := range p.entries {
		p.drop(e)
	}
	p.mu.Unlock()
	p.alive.Wait()
}
