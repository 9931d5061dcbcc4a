package tasktools

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host/hosttest"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
)

// calls returns a message's calls, for a parent that may start "helper".
func calls(t *testing.T, count int) (all []Call) {
	store := hosttest.Store(t)
	h := hosttest.Host(t, store, "w", stretto.Agent{Name: "a", Subagents: []string{"helper"}}, stretto.Agent{Name: "helper", Description: "Helps."})
	at := hosttest.Send(t, store, "c", "go")
	_, err := sqlstore.Apply(t.Context(), store, engine.BeginStep{Attempt: at, Policy: func(string) (engine.Policy, error) {
		return engine.Policy{Agent: "a", Limits: h.Agents[0].Limits}, nil
	}})
	require.NoError(t, err)
	for n := 1; n <= count; n++ {
		seal := engine.Piece{Policy: protocol.Call{N: n}, Parts: []stretto.Part{{Type: stretto.PartCall, Call: protocol.CallID(n)}}}
		require.NoError(t, store.Do(t.Context(), engine.Append{Attempt: at, N: n, Pieces: []engine.Piece{seal}}))
		all = append(all, Call{Host: h, Checked: engine.Checked{CallRef: protocol.CallRef{Ref: at.Ref, Call: n}}, Agent: &h.Agents[0]})
	}
	return all
}

func (c Call) with(arguments string) Call {
	c.View.Arguments = json.RawMessage(arguments)
	return c
}

func TestNoAgentMayHaveAToolOfTheSameName(t *testing.T) {
	for _, tool := range all {
		agent := stretto.Agent{Name: "a", Model: st.Model(nil), Tools: []stretto.Tool{{Name: tool.Name, External: true}}}
		assert.ErrorContains(t, agent.Validate(), "taken by one of Stretto's own tools")
	}
}

func TestABackgroundSubagentIsListedCancelledAndItsReportReservedOnce(t *testing.T) {
	c := calls(t, 3)
	assert.Contains(t, Offered(c[0].Host, c[0].Agent, false, false)[0].Description, "\n- helper: Helps.")
	view, err := Find(RunAgent).Wait(t.Context(), c[0].with(`{"agent":"helper","task":"do it","background":true}`))
	require.NoError(t, err)
	assert.Equal(t, engine.Ready, view.Stage)
	result := func(tool string, c Call) engine.Result {
		r, err := Find(tool).Result(t.Context(), c)
		require.NoError(t, err)
		return r
	}
	assert.JSONEq(t, `{"tasks":[{"task":"t1","state":"accepted","agent":"helper"}]}`, result("list_tasks", c[1]).Text)
	assert.Contains(t, result("cancel_task", c[1].with(`{"task":"t1"}`)).Text, `"state":"cancelled"`)
	assert.Len(t, result("get_task", c[1].with(`{"task":"t1"}`)).Delivers, 1)
	assert.Empty(t, result("get_task", c[2].with(`{"task":"t1"}`)).Delivers)
}

func TestAnAgentReachesOnlyItsOwnSubagentsAndTasks(t *testing.T) {
	c := calls(t, 1)[0]
	_, err := Find(RunAgent).Wait(t.Context(), c.with(`{"agent":"a","task":"x"}`))
	require.ErrorIs(t, err, stretto.ErrInvalid)
	for _, task := range []string{"t1", "t1.t1", "../d/t1"} {
		_, err = Find("get_task").Result(t.Context(), c.with(`{"task":"`+task+`"}`))
		assert.ErrorIs(t, err, stretto.ErrNotFound, task)
	}
}

func TestAResultIsPagedOnWholeCharacters(t *testing.T) {
	c := calls(t, 2)
	_, err := sqlstore.Apply(t.Context(), c[0].Store, engine.FinishCall{CallRef: c[0].CallRef, Result: engine.Result{Result: stretto.Result{Text: "ééééé"}}})
	require.NoError(t, err)
	page, err := Find("read_result").Result(t.Context(), c[1].with(`{"call":"c1","offset":1,"limit":5}`))
	require.NoError(t, err)
	assert.Equal(t, "éé\n\n[Bytes 2 to 6 of 10. For more, call read_result with {\"call\":\"c1\",\"offset\":6}.]", page.Text)
	_, err = Find("read_result").Result(t.Context(), c[1].with(`{"call":"c1","offset":11}`))
	assert.ErrorIs(t, err, stretto.ErrInvalid)
}
