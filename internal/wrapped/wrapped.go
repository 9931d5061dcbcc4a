// Package wrapped learns about a model through whatever wraps it.
package wrapped

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

const maxWrappers = 16

// Model is what is known of the model that will answer.
type Model struct {
	// Name is the innermost that any of its layers has, or else its type's.
	Name string
	// Named is false for a type's name.
	Named bool
	// Window asks the outermost layer that can tell. It is nil if none can.
	Window func(context.Context) int
}

// Name is a model's own, without asking what it wraps.
func Name(m stretto.Model) string {
	if s, ok := m.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", m)
}

// Open follows m's Unwrap methods, and adds the credentials that it finds to ctx's.
func Open(ctx context.Context, m stretto.Model) (Model, error) {
	found := Model{Name: Name(m)}
	for range maxWrappers {
		if s, ok := m.(fmt.Stringer); ok {
			found.Name, found.Named = s.String(), true
		}
		if sized, ok := m.(interface{ ContextWindow(context.Context) int }); ok && found.Window == nil {
			found.Window = sized.ContextWindow
		}
		wrapper, ok := m.(interface {
			Unwrap(context.Context) (stretto.Model, error)
		})
		if !ok {
			return found, nil
		}
		var err error
		if m, err = wrapper.Unwrap(ctx); err != nil || m == nil {
			return found, err
		}
		secret.UseModel(ctx, m)
	}
	return found, errors.New("the model wraps itself")
}

type nameKey struct{}

// Listen returns a context for one request, and the name that was last given to [Announce] with it.
func Listen(ctx context.Context) (_ context.Context, announced func() string) {
	name := &atomic.Value{}
	name.Store("")
	return context.WithValue(ctx, nameKey{}, name), func() string { return name.Load().(string) }
}

// Announce says which model is answering. That reaches the worker through any wrapper.
func Announce(ctx context.Context, name string) {
	if to, ok := ctx.Value(nameKey{}).(*atomic.Value); ok {
		to.Store(name)
	}
}
