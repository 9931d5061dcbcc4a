package gateway

import "net/http"

// forOperators refuses a caller who is held to a scope.
func forOperators(handle func(*exchange) error) func(*exchange) error {
	return func(x *exchange) error {
		if x.pinned() {
			return refuse(http.StatusForbidden, "followers cover every scope, and you are held to one")
		}
		return handle(x)
	}
}

func (x *exchange) followers() error {
	all, err := x.agents.Followers(x.ctx())
	return x.reply(map[string]any{"followers": all}, err)
}

func (x *exchange) removeFollower() error {
	return x.done(http.StatusNoContent, x.agents.RemoveFollower(x.ctx(), x.path["follower"]))
}

func (x *exchange) parked() error {
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.Parked(x.ctx(), x.path["follower"], page))
}

func (x *exchange) replay() error {
	var ids []string
	if id, named := x.path["event"]; named {
		ids = []string{id}
	}
	n, err := x.agents.Replay(x.ctx(), x.path["follower"], ids...)
	return x.reply(map[string]int64{"replayed": n}, err)
}
