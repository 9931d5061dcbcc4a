// Package propagation carries what Temporal's context propagators take from a
// sender to that message's turn. Temporal alone would give every turn the values
// of whoever opened the Conversation workflow.
package propagation

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// Propagators are a program's. With none, every method returns at once.
type Propagators []workflow.ContextPropagator

// Key is the key of the worker's Propagators in a workflow's context.
type Key struct{}

// Of returns given, or if that is nil those that the client was dialled with,
// which the SDK keeps in a private field.
func Of(c client.Client, given []workflow.ContextPropagator) Propagators {
	v := reflect.Indirect(reflect.ValueOf(c))
	if given != nil || v.Kind() != reflect.Struct {
		return given
	}
	if f, ok := v.Type().FieldByName("contextPropagators"); ok && len(f.Index) == 1 && v.CanAddr() {
		given, _ = reflect.NewAt(f.Type, v.Field(f.Index[0]).Addr().UnsafePointer()).Elem().Interface().([]workflow.ContextPropagator)
	}
	return given
}

// Header returns what the propagators take from a sender's context.
func (all Propagators) Header(ctx context.Context) (header protocol.Header, err error) {
	taken := fields{}
	for _, p := range all {
		if err := p.Inject(ctx, taken); err != nil {
			return nil, fmt.Errorf("a context propagator failed: %w", err)
		}
	}
	for name, payload := range taken {
		if header == nil {
			header = protocol.Header{}
		}
		if header[name], err = payload.Marshal(); err != nil {
			return nil, err
		}
	}
	return header, nil
}

// Into returns ctx with a turn's propagated values in place of any that it has.
func (all Propagators) Into(ctx context.Context, header protocol.Header) (context.Context, error) {
	return into(ctx, all, header, side[context.Context]{
		inject: workflow.ContextPropagator.Inject, extract: workflow.ContextPropagator.Extract, with: context.WithValue,
		watch: func(ctx context.Context, p *probe) context.Context { return watched{ctx, p} },
	})
}

// IntoWorkflow is [Propagators.Into] for a workflow, with its worker's propagators.
func IntoWorkflow(ctx workflow.Context, header protocol.Header) (workflow.Context, error) {
	all, _ := ctx.Value(Key{}).(Propagators)
	return into(ctx, all, header, side[workflow.Context]{
		inject: workflow.ContextPropagator.InjectFromWorkflow, extract: workflow.ContextPropagator.ExtractToWorkflow, with: workflow.WithValue,
		watch: func(ctx workflow.Context, p *probe) workflow.Context { return watchedWorkflow{ctx, p} },
	})
}

type valuer interface{ Value(key any) any }

// side is the half of a propagator that serves one kind of context.
type side[C valuer] struct {
	inject  func(workflow.ContextPropagator, C, workflow.HeaderWriter) error
	extract func(workflow.ContextPropagator, C, workflow.HeaderReader) (C, error)
	with    func(ctx C, key, value any) C
	watch   func(C, *probe) C
}

// into returns a context with no propagated values if it fails.
func into[C valuer](ctx C, all Propagators, header protocol.Header, s side[C]) (C, error) {
	for _, p := range all {
		for _, key := range s.carried(ctx, p) {
			ctx = s.with(ctx, key, nil)
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(header)), func(name string) bool { return name == protocol.SenderField })
	if len(names) == 0 {
		return ctx, nil
	}
	given, bare := fields{}, ctx
	for _, name := range names {
		given[name] = &commonpb.Payload{}
		if err := given[name].Unmarshal(header[name]); err != nil {
			return bare, err
		}
	}
	for _, p := range all {
		var err error
		if ctx, err = s.extract(p, ctx, given); err != nil {
			return bare, fmt.Errorf("a context propagator failed: %w", err)
		}
	}
	return ctx, nil
}

// carried returns the keys under which ctx has a propagator's values. They must be
// hidden, since a propagator leaves a value alone if a header has none. Keys are
// private, so this watches a round trip: they are those that it both reads and sets.
func (s side[C]) carried(ctx C, p workflow.ContextPropagator) []any {
	seen, taken := &probe{}, fields{}
	ctx = s.watch(ctx, seen)
	if s.inject(p, ctx, taken) != nil || len(taken) == 0 {
		return nil
	}
	after, err := s.extract(p, ctx, taken)
	if err != nil {
		return seen.read
	}
	seen.closed = true
	return slices.DeleteFunc(seen.read, func(key any) bool { return after.Value(key) == any(seen) })
}

// probe notes the keys that are read from a context. Once closed, it answers for every key with itself.
type probe struct {
	read   []any
	closed bool
}

func (p *probe) value(ctx valuer, key any) any {
	if p.closed {
		return p
	}
	p.read = append(p.read, key)
	return ctx.Value(key)
}

type watched struct {
	context.Context
	probe *probe
}

func (w watched) Value(key any) any { return w.probe.value(w.Context, key) }

type watchedWorkflow struct {
	workflow.Context
	probe *probe
}

func (w watchedWorkflow) Value(key any) any { return w.probe.value(w.Context, key) }

// fields is a header as a propagator reads and writes it.
type fields map[string]*commonpb.Payload

func (f fields) Set(name string, p *commonpb.Payload) { f[name] = p }

func (f fields) Get(name string) (*commonpb.Payload, bool) {
	p, ok := f[name]
	return p, ok
}

func (f fields) ForEachKey(each func(string, *commonpb.Payload) error) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := each(name, f[name]); err != nil {
			return err
		}
	}
	return nil
}
