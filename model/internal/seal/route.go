package seal

import (
	"cmp"
	"slices"
)

// route finds the call that d belongs to, or opens one. Where the wire allows
// two readings it takes the one that runs fewer calls.
func (cs *Calls) route(d Delta) *call {
	var byIndex, byID *call
	for _, c := range slices.Backward(cs.calls) {
		if byIndex == nil && d.Index != NoIndex && c.index == d.Index {
			byIndex = c
		}
		if d.ID != "" && c.id == d.ID && (byID == nil || c == byIndex) {
			byID = c
		}
		if byIndex != nil && (d.ID == "" || byID != nil) {
			break
		}
	}
	switch {
	case cs.last == nil && d.ID == "" && d.Name == "" && trim(d.Arguments) == "":
		return nil
	case cs.last == nil:
		return cs.open(d, nil)
	case byID != nil:
		return cs.routeKnownID(d, byID, d.Index != NoIndex && byIndex == nil)
	case d.Index != NoIndex && byIndex == nil:
		return cs.routeNewIndex(d)
	case byIndex == nil:
		byIndex = cs.last
	}
	if d.ID != "" {
		return cs.routeNewID(d, byIndex)
	}
	// A piece cannot belong to a finished call while another waits for one,
	// unless it is that call's arguments over again.
	if d.Name == "" && trim(d.Arguments) != "" && byIndex.args.final() && cs.unfinished(cs.last) &&
		!SameObject(d.Arguments, byIndex.args.text.String()) {
		return cs.last
	}
	return cs.routeByName(d, byIndex)
}

// routeKnownID tells a drifting index from a server that gives all calls one id.
func (cs *Calls) routeKnownID(d Delta, c *call, newIndex bool) *call {
	switch {
	case !newIndex || d.Name == "" || c.name == "" || cs.continues(d, c):
		return cs.routeByName(d, c)
	case d.Name == c.name:
		return cs.open(d, c)
	}
	return cs.open(d, nil)
}

// routeNewIndex tells a drifting index from the next call.
func (cs *Calls) routeNewIndex(d Delta) *call {
	c, piece := cs.last, trim(d.Arguments) != ""
	switch {
	case d.Name == "" && d.ID == "" && !piece:
	case d.Name == "" && (piece || c.args.open()) && cs.unfinished(c):
	case d.Name == c.name && d.ID == "" && c.id != "" && cs.continues(d, c):
	case d.Name == c.name && c.args.open() && piece && !opensObject(d.Arguments):
	default:
		return cs.open(d, nil)
	}
	return c
}

// routeNewID tells an id that comes late or keeps changing from the next call
// of a server that gives all calls one index.
func (cs *Calls) routeNewID(d Delta, c *call) *call {
	late := c.id == "" && !cs.settled(c) && (c.name == "" || d.Name == c.name && !c.args.complete)
	afresh := !c.fickle && c.args.open() && (trim(d.Arguments) == "" || opensObject(d.Arguments))
	switch {
	case late, cs.continues(d, c) && !afresh, d.Name == "" && cs.unfinished(c):
		return c
	case c.fickle && d.Name == c.name:
		return cs.open(d, c)
	}
	return cs.open(d, nil)
}

// routeByName is for a delta that only its name can set apart from c.
func (cs *Calls) routeByName(d Delta, c *call) *call {
	switch {
	case d.Name == "" || c.name == "":
		return c
	case d.Name == c.name && c.args.final():
		return cs.open(d, c)
	case d.Name == c.name:
		return c
	}
	extends := cs.begins(joinName(c.name, d.Name))
	if cs.offered(c.name) {
		extends = extends && c.args.blank()
	} else {
		extends = extends || !c.args.complete && !cs.offered(d.Name)
	}
	if extends && !cs.settled(c) {
		return c
	}
	return cs.open(d, nil)
}

// continues reports whether d repeats c's name while adding to its arguments.
func (cs *Calls) continues(d Delta, c *call) bool {
	return d.Name == c.name && !cs.settled(c) && (c.args.open() || c.args.blank() && trim(d.Arguments) != "")
}

func (cs *Calls) unfinished(c *call) bool { return !cs.settled(c) && !c.args.final() }

func (cs *Calls) open(d Delta, twin *call) *call {
	c := &call{key: len(cs.calls), index: d.Index, twin: twin}
	c.shadows = cs.last != nil && cs.last.index == d.Index
	if twin != nil {
		c.id, c.shadows = cmp.Or(d.ID, twin.id), c.shadows || twin.index == d.Index
	}
	cs.calls = append(cs.calls, c)
	return c
}
