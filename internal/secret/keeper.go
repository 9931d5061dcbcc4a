package secret

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/stretto/stretto"
)

// A worker remembers what was used for at least this many of the latest pairs of agent and scope.
const maxMemories = 4096

// Keeper knows which of a worker's credentials concern which work.
type Keeper struct {
	worker *Set
	own    map[string]*Set // by agent: what its definition shows
	// kin is, by agent, those that can be in one tree of conversations with it.
	kin map[string][]string

	mu            sync.Mutex
	recent, older map[user]*Set // what was used at run time
}

type user struct{ agent, scope string }

// NewKeeper takes a worker's agents and its own credentials.
func NewKeeper(agents []stretto.Agent, values []string) *Keeper {
	k := &Keeper{worker: New(values...), own: map[string]*Set{}, kin: map[string][]string{}, recent: map[user]*Set{}}
	subagents := map[string][]string{}
	for _, a := range agents {
		var values []string
		for _, t := range a.Tools {
			values = append(values, t.Secrets...)
		}
		own := New(values...)
		for _, m := range append([]stretto.Model{a.Model}, a.Fallbacks...) {
			own.parts = append(own.parts, heldBy[stretto.Model](m))
		}
		for _, t := range a.Toolsets {
			own.parts = append(own.parts, heldBy[stretto.Toolset](t))
		}
		k.own[a.Name], subagents[a.Name] = own, a.Subagents
	}
	for _, root := range agents {
		tree := []string{root.Name}
		for i := 0; i < len(tree); i++ {
			tree = union(tree, subagents[tree[i]])
		}
		for _, name := range tree {
			k.kin[name] = union(k.kin[name], tree)
		}
	}
	return k
}

func union(names, more []string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// heldBy finds the set in a model or a toolset, through the structs that wrap it, since
// a call may run on a worker that has yet to [Use] it. One that wraps several may be
// choosing among tenants, so theirs are known only by use.
func heldBy[T any](holder T) *Set {
	const maxWrappers = 16
	v := reflect.ValueOf(holder)
	for range maxWrappers {
		if v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			break
		}
		var wrapped []reflect.Value
		for f, field := range v.Fields() {
			if f.Type == reflect.TypeFor[*Set]() {
				return (*Set)(field.UnsafePointer()) // the field may be unexported
			} else if f.Type.Implements(reflect.TypeFor[T]()) {
				wrapped = append(wrapped, field)
			}
		}
		if len(wrapped) != 1 {
			break
		}
		v = wrapped[0]
	}
	return nil
}

// UseModel is [Use] for a model that has been chosen but not asked.
func UseModel(ctx context.Context, m stretto.Model) { Use(ctx, heldBy(m)) }

// For returns the set for one step or call. It has the worker's credentials, those
// of the agent and its kin, and those that any of them has used under the same scope.
func (k *Keeper) For(agent string, scope stretto.Scope) *Set {
	s, pairs := &Set{parts: []*Set{k.worker}}, fmt.Sprintf("%q", scope)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range k.kin[agent] {
		memory := k.memory(user{name, pairs})
		if s.parts = append(s.parts, k.own[name], memory); name == agent {
			s.memory = memory
		}
	}
	return s
}

func (k *Keeper) memory(u user) *Set {
	s := k.recent[u]
	if s != nil {
		return s
	}
	if s = k.older[u]; s == nil {
		s = &Set{}
	}
	if len(k.recent) == maxMemories {
		k.recent, k.older = map[user]*Set{}, k.recent
	}
	k.recent[u] = s
	return s
}

// All returns every credential that the worker knows, for its log, which no tenant reads.
func (k *Keeper) All() *Set {
	k.mu.Lock()
	defer k.mu.Unlock()
	parts := slices.AppendSeq([]*Set{k.worker, Environment}, maps.Values(k.own))
	return &Set{parts: slices.AppendSeq(slices.AppendSeq(parts, maps.Values(k.recent)), maps.Values(k.older))}
}
