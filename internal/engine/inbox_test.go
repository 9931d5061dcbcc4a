package engine

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

func saying(text string) Accept {
	return Accept{Ref: protocol.Ref{Store: "s", Conversation: "c"}, Queue: "q", Parts: []stretto.Part{{Type: stretto.PartText, Text: text}}}
}

func TestAMessageIDGivesTheSameTurnOnlyToTheSameMessage(t *testing.T) {
	m := newMemory()
	send := func(change func(*Accept)) (Receipt, error) {
		in := saying("hello")
		in.ID, in.Output = "m", json.RawMessage(`{"type":"object","title":"t"}`)
		change(&in)
		return apply(m, in)
	}
	first, err := send(func(*Accept) {})
	require.NoError(t, err)
	again, err := send(func(in *Accept) {
		in.Mode, in.Trace, in.Header = stretto.Queue, "another", protocol.Header{"token": []byte("fresh")}
		in.Output = json.RawMessage(`{"title": "t", "type": "object"}`)
	})
	require.NoError(t, err)
	assert.Equal(t, first, again)

	others := map[string]func(*Accept){
		"text":   func(in *Accept) { in.Parts[0].Text = "hullo" },
		"agent":  func(in *Accept) { in.Agent = "b" },
		"mode":   func(in *Accept) { in.Mode = stretto.Interrupt },
		"task":   func(in *Accept) { in.Task = "t1" },
		"output": func(in *Accept) { in.Output = nil },
		"media": func(in *Accept) {
			in.Parts = append(in.Parts, stretto.Part{Type: stretto.PartMedia, MediaType: "image/png", Data: []byte{1}})
		},
	}
	for name, change := range others {
		_, err := send(change)
		assert.ErrorIs(t, err, stretto.ErrConflict, name)
	}

	m.set(Key{Kind: KindReceipt, Conv: first.Key, Name: "m"}, first.TurnRef) // as the first release wrote it
	again, err = send(others["text"])
	require.NoError(t, err)
	assert.Equal(t, first.TurnRef, again.TurnRef)
}

func TestAnAgentsOwnMessageLimitHoldsAboveAndBelowTheDeployments(t *testing.T) {
	sized := func(n int) stretto.Limits { return stretto.Limits{MaxMessageBytes: n}.Or(stretto.DefaultLimits()) }
	catalog := NewCatalog([]stretto.Agent{{Name: "low", Limits: sized(10)}, {Name: "high", Limits: sized(30)}, {Name: "old", Limits: sized(1)}}, sized(20))
	catalog.Agents["old"].MaxMessageBytes = 0
	assert.Equal(t, 30, catalog.LargestMessage())
	for agent, limit := range map[string]int{"": 10, "low": 10, "high": 30, "old": 20} {
		m := newMemory()
		m.set(Key{Kind: KindCatalog, Name: "q"}, catalog)
		fits := saying(strings.Repeat("x", limit))
		fits.Agent = agent
		_, err := apply(m, fits)
		require.NoError(t, err, agent)
		_, err = apply(m, saying(strings.Repeat("x", limit))) // the conversation's agent
		require.NoError(t, err, agent)
		_, err = apply(m, saying(strings.Repeat("x", limit+1)))
		assert.ErrorIs(t, err, stretto.ErrTooLarge, agent)
	}
}
