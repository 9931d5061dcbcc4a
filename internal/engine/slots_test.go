package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

// A slot shows as wanted until it is taken, though it has been granted and its one wake spent.
func TestATurnWhoseActivityTimedOutIsNotToldToWaitForASlot(t *testing.T) {
	w, ref, key := newWorld(t, 0), protocol.Ref{Store: "s", Conversation: "one"}, Key{Kind: KindConversation, Name: "one"}
	send(w, Accept{Ref: ref, Queue: "q", Parts: []stretto.Part{{Type: stretto.PartText, Text: "go"}}})
	w.turn(stored[Conversation](w.memory, key), false)
	send(w, Append{Attempt: w.streams[0].at, N: 1, Pieces: []Piece{{
		Policy: protocol.Call{Call: order.Call{Class: order.Read}, N: 1}, Parts: []stretto.Part{{Type: stretto.PartCall, Call: "c1", Tool: "look"}},
	}}})
	c := stored[Conversation](w.memory, key)
	require.Equal(t, 1, c.Calls)
	c.Slot = slotWanted
	w.set(key, c)

	status, err := apply(w.memory, Offload{Ref: c.Ref("s"), Call: 1})
	require.NoError(t, err)
	assert.Zero(t, status)
}
