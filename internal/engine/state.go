package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// state is a tree of conversations as one command sees it. Values are loaded as
// they are needed. As in a bufio.Scanner, the first failure to load one is kept:
// every later load gives a blank, and the command's work is dropped.
type state struct {
	Env
	now     millis
	values  map[Key]any // pointers to what has been loaded or put; nil for what is absent
	slots   []*Slot
	changes Changes
	err     error
}

func newState(env Env) *state {
	return &state{Env: env, now: millis(env.Now.UnixMilli()), values: map[Key]any{}}
}

func (s *state) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *state) exists(key Key) bool {
	found, err := s.Load(key, nil)
	s.fail(err)
	return found
}

// find returns a value, or nil if there is none.
func find[T any](s *state, key Key) *T {
	if _, seen := s.values[key]; !seen && s.err == nil {
		v := new(T)
		found, err := s.Load(key, v)
		if s.fail(err); !found || err != nil {
			s.values[key] = nil
			return nil
		}
		s.values[key] = v
	}
	v, _ := s.values[key].(*T)
	return v
}

// get returns a copy of a value, or the zero value.
func get[T any](s *state, key Key) T { return *cmp.Or(find[T](s, key), new(T)) }

// edit is find for a record, which is written back.
func edit[T any](s *state, key Key) *T {
	_, seen := s.values[key]
	v := find[T](s, key)
	if v != nil && !seen {
		s.put(key, v)
	}
	return v
}

// put stores what a pointer points to when the command ends. Nil removes the value.
func (s *state) put(key Key, pointer any) {
	s.values[key] = pointer
	s.changes.Writes = append(s.changes.Writes, Write{key, pointer})
}

func (s *state) findConversation(id string) *Conversation {
	if !Storable(id) {
		return nil
	}
	return edit[Conversation](s, Key{Kind: KindConversation, Name: id})
}

// target returns the conversation that ref names. It is nil only if it may be absent.
func (s *state) target(ref protocol.Ref, mayBeAbsent bool) (*Conversation, error) {
	if ref.Store != s.Store {
		return nil, Errorf(ErrWrongStore, "this workflow belongs to store %s, but this worker has store %s; "+
			"give clients and workers of one task queue the same store (several hosts need PostgreSQL)", ref.Store, s.Store)
	}
	c := s.findConversation(ref.Conversation)
	if c != nil && s.Owner != nil && s.Owner.Conversation == protocol.Root(c.ID) {
		s.fail(requireScope(c, s.Owner.Scope))
	}
	foreign := c != nil && !Within(c.Scope, s.Within)
	if foreign && mayBeAbsent {
		return nil, Errorf(stretto.ErrConflict, "the id %q is taken by a conversation outside your scope", c.ID)
	}
	if foreign || ref.Key != 0 && (c == nil || c.Key != ref.Key) || c == nil && !mayBeAbsent {
		return nil, errNoConversation(ref.Conversation)
	}
	return c, s.err
}

func errNoConversation(id string) error {
	return Errorf(stretto.ErrNotFound, "there is no conversation %q", text.Clip(id, maxID))
}

func (s *state) conversation(id string) *Conversation {
	c := s.findConversation(id)
	if c == nil {
		s.fail(errNoConversation(id))
		return &Conversation{ID: id}
	}
	return c
}

// parent returns a subagent's parent and its task there.
func (s *state) parent(c *Conversation) (*Conversation, *task) {
	id, n := protocol.Parent(c.ID)
	parent := s.conversation(id)
	return parent, s.task(parent, n)
}

func (s *state) child(c *Conversation, task int) *Conversation {
	return s.conversation(protocol.Child(c.ID, task))
}

// lineage is c and its ancestors, nearest first.
func (s *state) lineage(c *Conversation) []*Conversation {
	all := []*Conversation{c}
	for id, n := protocol.Parent(c.ID); n != 0; id, n = protocol.Parent(id) {
		all = append(all, s.conversation(id))
	}
	return all
}

// tree is a root and its descendants.
func (s *state) tree(root *Conversation) (all []*Conversation) {
	ids, err := s.Tree(root.Key)
	s.fail(err)
	for _, id := range ids {
		all = append(all, s.conversation(id))
	}
	return all
}

func numbered[T any](s *state, c *Conversation, kind Kind, n int) *T {
	v := edit[T](s, c.key(kind, n))
	if v == nil {
		s.fail(Errorf(stretto.ErrNotFound, "conversation %q has no %s %d", c.ID, kind, n))
		return new(T)
	}
	return v
}

func (s *state) turn(c *Conversation, n int) *turn { return numbered[turn](s, c, KindTurn, n) }
func (s *state) call(c *Conversation, n int) *call { return numbered[call](s, c, KindCall, n) }
func (s *state) task(c *Conversation, n int) *task { return numbered[task](s, c, KindTask, n) }

// continuation returns the one that turn n began.
func (s *state) continuation(c *Conversation, n int) *continuation {
	return cmp.Or(s.turn(c, n).Continuation, &continuation{})
}

// expect has count values of a kind fetched together, from number first.
func (s *state) expect(c *Conversation, kind Kind, first, count int) {
	for n := first; n < first+count; n++ {
		if _, seen := s.values[c.key(kind, n)]; !seen {
			s.Expect(c.key(kind, n))
		}
	}
}

func (s *state) stepCalls(c *Conversation) (all []*call) {
	s.expect(c, KindCall, c.Step.First, c.Step.Calls)
	for i := range c.Step.Calls {
		all = append(all, s.call(c, c.Step.First+i))
	}
	return all
}

// namedCall and namedTask follow a path that came from outside.
func (s *state) namedCall(c *Conversation, path string) (*Conversation, *call) {
	id, last := protocol.Resolve(c.ID, path)
	owner, n := s.findConversation(id), protocol.Number("c", last)
	if owner == nil || n == 0 || n > owner.Calls {
		s.fail(Errorf(stretto.ErrNotFound, "conversation %q has no call %q", c.ID, text.Clip(path, maxID)))
		return c, &call{}
	}
	return owner, s.call(owner, n)
}

func (s *state) namedTask(c *Conversation, path string) (*Conversation, *task) {
	id, last := protocol.Resolve(c.ID, path)
	owner, n := s.findConversation(id), protocol.Number("t", last)
	if owner == nil || n == 0 || n > owner.Tasks {
		s.fail(Errorf(stretto.ErrNotFound, prompts.UnknownTask, text.Clip(path, maxID)))
		return c, &task{}
	}
	if n <= owner.CopiedTasks {
		s.fail(Errorf(stretto.ErrNotFound, prompts.CopiedTask, path))
		return c, &task{}
	}
	if s.topTask(c, path).Rewound {
		s.fail(Errorf(stretto.ErrNotFound, prompts.UnknownTask, path))
	}
	return owner, s.task(owner, n)
}

// topTask is the conversation's own task that a path begins with.
func (s *state) topTask(c *Conversation, path string) *task {
	first, _, _ := strings.Cut(path, ".")
	return s.task(c, protocol.Number("t", first))
}

// ownTask is namedTask for a model, which addresses only its own.
func (s *state) ownTask(c *Conversation, id string) *task {
	owner, tk := s.namedTask(c, id)
	if owner != c {
		s.fail(Errorf(stretto.ErrNotFound, prompts.UnknownTask, id))
	}
	return tk
}

// Ref names this life of the conversation's id.
func (c *Conversation) Ref(store string) protocol.Ref {
	return protocol.Ref{Store: store, Conversation: c.ID, Key: c.Key}
}

// emit appends an event to the conversation's log.
func (s *state) emit(c *Conversation, e stretto.Event) {
	c.Seq, c.Updated = c.Seq+1, s.now
	e.Seq, e.Time = c.Seq, s.Now.UTC().Truncate(time.Microsecond)
	s.put(c.key(KindEvent, int(c.Seq)), &e)
	s.notify(EventsTopic(c.Key))
}

func (s *state) notify(topic string) {
	if !slices.Contains(s.changes.Topics, topic) {
		s.changes.Topics = append(s.changes.Topics, topic)
	}
}

// post puts an entry in the outbox with the change that calls for it, so that
// a crash between the commit and Temporal only delays it.
func (s *state) post(c *Conversation, e protocol.OutboxEntry) {
	if e.Queue = c.Queue; !slices.Contains(s.changes.Outbox, e) {
		s.changes.Outbox = append(s.changes.Outbox, e)
	}
}

// signal has a running workflow look at the store again.
func (s *state) signal(c *Conversation, workflow string) {
	s.post(c, protocol.OutboxEntry{Workflow: workflow})
}

// wakeConversation has the conversation's workflow look again, reopening it if there is work.
func (s *state) wakeConversation(c *Conversation) {
	if c.Busy {
		s.post(c, c.Opener(s.Store))
	} else {
		s.signal(c, protocol.ConversationWorkflow(c.ID))
	}
}

// machine lists the stages that may follow each stage.
type machine[S ~string] map[S][]S

// check fails the command rather than let it make a move that the machine lacks.
func (m machine[S]) check(s *state, from, to S) {
	if !slices.Contains(m[from], to) {
		s.fail(Errorf(stretto.ErrConflict, "%T cannot go from %q to %q", from, from, to))
	}
}

func without[T comparable](list []T, v T) []T {
	return slices.DeleteFunc(list, func(x T) bool { return x == v })
}
