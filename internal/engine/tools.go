package engine

import (
	"encoding/json"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

// A message may bring external tools, which last for its turn.

func (s *state) putTools(c *Conversation, tn *turn, tools []stretto.ToolSpec) {
	tools = slices.Clone(tools)
	for i, t := range tools {
		if len(t.Schema) == 0 { // it would be read back as null
			tools[i].Schema = json.RawMessage(schema.AnyObject)
		}
	}
	s.put(c.key(kindTools, tn.N), &tools)
}

// tools returns those that the turn's message brought.
func (s *state) tools(c *Conversation, tn *turn) []stretto.ToolSpec {
	if !tn.HasTools {
		return nil
	}
	return get[[]stretto.ToolSpec](s, c.key(kindTools, tn.N))
}

// GetTools reads the tools that a turn's message brought.
type GetTools protocol.TurnRef

func (in GetTools) read(s *state, c *Conversation) []stretto.ToolSpec {
	return s.tools(c, s.turn(c, in.Turn))
}
