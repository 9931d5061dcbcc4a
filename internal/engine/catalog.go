package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

// Catalog is what a queue's workers have published, so that a client can refuse
// a bad message at once.
type Catalog struct {
	Default string                  `json:"default,omitempty"`
	Agents  map[string]*AgentLimits `json:"agents,omitempty"`
	Limits  stretto.Limits          `json:"limits"`
	Quotas  []stretto.Quota         `json:"quotas,omitempty"`
}

// AgentLimits are those of an agent's limits that hold where there is no worker.
type AgentLimits struct {
	MaxQueuedMessages int `json:"max_queued_messages"`
	MaxActiveTasks    int `json:"max_active_tasks"`
	MaxShownBytes     int `json:"max_shown_bytes"`
	// MaxMessageBytes is zero if a worker of the first release has published the agent.
	MaxMessageBytes int `json:"max_message_bytes,omitempty"`

	Internal bool   `json:"internal,omitempty"`
	AliasOf  string `json:"alias_of,omitempty"`
}

// DefaultAgent is the first that is not internal, or else the first.
func DefaultAgent(agents []stretto.Agent) string {
	return agents[max(0, slices.IndexFunc(agents, func(a stretto.Agent) bool { return !a.Internal }))].Name
}

// NewCatalog lists agents that have all their limits.
func NewCatalog(agents []stretto.Agent, limits stretto.Limits) Catalog {
	c := Catalog{Default: DefaultAgent(agents), Agents: map[string]*AgentLimits{}, Limits: limits}
	for _, agent := range agents {
		own := limitsOf(agent.Limits)
		own.Internal, c.Agents[agent.Name] = agent.Internal, own
		for _, alias := range agent.Aliases {
			c.Agents[alias] = new(*own)
			c.Agents[alias].AliasOf = agent.Name
		}
	}
	return c
}

func limitsOf(l stretto.Limits) *AgentLimits {
	return &AgentLimits{MaxQueuedMessages: l.MaxQueuedMessages, MaxActiveTasks: l.MaxActiveTasks, MaxShownBytes: l.MaxShownBytes, MaxMessageBytes: l.MaxMessageBytes}
}

func (s *state) catalog(queue string) Catalog {
	if c := find[Catalog](s, Key{Kind: KindCatalog, Name: queue}); c != nil {
		return *c
	}
	return Catalog{Limits: stretto.DefaultLimits()}
}

func (c Catalog) limits(agent string) *AgentLimits {
	if l := c.Agents[agent]; l != nil {
		return l
	}
	return limitsOf(c.Limits)
}

// Names lists the agents that a client may start, the default first.
func (c Catalog) Names() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Agents)), func(name string) bool { return c.Agents[name].Internal || c.Agents[name].AliasOf != "" })
	if i := slices.Index(names, c.Default); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, c.Default)
	}
	return names
}

// Resolve returns the agent that a client gets by that name: an alias's, or for none the default.
func (c Catalog) Resolve(queue, agent string) (string, error) {
	agent = cmp.Or(agent, c.Default)
	return cmp.Or(c.limits(agent).AliasOf, agent), c.checkAgent(queue, agent, false)
}

// checkAgent lets any name pass until a worker has announced its agents. Only
// from inside does an internal agent exist.
func (c Catalog) checkAgent(queue, agent string, inside bool) error {
	agent = cmp.Or(agent, c.Default)
	switch known := c.Agents[agent]; {
	case len(c.Agents) == 0, known != nil && (inside || !known.Internal):
		return nil
	case len(c.Names()) == 0:
		return Errorf(stretto.ErrInvalid, "task queue %q has no agent that takes messages from a client", queue)
	}
	return Errorf(stretto.ErrInvalid, "unknown agent %q%s (task queue %q)", agent, text.Hint(agent, c.Names()), queue)
}

func (c Catalog) maxMessageBytes(agent string) int {
	return cmp.Or(c.limits(cmp.Or(agent, c.Default)).MaxMessageBytes, c.Limits.MaxMessageBytes)
}

func (c Catalog) checkSize(agent string, parts []stretto.Part) error {
	if size, limit := Size(parts), c.maxMessageBytes(agent); size > limit {
		return Errorf(stretto.ErrTooLarge, "the message has %d bytes; max_message_bytes is %d", size, limit)
	}
	return nil
}

// LargestMessage is the deployment's max_message_bytes, or an agent's if that is higher.
func (c Catalog) LargestMessage() int {
	most := c.Limits.MaxMessageBytes
	for agent := range c.Agents {
		most = max(most, c.maxMessageBytes(agent))
	}
	return most
}

// Beside returns the catalog with the agents that only another has.
func (c Catalog) Beside(other Catalog) Catalog {
	own := c.Agents
	c.Agents = map[string]*AgentLimits{}
	maps.Copy(c.Agents, other.Agents)
	maps.Copy(c.Agents, own)
	return c
}
