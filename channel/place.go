package channel

import (
	"context"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
)

// The keys of a conversation's scope.
const (
	scopeChannel  = "channel"
	scopePlatform = "platform"
	scopeChat     = "chat"
	scopeThread   = "thread"
	scopeSender   = "sender" // only in a direct chat, since a scope is fixed and a group's speakers are not
)

var (
	plainID  = regexp.MustCompile(`^[A-Za-z0-9._-]{1,40}$`)
	restarts = regexp.MustCompile(`@\d+$`)
)

// seat says whom a place talks to. Most places need none stored.
type seat struct {
	// Restarts counts the times that the place began afresh, the latest at message By.
	Restarts int    `json:"restarts,omitempty"`
	By       string `json:"by,omitempty"`
	// Task is set in a subagent's thread, and Root is that subagent's conversation.
	Root string `json:"root,omitempty"`
	Task string `json:"task,omitempty"`

	conversation string
	version      int64
}

// idOf is the id of a place's first conversation, such as slack:C123:1712.0001. Later ones add @2, @3 and so on.
func (c *core) idOf(at Place) string {
	id := c.Name
	for _, part := range []string{at.Chat, at.Thread} {
		if plainID.MatchString(part) {
			id += ":" + part
		} else if part != "" {
			id += ":" + digest(part)
		}
	}
	return id
}

func (c *core) seatName(at Place) string { return "seat " + c.idOf(at) }

func (c *core) seatOf(ctx context.Context, at Place) (s seat, err error) {
	s.version, err = c.db.Get(ctx, c.seatName(at), &s)
	switch s.conversation = c.idOf(at); {
	case s.Task != "":
		s.conversation = s.Root
	case s.Restarts > 0:
		s.conversation += "@" + strconv.Itoa(s.Restarts+1)
	}
	return s, err
}

func (c *core) scopeOf(m Message) stretto.Scope {
	scope := stretto.Scope{scopeChannel: c.Name, scopePlatform: c.traits.Name, scopeChat: m.Place.Chat}
	if m.Place.Thread != "" {
		scope[scopeThread] = m.Place.Thread
	}
	if m.Direct {
		scope[scopeSender] = c.sender(m.User)
	}
	return scope
}

// placeOf returns where a conversation takes place, if it has an id and a scope that the channel
// gives. A fork has another id. A tenant may choose any id, but its scope then has the tenant's pairs too.
func (c *core) placeOf(conversation string, scope stretto.Scope) (at Place, ok bool) {
	at = Place{Chat: scope[scopeChat], Thread: scope[scopeThread]}
	user, direct := strings.CutPrefix(scope[scopeSender], c.sender(""))
	own := c.scopeOf(Message{Place: at, User: user, Direct: direct})
	return at, at.Chat != "" && restarts.ReplaceAllString(conversation, "") == c.idOf(at) && maps.Equal(scope, own)
}
