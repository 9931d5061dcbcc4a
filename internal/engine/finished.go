package engine

import "github.com/stretto/stretto"

// Span is a conversation's events after one number, up to another.
type Span struct{ Conv, After, Last int64 }

// Finished lists, for each turn that the changes end, a span that has all its events.
func (c Changes) Finished() (spans []Span) {
	for _, w := range c.Writes {
		e, ok := w.Value.(*stretto.Event)
		if !ok || e.Type != stretto.EventTurnFinished {
			continue
		}
		for _, other := range c.Writes {
			if tn, ok := other.Value.(*turn); ok && other.Key.Conv == w.Key.Conv && tn.N == e.Turn {
				spans = append(spans, Span{w.Key.Conv, tn.Seq, e.Seq})
				break
			}
		}
	}
	return spans
}
