package e2e

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

func TestAModelThatPassesALimitAfterItsCallsHaveStartedIsTold(t *testing.T) {
	var many st.Reply
	for range 1099 {
		many = append(many, st.Call("look", args{}))
	}
	for limit, rest := range map[string]st.Reply{
		"more than 1000 calls": many,
		"limit of 1000 bytes":  {st.Call("look", args{strings.Repeat("x", 2000)})},
	} {
		t.Run(limit, func(t *testing.T) {
			r, started := newRig(t), make(chan struct{})
			start := sync.OnceFunc(func() { close(started) })
			look := tool("look", read, func(context.Context, args) (string, error) { start(); return "seen", nil })
			agent, server := r.agent(inOrder(append(st.Reply{st.Call("look", args{"first"}), st.Wait(started)}, rest...), say("done")), look)
			r.startLimited(stretto.Limits{MaxArgumentBytes: 1000}, agent)

			assert.Equal(t, "done", r.ask("go"))
			assert.Contains(t, last(server).Text(), limit)
			assert.Contains(t, last(server).Text(), "no call in it ran")
			assert.Contains(t, r.await(stretto.EventTextDiscarded).Error, limit)
		})
	}
}
