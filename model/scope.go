package model

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/pool"
	"github.com/stretto/stretto/internal/wrapped"
)

// ScopeOptions configures [ByScope].
type ScopeOptions struct {
	// Per names the scope's keys that the choice depends on. The function is given
	// only those, and scopes that agree on them share a model. Nil means all.
	Per []string
	// Name is the model's in step_started, which comes before the choice. Usage has
	// the chosen model's. The default is "by-scope".
	Name string
	// MaxModels is how many are kept. Zero means 1,024.
	MaxModels int
	// MaxAge is how long a choice stands, and so how soon a changed key is used. Zero means 5 min.
	MaxAge time.Duration
}

// ByScope returns a model that has choose pick another for each conversation's
// scope, as when each tenant has a key of its own. It takes at most one ScopeOptions.
//
// An error from choose fails the attempt, which is made again up to MaxAttempts
// times unless it is a [*stretto.ModelError] that says otherwise.
func ByScope(choose func(context.Context, stretto.Scope) (stretto.Model, error), opts ...ScopeOptions) stretto.Model {
	m := &byScope{choose: choose}
	if len(opts) > 1 {
		panic("stretto: ByScope takes at most one ScopeOptions")
	} else if len(opts) == 1 {
		m.opts = opts[0]
	}
	m.opts.MaxAge = cmp.Or(m.opts.MaxAge, 5*time.Minute)
	m.choices.Max = cmp.Or(m.opts.MaxModels, 1024)
	return m
}

type byScope struct {
	choose  func(context.Context, stretto.Scope) (stretto.Model, error)
	opts    ScopeOptions
	choices pool.Pool[choice]
}

type choice struct {
	model stretto.Model
	made  time.Time
}

func (m *byScope) String() string { return cmp.Or(m.opts.Name, "by-scope") }

func (m *byScope) Unwrap(ctx context.Context) (stretto.Model, error) {
	scope := pool.Narrow(stretto.CallerFrom(ctx).Scope, m.opts.Per)
	c, release, err := m.choices.Get(ctx, scope, func(c choice) bool { return time.Since(c.made) < m.opts.MaxAge }, func() (choice, error) {
		chosen, err := m.choose(ctx, pool.Narrow(scope, nil))
		if err == nil && chosen == nil {
			err = errors.New("no model was chosen for this scope")
		}
		return choice{chosen, time.Now()}, err
	})
	if err == nil {
		release() // dropping a model ends nothing
	}
	return c.model, err
}

func (m *byScope) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		chosen, err := m.Unwrap(ctx)
		if err != nil {
			yield(stretto.Chunk{}, err)
			return
		}
		wrapped.Announce(ctx, wrapped.Name(chosen))
		chosen.Stream(ctx, req)(yield)
	}
}
