package gateway

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

// currentName is the agent that a name stands for. An unknown name stands for itself.
func (x *exchange) currentName(name string) (string, error) {
	current, err := x.agents.Agent(x.ctx(), name)
	if errors.Is(err, stretto.ErrInvalid) {
		return name, nil
	}
	return current, err
}

// usable lists the agents that the caller may use, their default first.
func (x *exchange) usable() ([]string, error) {
	all, err := x.agents.Agents(x.ctx())
	if x.who.Agents == nil || err != nil {
		return append([]string{}, all...), err
	}
	own := []string{}
	for _, name := range x.who.Agents {
		if name, err = x.currentName(name); err != nil {
			return nil, err
		}
		if (len(all) == 0 || slices.Contains(all, name)) && !slices.Contains(own, name) { // no worker may have started yet
			own = append(own, name)
		}
	}
	return own, nil
}

// limitAgent holds a request that would put an agent to work to the caller's own.
// An agent that is not theirs is refused just like one that does not exist.
func (x *exchange) limitAgent(agent string, named, stored bool) error {
	if x.who.Agents == nil {
		return nil
	}
	own, err := x.usable()
	switch {
	case err != nil:
		return err
	case len(own) == 0:
		return refuse(http.StatusForbidden, "you may use no agent")
	case !named && !stored:
		x.agent = own[0]
	case slices.Contains(own, agent):
		x.agent = agent // so that it cannot change between this check and the act
	case named:
		return invalid("unknown agent %q; you may use: %s", text.Clip(x.agent, 128), strings.Join(own, ", "))
	default:
		return refuse(http.StatusForbidden, "you may not use the agent of conversation %q", x.id())
	}
	return nil
}

func (x *exchange) agentNames() error {
	names, err := x.usable()
	return x.reply(map[string]any{"agents": names}, err)
}
