// Package engine holds Stretto's rules: a conversation's state, and what each
// command does to it. It has no SQL, no Temporal and no clock.
//
// [Apply] gives a command the stored state of one tree of conversations, and
// returns the [Changes] that it makes, which are saved together or not at all.
// Every command may be repeated or late: it finds its work done, or its token
// superseded. [Read] answers a query.
//
// The three state machines are at the top of call.go, step.go and task.go.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Command changes a tree of conversations, and has a result of type R.
type Command[R any] interface {
	Target() protocol.Ref
	apply(*state, *Conversation) (R, error)
}

// Query reads a tree of conversations.
type Query[R any] interface {
	Target() protocol.Ref
	read(*state, *Conversation) R
}

// None is the result of a command that has none.
type None = struct{}

// Source is what is stored. While a command runs, nobody else changes its tree.
type Source interface {
	// Expect names values that may soon be loaded, so that they can be fetched together.
	Expect(keys ...Key)
	// Load decodes a value. With a nil into, it only reports whether there is one.
	Load(key Key, into any) (found bool, err error)
	// Tree lists the ids of a root conversation and its descendants.
	Tree(root int64) ([]string, error)
	// Spent fills in what each account has spent.
	Spent([]Spending) error
	// Slots returns a queue's held slots, the first that wait, of all and of each scope,
	// and those of a tree, by ticket. Nobody else changes them until the command is saved.
	Slots(queue string, root int64) ([]*Slot, error)
	// Notes returns those of an agent for exactly this scope, oldest first, and holds them likewise.
	Notes(agent string, scope stretto.Scope) ([]stretto.Note, error)
}

// Env is all that a command knows of the world.
type Env struct {
	Source
	Store string // its id
	Now   time.Time
	// NewKey returns a number that is higher each time.
	NewKey func() int64
	// Owner, if set, is whom the caller took the conversation to belong to.
	Owner *Owner
	// Within are pairs without which a conversation is not found. They are a new one's scope by default.
	Within stretto.Scope
}

// Owner is the scope that a conversation had when a caller was let at it. An id
// can change hands between a check and the act, by being created or deleted.
type Owner struct {
	Conversation string
	Scope        stretto.Scope
}

// Changes are what a command has done.
type Changes struct {
	// Writes include every record that was loaded, changed or not.
	Writes []Write
	// Deleted are the keys of conversations to remove with all that is theirs, after the writes.
	Deleted []int64
	// Outbox is what Temporal must be told.
	Outbox []protocol.OutboxEntry
	// Topics are what readers may wait on that has changed.
	Topics []string
}

// Write stores a value, or for a nil one removes it.
type Write struct {
	Key   Key
	Value any
}

// Apply runs a command. If it fails, nothing has changed.
func Apply[R any](env Env, cmd Command[R]) (R, Changes, error) {
	var result R
	s := newState(env)
	_, mayBeAbsent := cmd.(interface{ takesNewIDs() })
	c, err := s.target(cmd.Target(), mayBeAbsent)
	if err == nil {
		result, err = cmd.apply(s, c)
		s.yieldPlace(cmd.Target().Conversation)
	}
	if err = cmp.Or(s.err, err); err != nil {
		return *new(R), Changes{}, err
	}
	return result, s.changes, nil
}

// Read answers a query.
func Read[R any](env Env, q Query[R]) (R, error) {
	result, _, err := Apply(env, reading[R]{q})
	return result, err
}

type reading[R any] struct{ Query[R] }

func (r reading[R]) apply(s *state, c *Conversation) (R, error) { return r.read(s, c), nil }

// Needs lists what a command or query is sure or likely to load first.
func Needs(cmd interface{ Target() protocol.Ref }) []Key {
	keys := []Key{{Kind: KindConversation, Name: cmd.Target().Conversation}}
	conv := cmd.Target().Key
	if at, ok := Inner(cmd).(interface{ TargetTurn() int }); ok && conv != 0 {
		keys = append(keys, Key{Kind: KindTurn, Conv: conv, N: int64(at.TargetTurn())})
	}
	if at, ok := Inner(cmd).(interface{ TargetCall() int }); ok && conv != 0 {
		keys = append(keys, Key{Kind: KindCall, Conv: conv, N: int64(at.TargetCall())})
	}
	if more, ok := Inner(cmd).(interface{ needs() []Key }); ok {
		keys = append(keys, more.needs()...)
	}
	return keys
}

// Inner is a command without its offer.
func Inner(cmd any) any {
	if ahead, ok := cmd.(interface{ inner() any }); ok {
		return ahead.inner()
	}
	return cmd
}

var (
	// ErrWrongStore means that a workflow belongs to another store.
	ErrWrongStore = errors.New("wrong store")
	// ErrSuperseded means that a write's token is no longer the current one.
	ErrSuperseded = errors.New("superseded")
)

// refusal is a message that reads well alone and matches a sentinel.
type refusal struct {
	kind error
	text string
}

func (e *refusal) Error() string { return e.text }
func (e *refusal) Unwrap() error { return e.kind }

// Errorf returns an error that matches kind without repeating its words.
func Errorf(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// Within reports whether a scope has all of the pairs.
func Within(scope, pairs stretto.Scope) bool {
	for name, want := range pairs {
		if got, ok := scope[name]; !ok || got != want {
			return false
		}
	}
	return true
}

func requireScope(c *Conversation, scope stretto.Scope) error {
	if maps.Equal(scope, c.Scope) {
		return nil
	}
	return Errorf(stretto.ErrConflict, "conversation %q has another scope, and a scope cannot change", c.ID)
}
