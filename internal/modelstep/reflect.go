package modelstep

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxNoteBytes = 500
	// A reflection reads at most this much of what is new, the latest part.
	maxReflectionInput = 96 << 10
)

// Reflect distils what is new in a settled conversation into notes. The id names its request's usage.
func (s *Stepper) Reflect(ctx context.Context, in protocol.Reflection, id string) error {
	c, err := s.Store.Record(ctx, in.Ref)
	if err != nil || c.Reflected >= in.Messages || c.Messages < in.Messages {
		return err
	}
	agent, err := s.Agent(c.Agent)
	if err != nil {
		return err
	}
	notes, err := s.notes(ctx, agent, c.Scope)
	if err != nil {
		return err
	}
	var transcript strings.Builder
	if err := s.eachMessage(ctx, c.Key, c.Reflected, in.Messages, func(m stretto.Message) { prompts.Render(&transcript, m) }); err != nil {
		return err
	}
	latest := strings.ToValidUTF8(transcript.String()[max(0, transcript.Len()-maxReflectionInput):], "")

	sender, err := sqlstore.Read(ctx, s.Store, engine.GetSender{Ref: in.Ref})
	if err != nil {
		return err
	}
	ctx = stretto.WithCaller(ctx, stretto.Caller{Conversation: c.ID, Agent: agent.Name, Scope: maps.Clone(c.Scope), Sender: sender})
	secrets := s.Keeper.For(agent.Name, c.Scope)
	if may, err := s.mayReflect(secret.With(ctx, secrets), in.Ref, c.Scope); !may { // a later reflection reads these messages too
		return secrets.Hide(err)
	}
	reply, err := s.aside(secret.With(ctx, secrets), agent, agent.Model, protocol.TurnRef{Ref: in.Ref}, id, prompts.ReflectionInstructions, prompts.ReflectionPrompt(notes, latest))
	if err != nil {
		return secrets.Hide(err)
	}
	var change struct{ Add, Remove []string }
	if err := json.Unmarshal([]byte(schema.Unfence(reply)), &change); err != nil {
		return fmt.Errorf("the model's notes are not the JSON that was asked for: %w", err)
	}
	var add []string
	for _, note := range change.Add[:min(len(change.Add), agent.Limits.MaxNotes)] {
		if note = strings.Join(strings.Fields(secrets.Scrub(note)), " "); note != "" {
			add = append(add, text.Clip(note, maxNoteBytes))
		}
	}
	return s.Store.Do(ctx, engine.Reflect{
		Reflection: in, After: c.Reflected, Rewinds: c.Rewinds,
		Agent: agent.Name, Aliases: agent.Aliases, Add: add, Remove: change.Remove, Limit: agent.Limits.MaxNotes,
	})
}

// notes are the agent's for a scope, those from under its former names first.
func (s *Stepper) notes(ctx context.Context, agent *stretto.Agent, scope stretto.Scope) (all []stretto.Note, _ error) {
	for _, name := range append(slices.Clone(agent.Aliases), agent.Name) {
		notes, err := s.Store.NotesFor(ctx, name, scope)
		if err != nil {
			return nil, err
		}
		all = append(all, notes...)
	}
	return all, nil
}
