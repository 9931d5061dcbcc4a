package engine

import (
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// The line. Temporal serves its backlog in order, so a burst of one scope's turns
// would stand before everybody else's. Instead a root conversation's turn takes a
// place in its task queue's line, and Temporal hears of it only once it has been
// admitted. It keeps the place until its Turn workflow asks for a step or, under
// max_running_turns, for as long as it works.
//
// A command moves only its own conversation's place. Package admit moves those
// that wait, and touches no conversation.

// Place is a conversation's row in the line.
type Place struct {
	Conv   int64
	ID     string
	Queue  string
	Scope  stretto.Scope
	Turn   int
	Ticket int64 // when its message came
	Stage  PlaceStage
	// Resume says that its Turn workflow is waiting already.
	Resume bool
}

// PlaceStage is where a place stands. The numbers are part of the store's format.
type PlaceStage int

// The stages of a place.
const (
	PlaceNew      PlaceStage = iota // it waits, and whoever admits has yet to see it
	PlaceWaiting                    // to be admitted
	PlaceStarting                   // admitted, and somewhere in Temporal's backlog
	PlaceRunning
)

// MinWindow is how many turns may always be starting at once. While a line is
// shorter, a turn that no quota caps admits itself.
const MinWindow = 12

// place is what a conversation knows of its row. If the first release drops it,
// the turn counts as admitted, and the row is tidied away.
type place struct {
	Turn    int  `json:"turn"`
	Asked   bool `json:"asked,omitempty"` // only the row says whether it has been admitted
	Resume  bool `json:"resume,omitempty"`
	Capped  bool `json:"capped,omitempty"` // by max_running_turns
	Arrived bool `json:"arrived,omitempty"`
}

// Wake is what Temporal is told once the place has been admitted.
func (p Place) Wake(store string) protocol.OutboxEntry {
	if p.Resume {
		return protocol.OutboxEntry{Workflow: protocol.TurnWorkflow(p.ID, p.Turn), Queue: p.Queue}
	}
	return (&Conversation{Key: p.Conv, Root: p.Conv, ID: p.ID, Queue: p.Queue}).Opener(store)
}

func capped(quotas []stretto.Quota, scope stretto.Scope) bool {
	return slices.ContainsFunc(quotas, func(q stretto.Quota) bool {
		_, bound := Account(q.Per, scope)
		return bound && q.MaxRunningTurns > 0
	})
}

// lineNeeds is what joining a line loads, for a scope as far as it is known.
func lineNeeds(queue string, scope stretto.Scope) []Key {
	if len(scope) == 0 {
		return []Key{{Kind: KindScoped}}
	}
	return []Key{{Kind: KindCatalog, Name: queue}, {Kind: KindFirstRelease}, {Kind: KindCrowded, Name: queue}}
}

// joinLine gives a place to a turn that has just become the current one. A store
// without scopes has nobody to be fair to, and the first release knows of no line.
func (s *state) joinLine(c *Conversation) {
	if c.Active == 0 || c.isSubagent() {
		return
	}
	s.Expect(lineNeeds(c.Queue, c.Scope)...)
	limited := capped(s.catalog(c.Queue).Quotas, c.Scope)
	if !limited && len(c.Scope) == 0 && !s.exists(Key{Kind: KindScoped}) {
		s.leaveLine(c)
		return
	}
	if s.Expect(Key{Kind: KindCrowded, Name: c.Queue}); s.exists(Key{Kind: KindFirstRelease}) {
		s.leaveLine(c)
		return
	}
	s.setPlace(c, place{Turn: c.Active, Capped: limited, Asked: limited || s.exists(Key{Kind: KindCrowded, Name: c.Queue})})
}

func (s *state) setPlace(c *Conversation, p place) {
	row := &Place{
		Conv: c.Key, ID: c.ID, Queue: c.Queue, Scope: c.Scope, Turn: p.Turn, Ticket: int64(s.turn(c, p.Turn).Accepted), Stage: PlaceStarting, Resume: p.Resume,
	}
	switch {
	case p.Arrived:
		row.Stage = PlaceRunning
	case p.Asked:
		row.Stage = PlaceNew
	}
	c.Place = p
	s.put(c.key(KindPlace, 0), row)
	s.notify(LineTopic(c.Queue))
}

func (s *state) leaveLine(c *Conversation) {
	if c.Place.Turn != 0 {
		c.Place = place{}
		s.put(c.key(KindPlace, 0), nil)
		s.notify(LineTopic(c.Queue))
	}
}

// held reports whether the current turn has yet to be admitted.
func (s *state) held(c *Conversation) bool {
	if !c.Place.Asked {
		return false
	}
	_, justAsked := s.values[c.key(KindPlace, 0)]
	return justAsked || s.exists(c.key(KindPlace, 0))
}

// hidden reports whether the current turn is to have no workflow yet.
func (s *state) hidden(c *Conversation) bool { return !c.Place.Resume && s.held(c) }

// arrive notes that a turn's workflow has come through Temporal's backlog.
func (s *state) arrive(c *Conversation, turn int) {
	switch p := c.Place; {
	case p.Turn != turn, p.Arrived, p.Resume && s.held(c):
	case !p.Capped || c.Active != turn || s.held(c):
		s.leaveLine(c)
	default:
		s.setPlace(c, place{Turn: turn, Capped: true, Arrived: true})
	}
}

// placed reports whether the current turn may take a step as things stand.
func (s *state) placed(c *Conversation, p Policy) bool {
	return !s.held(c) && (c.Place.Capped || c.isSubagent() || !capped(p.Quotas, c.Scope))
}

// takePlace is placed for a Turn that has arrived. If it may not, it joins the line,
// and is woken at its turn. That is one that gave its place up, or one that was
// accepted before the quota was known.
func (s *state) takePlace(c *Conversation, p Policy) bool {
	if s.placed(c, p) || s.exists(Key{Kind: KindFirstRelease}) {
		return true
	}
	s.setPlace(c, place{Turn: c.Active, Asked: true, Resume: true, Capped: true})
	return false
}

// endPlace is for a turn that ends. One that has run ahead to its end still has its workflow to come.
func (s *state) endPlace(c *Conversation) {
	if c.Place.Arrived || c.Place.Resume || len(c.Lead) == 0 || !c.Begun || c.Cancelling {
		s.leaveLine(c)
	}
}

// yieldPlace gives up the place of a turn that only waits while a call of its
// tree is pending, which may be for days. Every command ends with it.
func (s *state) yieldPlace(id string) {
	c, _ := s.values[Key{Kind: KindConversation, Name: protocol.Root(id)}].(*Conversation)
	if c != nil && c.Place.Arrived && len(c.PendingCalls) > 0 && c.Step.onlyWaits() {
		s.leaveLine(c)
	}
}

func (st step) onlyWaits() bool { return !st.Streaming && st.Running == 0 && st.Waiting > 0 }
