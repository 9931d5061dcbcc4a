package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

func TestTheAgentAnswersFromItsToolBesideTheTeamsWorkflow(t *testing.T) {
	toolFinished := make(chan struct{})
	agent := assistant
	agent.Model = strettotest.Model(func(r strettotest.Request) strettotest.Reply {
		if r.Step() == 0 {
			// The message cannot end until the tool has, so the two must overlap.
			return strettotest.Reply{strettotest.Call("weather", place{City: "Oslo"}), strettotest.Wait(toolFinished)}
		}
		return strettotest.Reply{strettotest.Text("Yes. " + r.Results()[0].Text)}
	})
	env := local.Start(t, local.Options{
		Agents:   []stretto.Agent{agent},
		Register: func(r sdkworker.Registry) { r.RegisterWorkflow(Greet) },
	})

	turn, err := env.Client.Send(t.Context(), "trip-42", client.Message{Text: "Is it raining in Oslo?"})
	require.NoError(t, err)
	for event, err := range turn.Events(t.Context()) {
		require.NoError(t, err)
		if event.Type == stretto.EventToolFinished {
			close(toolFinished)
		}
	}
	answer, err := turn.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "Yes. Oslo: 7 °C, light rain", answer.Text)

	run, err := env.Temporal.ExecuteWorkflow(t.Context(), sdkclient.StartWorkflowOptions{TaskQueue: env.TaskQueue}, Greet, "Oslo")
	require.NoError(t, err)
	var greeting string
	require.NoError(t, run.Get(t.Context(), &greeting))
	assert.Equal(t, "Hello, Oslo", greeting)
}
