package workload

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

func TestIdealIsTheLaterOfTheStreamAndTheLastTool(t *testing.T) {
	all, err := Load()
	require.NoError(t, err)
	require.Len(t, all, 16)
	for _, w := range append(all, WarmUp) {
		ideal, written := w.Stream, 0
		for _, c := range w.Calls {
			assert.LessOrEqual(t, written, c.Opens, "%s: blocks do not overlap", w.Name)
			ideal, written = max(ideal, c.Closes+c.Runs), c.Closes
		}
		assert.LessOrEqual(t, written, w.Stream, w.Name)
		assert.Equal(t, ideal, w.Ideal, w.Name)
	}
}

func TestAGaplessWorkloadClosesEachCallAsTheNextOpens(t *testing.T) {
	w := Workload{Stream: 100, Ideal: 120, Calls: []Call{{0, 20, 100}, {50, 70, 10}}}
	assert.Equal(t, Workload{Stream: 100, Ideal: 150, Calls: []Call{{0, 50, 100}, {50, 100, 10}}}, w.Gapless())
	assert.Equal(t, 20, w.Calls[0].Closes)
}

func TestLoadSelectsByNameAndRefusesAnUnknownOne(t *testing.T) {
	some, err := Load("search")
	require.NoError(t, err)
	require.Len(t, some, 1)
	assert.Equal(t, "search", some[0].Name)
	_, err = Load("nothing")
	assert.ErrorContains(t, err, "analytics")
}

func TestScriptAnswersOnlyWhenEveryCallHasItsResult(t *testing.T) {
	play := func(results ...string) (text string, _ error) {
		calls, answers := stretto.Message{Role: stretto.RoleAssistant}, stretto.Message{Role: stretto.RoleTool}
		for i, result := range results {
			id := string(rune('a' + i))
			calls.Parts = append(calls.Parts, stretto.Part{Type: stretto.PartCall, Call: id, Tool: Tool, Arguments: []byte("{}")})
			answers.Parts = append(answers.Parts, stretto.Part{Type: stretto.PartResult, Call: id, Outcome: stretto.OutcomeOK, Text: result})
		}
		prompt := stretto.Message{Role: stretto.RoleUser, Parts: []stretto.Part{{Type: stretto.PartText, Text: WarmUp.Prompt()}}}
		for chunk, err := range st.Model(Script(nil)).Stream(t.Context(), stretto.ModelRequest{Messages: []stretto.Message{prompt, calls, answers}}) {
			if err != nil {
				return "", err
			}
			text += chunk.Part.Text
		}
		return text, nil
	}
	text, err := play(Result, Result, Result)
	require.NoError(t, err)
	assert.Equal(t, Answer, text)
	_, err = play(Result, Result)
	assert.ErrorContains(t, err, "missing or wrong")
	_, err = play(Result, "still running", Result)
	assert.ErrorContains(t, err, "missing or wrong")
}
