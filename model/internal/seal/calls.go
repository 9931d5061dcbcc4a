package seal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxCalls is the most calls that one reply may open.
const MaxCalls = 4096

const (
	maxName  = 4096
	maxTwins = 32 // how far back a repeat is looked for
)

// ErrTooManyCalls is the error for a reply with more than [MaxCalls].
var ErrTooManyCalls = fmt.Errorf("the reply has more than %d tool calls", MaxCalls)

// TooLong is the error for arguments past their limit.
func TooLong(limit int) error {
	return fmt.Errorf("a tool call's arguments are longer than the limit of %d bytes", limit)
}

// NoIndex is the Index of a [Delta] that has none.
const NoIndex = -1

// Delta is one entry of a Chat Completions tool_calls list. Any field may be
// missing, repeated or wrong.
type Delta struct {
	Index               int
	ID, Name, Arguments string
}

// Call is a sealed call. Its Arguments are blank, an object, or not to be run.
type Call struct {
	Key                 int // as returned by [Calls.Add]
	ID, Name, Arguments string
}

// Calls assembles the calls of one Chat Completions reply. They seal in the
// order in which they began, since that is the order in which they take effect.
type Calls struct {
	Tools    []string // the names on offer, which tell a split name from a second call
	MaxBytes int      // of one call's arguments

	Stray    int // bytes of arguments that belonged to no call
	Nameless int // calls that never got a name

	calls []*call
	last  *call // the one most recently written to
	next  int   // calls before this one are sealed or dropped
}

type call struct {
	key, index int
	id, name   string
	args       arguments
	twin       *call // an earlier call, of which this may be only a repeat
	shadows    bool  // it began under the index of the call before it
	fickle     bool  // its id has changed from one delta to another
}

// Add takes a delta and returns the key of its call, or -1 if it has none.
func (cs *Calls) Add(d Delta) (key int, err error) {
	c := cs.route(d)
	if c == nil {
		return -1, nil
	}
	if len(cs.calls) > MaxCalls {
		return -1, ErrTooManyCalls
	}
	if cs.settled(c) {
		cs.Stray += len(trim(d.Arguments))
		return c.key, nil
	}
	c.id = cmp.Or(c.id, d.ID)
	c.fickle = c.fickle || d.ID != "" && d.ID != c.id
	c.name = joinName(c.name, d.Name)
	if len(c.name) > maxName {
		return -1, errors.New("a tool call's name does not end")
	}
	cs.Stray += len(c.args.write(d.Arguments))
	if c.args.text.Len() > cs.MaxBytes {
		return -1, TooLong(cs.MaxBytes)
	}
	cs.last = c
	if c.repeats() {
		return c.twin.key, nil
	}
	return c.key, nil
}

// Ready returns the calls that have sealed since it was last asked.
func (cs *Calls) Ready() (sealed []Call) {
	for ; cs.next < len(cs.calls); cs.next++ {
		c, later := cs.calls[cs.next], cs.calls[cs.next+1:]
		replaced := len(later) > 0 && (later[0].index == c.index || c.shadows)
		named := c.name != "" && (cs.offered(c.name) || !cs.begins(c.name))
		switch {
		case c.repeats() && (c.args.complete || replaced):
		case c.name == "" && c.args.blank() && replaced:
		case named && (c.args.final() || c.args.complete && slices.ContainsFunc(later, (*call).distinct)):
			sealed = append(sealed, Call{c.key, c.id, c.name, c.args.text.String()})
		default:
			return sealed
		}
	}
	return sealed
}

// Pause is for a normal finish reason, which more deltas may yet follow. It
// seals the calls without arguments, unless another is still unfinished.
func (cs *Calls) Pause() []Call {
	if slices.ContainsFunc(cs.calls[cs.next:], func(c *call) bool { return c.name == "" || c.args.open() }) {
		return nil
	}
	sealed, _ := cs.Finish()
	return sealed
}

// Finish is for the normal end of the stream. It seals what is left, unless
// the reply stops in the middle of a call.
func (cs *Calls) Finish() (sealed []Call, cut bool) {
	rest := cs.calls[cs.next:]
	cs.next = len(cs.calls)
	for _, c := range rest {
		arguments, kind := c.args.settle()
		switch {
		case c.repeats():
		case kind == Cut && (c == cs.last || c == rest[len(rest)-1]):
			return nil, true
		case c.name == "":
			cs.Nameless++
			cs.Stray += len(arguments)
		default:
			sealed = append(sealed, Call{c.key, c.id, c.name, arguments})
		}
	}
	return sealed, false
}

func (cs *Calls) settled(c *call) bool { return c.key < cs.next }

func (cs *Calls) offered(name string) bool { return slices.Contains(cs.Tools, name) }

func (cs *Calls) begins(name string) bool {
	return slices.ContainsFunc(cs.Tools, func(tool string) bool { return strings.HasPrefix(tool, name) })
}

// repeats reports whether c has said nothing that its twin did not.
func (c *call) repeats() bool {
	for twin, n := c.twin, 0; twin != nil && n < maxTwins; twin, n = twin.twin, n+1 {
		mine, theirs := c.args.text.String(), twin.args.text.String()
		if c.args.blank() || strings.HasPrefix(theirs, mine) || c.args.complete && SameObject(mine, theirs) {
			return true
		}
	}
	return false
}

func (c *call) distinct() bool { return c.name != "" && !c.repeats() }

func joinName(name, piece string) string {
	if strings.HasPrefix(piece, name) {
		return piece
	}
	return name + piece
}
