package gateway

import (
	"cmp"
	"errors"
	"maps"
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/plain"
	"github.com/stretto/stretto/internal/sqlstore"
)

// Errors for [Options.Authorize] to return or wrap.
var (
	ErrUnauthenticated = errors.New("not signed in") // 401
	ErrForbidden       = errors.New("forbidden")     // 403
)

// Action is what a request would do. More may be added, so allow by name and
// refuse the rest.
type Action string

// The actions.
const (
	Read        Action = "read"         // a conversation's state, transcript, events and tasks
	Send        Action = "send"         // a message to a conversation or a task; set or lift the focus
	Cancel      Action = "cancel"       // a conversation, a turn or a task
	Decide      Action = "decide"       // an approval
	PostResult  Action = "post_result"  // of an external tool
	Delete      Action = "delete"       // one conversation, or all that a filter selects
	Fork        Action = "fork"         // a conversation, into a new one of the same scope
	Rewind      Action = "rewind"       // a conversation, as an edit or a regeneration does
	Import      Action = "import"       // a transcript, in which the caller speaks for the model and its tools
	Rename      Action = "rename"       // a conversation's title
	List        Action = "list"         // conversations
	ReadRequest Action = "read_request" // what a model was sent, the instructions included
	ReadUsage   Action = "read_usage"   // of one conversation, or by scope
	ReadNotes   Action = "read_notes"   // by scope
	DeleteNote  Action = "delete_note"  // within a scope
	Describe    Action = "describe"     // the agents' names and the address of Temporal's UI
	ReadMetrics Action = "read_metrics" // of the whole process, so never with a pinned scope

	ReadFollowers   Action = "read_followers"   // their status and parked events; never with a pinned scope
	ManageFollowers Action = "manage_followers" // replay parked events, or remove a follower; likewise
)

// Access describes a request to [Options.Authorize].
type Access struct {
	Action Action
	// Conversation, Task and Call are as the route names them, or empty.
	Conversation, Task, Call string
	// Exists says whether there is such a conversation.
	Exists bool
	// Scope is the conversation's stored scope. For a message that would create
	// it, it is the scope asked for. On a route that names no conversation it is
	// the caller's filter, and an empty one selects everything.
	Scope stretto.Scope
	// Agent is the one that the request names, else the conversation's, else for a new one
	// the default. An alias is given as the current name.
	Agent string
	// Into is the id that a fork would take.
	Into string
}

// Identity is who [Options.Authorize] has let in.
type Identity struct {
	// Name is recorded as the sender of a message and the decider of an approval.
	Name string
	// Scope pins the caller to these pairs. They are added to the scope of a new
	// conversation and to every filter, and a conversation that lacks one is not found.
	// Such a caller is an end user, and is told of a failure only its code and a plain sentence.
	Scope stretto.Scope
	// Agents, unless nil, are all that the caller may see and put to work. The
	// first answers a new conversation that names none, so a list of one pins it.
	Agents []string
}

// authorize asks the login, and settles the scope that the request runs under.
func (x *exchange) authorize(action Action, wish asked) (err error) {
	if x.agent = wish.agent; x.opts.Authorize == nil {
		x.scope = wish.scope
		return nil
	}
	access := Access{Action: action, Conversation: x.id(), Task: x.path["task"], Call: x.path["call"], Scope: maps.Clone(wish.scope)}
	if fork, ok := x.body.(*forkBody); ok {
		access.Into = fork.ID
	}
	var (
		stored stretto.Conversation
		absent error
	)
	if x.id() != "" {
		stored, absent = x.agents.Conversation(x.ctx(), x.id())
		switch {
		case absent == nil:
			access.Exists, access.Scope = true, maps.Clone(stored.Scope)
		case errors.Is(absent, stretto.ErrUnavailable):
			x.log("cannot look up a conversation", absent)
			return refuse(http.StatusServiceUnavailable, "the store is unavailable")
		case !errors.Is(absent, stretto.ErrNotFound):
			return absent
		}
	}
	if access.Agent = cmp.Or(wish.agent, stored.Agent); access.Agent != "" || wish.create {
		if access.Agent, err = x.currentName(access.Agent); err != nil {
			x.log("cannot look up an agent", err)
			return refuse(http.StatusServiceUnavailable, "the store is unavailable")
		}
	}
	x.access = access
	if x.who, err = x.opts.Authorize(x.r, access); err != nil {
		if statusOf(err) != 0 {
			return err
		}
		x.log("Authorize refused a request", err)
		return ErrForbidden
	}

	foreign := access.Exists && !engine.Within(stored.Scope, x.who.Scope)
	switch {
	case foreign && wish.create:
		return refuse(http.StatusForbidden, "the id %q is taken by a conversation outside your scope", x.id())
	case foreign, absent != nil && !wish.create:
		// One answer for both. It also stops here a request whose conversation
		// someone else is just creating.
		return refuse(http.StatusNotFound, "there is no conversation %q", x.id())
	case access.Exists && len(wish.scope) == 0:
		x.scope = stored.Scope
	default:
		if x.scope, err = pin(wish.scope, x.who.Scope); err != nil {
			return err
		}
	}
	// The store checks the scope again as it acts. So of two tenants who create one id, one fails.
	x.r = x.r.WithContext(sqlstore.WithOwner(x.ctx(), x.id(), x.scope))
	if action == Send || action == Import || action == Fork {
		return x.limitAgent(access.Agent, wish.agent != "", stored.Agent != "")
	}
	return nil
}

func (x *exchange) pinned() bool { return len(x.who.Scope) > 0 }

// public is an event as the caller may see it.
func (x *exchange) public(e stretto.Event) stretto.Event {
	if x.pinned() {
		return plain.Event(e)
	}
	return e
}

// sender is the login's name, which wins over one that the request gives.
func (x *exchange) sender(given string) string { return cmp.Or(x.who.Name, given) }

func pin(asked, pinned stretto.Scope) (stretto.Scope, error) {
	scope := stretto.Scope{}
	maps.Copy(scope, asked)
	maps.Copy(scope, pinned)
	if !engine.Within(scope, asked) {
		return nil, refuse(http.StatusForbidden, "the scope asked for is outside your own")
	}
	return scope, nil
}
