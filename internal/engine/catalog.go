package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

// Catalog is what a queue's workers have published, so that a client can refuse
// a bad message at once.
type Catalog struct {
	Default string                  `json:"default,omitempty"`
	Agents  map[string]*AgentLimits `json:"agents,omitempty"`
	Limits  stretto.Limits          `json:"limits"`
}

// AgentLimits are those of an agent's limits that hold where there is no worker.
type AgentLimits struct {
	MaxQueuedMessages int `json:"max_queued_messages"`
	MaxActiveTasks    int `json:"max_active_tasks"`
	MaxShownBytes     int `json:"max_shown_bytes"`
	// MaxMessageBytes is zero if a worker of the first release has published the agent.
	MaxMessageBytes int `json:"max_message_bytes,omitempty"`
}

// NewCatalog lists agents that have all their limits. The first is the default.
func NewCatalog(agents []stretto.Agent, limits stretto.Limits) Catalog {
	c := Catalog{Default: agents[0].Name, Agents: map[string]*AgentLimits{}, Limits: limits}
	for _, agent := range agents {
		c.Agents[agent.Name] = limitsOf(agent.Limits)
	}
	return c
}

func limitsOf(l stretto.Limits) *AgentLimits {
	return &AgentLimits{l.MaxQueuedMessages, l.MaxActiveTasks, l.MaxShownBytes, l.MaxMessageBytes}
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

// Names lists the agents, the default first.
func (c Catalog) Names() []string {
	names := slices.Sorted(maps.Keys(c.Agents))
	if i := slices.Index(names, c.Default); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, c.Default)
	}
	return names
}

// checkAgent lets any name pass until a worker has announced its agents.
func (c Catalog) checkAgent(queue, agent string) error {
	if agent == "" || len(c.Agents) == 0 || c.Agents[agent] != nil {
		return nil
	}
	return Errorf(stretto.ErrInvalid, "unknown agent %q; did you mean %q? Task queue %q has: %s",
		agent, text.Nearest(agent, c.Names()), queue, strings.Join(c.Names(), ", "))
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
