package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/activity"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxNoteBytes = 500
	// A reflection reads at most this much of what is new, the latest part.
	maxReflectionInput = 96 << 10
)

func (a *Activities) reflect(ctx context.Context, in protocol.Reflection) error {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	return forTemporal(a.distil(ctx, in))
}

func (a *Activities) distil(ctx context.Context, in protocol.Reflection) error {
	u, err := a.db.Unreflected(ctx, in.Ref)
	if err != nil || u.After >= in.Messages {
		return err
	}
	agent := a.agents[u.Agent]
	if agent == nil {
		return a.lacksAgent(u.Agent)
	}
	var transcript strings.Builder
	if err := a.eachMessage(ctx, in.Ref, u.After, in.Messages, func(m stretto.Message) { request.Render(&transcript, m) }); err != nil {
		return err
	}
	latest := strings.ToValidUTF8(transcript.String()[max(0, transcript.Len()-maxReflectionInput):], "")

	info := activity.GetInfo(ctx)
	id := fmt.Sprintf("reflection.%s.%d", info.WorkflowExecution.RunID, info.Attempt)
	reply, err := a.aside(ctx, agent, agent.Model, protocol.TurnRef{Ref: in.Ref}, id, request.ReflectionInstructions, request.ReflectionPrompt(u.Notes, latest))
	if err != nil {
		return err
	}
	var change struct{ Add, Remove []string }
	if err := json.Unmarshal([]byte(schema.Unfence(reply)), &change); err != nil {
		return fmt.Errorf("the model's notes are not the JSON that was asked for: %w", err)
	}
	var add []string
	for _, s := range change.Add[:min(len(change.Add), agent.Limits.MaxNotes)] {
		if s = strings.Join(strings.Fields(secret.Scrub(s)), " "); s != "" {
			add = append(add, text.Clip(s, maxNoteBytes))
		}
	}
	remove := slices.DeleteFunc(change.Remove, func(id string) bool { // only this scope's
		return !slices.ContainsFunc(u.Notes, func(n stretto.Note) bool { return n.ID == id })
	})
	return a.db.Reflected(ctx, in, u, add, remove, agent.Limits.MaxNotes)
}
