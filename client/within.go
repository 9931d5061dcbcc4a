package client

import (
	"maps"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// Within returns a client for one tenant. The pairs are added to the scope of
// what it creates and to every filter, and whatever lacks one is not found. What
// concerns the whole deployment, such as followers, it refuses. It is cheap, so
// make one for each request.
//
// A pair that c is already held to stays as it is.
func (c *Client) Within(scope stretto.Scope) *Client {
	held := *c
	held.within = stretto.Scope{}
	maps.Copy(held.within, scope)
	maps.Copy(held.within, c.within)
	held.db = c.db.Within(held.within)
	return &held
}

// narrow checks a scope from the caller, and adds the client's pairs.
func (c *Client) narrow(asked stretto.Scope) (stretto.Scope, error) {
	if len(c.within) == 0 {
		return asked, engine.CheckScope(asked)
	}
	scope := stretto.Scope{}
	maps.Copy(scope, asked)
	if maps.Copy(scope, c.within); !engine.Within(scope, asked) {
		return nil, engine.Errorf(stretto.ErrInvalid, "the scope asked for is outside the client's own")
	}
	return scope, engine.CheckScope(scope)
}

// narrowGiven is narrow for a message's scope, where none means the conversation's.
func (c *Client) narrowGiven(asked stretto.Scope) (stretto.Scope, error) {
	if scope, err := c.narrow(asked); len(asked) > 0 || err != nil {
		return scope, err
	}
	return nil, nil
}

func (c *Client) requireWhole() error {
	if len(c.within) > 0 {
		return engine.Errorf(stretto.ErrInvalid, "this concerns every scope, and the client is held to one")
	}
	return nil
}
