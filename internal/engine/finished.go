package engine

import "github.com/stretto/stretto"

// Span is a conversation's events after one number, up to another.
type Span struct{ Conv, After, Last int64 }

// Finished lists, for each turn that the changes end, a span that has all its events.
func (c Changes) Finished() (spans []Span) {
	turns := map[Key]*turn{} // a turn is written before its last event
	for _, w := range c.Writes {
		switch v := w.Value.(type) {
		case *turn:
			turns[w.Key] = v
		case *stretto.Event:
			if tn := turns[Key{Kind: KindTurn, Conv: w.Key.Conv, N: int64(v.Turn)}]; tn != nil && v.Type == stretto.EventTurnFinished {
				spans = append(spans, Span{w.Key.Conv, tn.Seq, v.Seq})
			}
		}
	}
	return spans
}
