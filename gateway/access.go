package gateway

import (
	"errors"
	"maps"
	"net/http"

	"github.com/stretto/stretto"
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
	List        Action = "list"         // conversations
	ReadRequest Action = "read_request" // what a model was sent, the instructions included
	ReadUsage   Action = "read_usage"   // of one conversation, or by scope
	ReadNotes   Action = "read_notes"   // by scope
	DeleteNote  Action = "delete_note"  // within a scope
	Describe    Action = "describe"     // the agents' names and the address of Temporal's UI
	ReadMetrics Action = "read_metrics" // of the whole process, so never with a pinned scope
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
}

// Identity is who [Options.Authorize] has let in.
type Identity struct {
	// Name is recorded as the decider of an approval.
	Name string
	// Scope pins the caller to these pairs. They are added to the scope of a new
	// conversation and to every filter, and a conversation that lacks one is not found.
	Scope stretto.Scope
}

// authorize asks the login, and settles the scope that the request runs under.
func (x *exchange) authorize(action Action, asked stretto.Scope) (err error) {
	if x.opts.Authorize == nil {
		x.scope = asked
		return nil
	}
	access := Access{Action: action, Conversation: x.id(), Task: x.path["task"], Call: x.path["call"], Scope: maps.Clone(asked)}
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
	if x.who, err = x.opts.Authorize(x.r, access); err != nil {
		if statusOf(err) != 0 {
			return err
		}
		x.log("Authorize refused a request", err)
		return ErrForbidden
	}

	_, creates := x.body.(*messageBody)
	foreign := access.Exists && !within(stored.Scope, x.who.Scope)
	switch {
	case foreign && creates:
		return refuse(http.StatusForbidden, "the id %q is taken by a conversation outside your scope", x.id())
	case foreign, absent != nil && !creates:
		// One answer for both. It also stops here a request whose conversation
		// someone else is just creating.
		return refuse(http.StatusNotFound, "there is no conversation %q", x.id())
	case access.Exists && len(asked) == 0:
		x.scope = stored.Scope
	default:
		if x.scope, err = pin(asked, x.who.Scope); err != nil {
			return err
		}
	}
	// The store checks the scope again as it acts. So of two tenants who create one id, one fails.
	x.r = x.r.WithContext(sqlstore.WithOwner(x.ctx(), x.id(), x.scope))
	return nil
}

// within reports whether scope has all of the pairs.
func within(scope, pairs stretto.Scope) bool {
	for name, want := range pairs {
		if got, ok := scope[name]; !ok || got != want {
			return false
		}
	}
	return true
}

func pin(asked, pinned stretto.Scope) (stretto.Scope, error) {
	scope := stretto.Scope{}
	maps.Copy(scope, asked)
	maps.Copy(scope, pinned)
	if !within(scope, asked) {
		return nil, refuse(http.StatusForbidden, "the scope asked for is outside your own")
	}
	return scope, nil
}
