package modelstep

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// converse asks the model, first making room in its context if need be, and
// tries plainer requests if it refuses. It returns what ends the step.
func (m *attempt) converse(ctx context.Context) (_ engine.Command[*protocol.StepResult], err error) {
	secrets := m.Keeper.For(m.agent.Name, m.begun.Scope)
	ctx = stretto.WithCaller(secret.With(ctx, secrets), stretto.Caller{
		Conversation: m.in.Conversation, Agent: m.agent.Name, Scope: maps.Clone(m.begun.Scope), Sender: m.begun.Header.Sender(),
	})
	defer func() { err = secrets.Hide(err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, maxStreamTime, &replyError{text: "the reply took over an hour"})
	defer cancel()
	if spent, err := m.checkQuota(ctx, m.begun.Scope); spent != "" || err != nil {
		return engine.StopForQuota{Attempt: m.in, Reason: spent}, err
	}
	step, err := m.step(ctx)
	if err != nil {
		return nil, err
	}
	if step.Memory.Loop = step.Watch(m.begun.Calls); step.Memory.Loop.Stop {
		return engine.StopLoop{Attempt: m.in}, nil
	}
	v := &vendor{attempt: m, ctx: ctx}
	plan := step.Plan()
	req := plan.Request()
	if job := step.DueSummary(plan, req); job != nil {
		step = v.compact(step, job)
		plan = step.Plan()
		req = plan.Request()
	}
	began, err := v.send(plan, req)
	if err != nil && !began {
		err = step.Recover(plan, err, request.Tries{Attempt: m.in.Attempt, Counted: m.agent.Limits.MaxAttempts > 0}, v)
	}
	if err == nil {
		m.judge(&v.end)
		v.end.Mismatch = secrets.Scrub(v.end.Mismatch)
	}
	return v.end, err
}

// step gathers what the request is made of.
func (m *attempt) step(ctx context.Context) (s request.Step, err error) {
	if m.model, err = m.Model(ctx, m.llm); err != nil {
		m.unchosen = true
		return s, err
	}
	m.tools = m.toolbox(ctx, m.agent, m.begun.Tools)
	for _, tool := range m.tools.byName {
		secret.From(ctx).Learn(tool.Secrets...)
	}
	s = request.Step{
		Memory: m.begun.Memory, Conversation: m.in.Conversation, Turn: m.in.Turn, Model: m.model.Name, Instructions: m.agent.Instructions, Tools: m.tools.specs,
		Output: m.output(), Last: m.lastStep(), AgentWindow: m.agent.ContextWindow, Tokens: int(m.begun.Tokens), TokensAt: m.begun.TokensAt,
	}
	if m.agent.InstructionsFor != nil {
		err := m.Guard("InstructionsFor", func() error {
			more, err := m.agent.InstructionsFor(ctx, maps.Clone(m.begun.Scope))
			if more != "" && s.Instructions != "" {
				s.Instructions += "\n\n"
			}
			s.Instructions += more
			return err
		})
		if err != nil {
			m.usersFault = ctx.Err() == nil
			return s, fmt.Errorf("the agent's instructions: %w", err)
		}
	}
	if m.agent.Reflect {
		if s.Notes, err = m.notes(ctx, m.agent, m.begun.Scope); err != nil {
			return s, err
		}
	}
	if m.model.Window != nil {
		if err := m.Guard("the model", func() error { s.ServerWindow = max(m.model.Window(ctx), 0); return nil }); err != nil {
			return s, err
		}
	}
	h, err := m.history(ctx)
	s.Summarised, s.Summary, s.Messages = h.summarised, h.summary, h.messages
	return s, err
}

// usageID names the attempt's next request, so that each counts once.
func (m *attempt) usageID() string {
	m.requests++
	return fmt.Sprintf("%d.%d.%d.%d", m.in.Turn, m.in.Step, m.in.Attempt, m.requests-1)
}

// vendor makes one attempt's requests.
type vendor struct {
	*attempt
	ctx context.Context
	end engine.FinishStep
}

// compact stores a summary. The request may fit without one, so a failure is only logged.
func (v *vendor) compact(step request.Step, job *request.Summary) request.Step {
	summary, err := v.Summarise(job)
	if err == nil {
		err = v.Store.Do(v.ctx, engine.Compact{Attempt: v.in, Messages: job.Summarised, Summary: summary})
	}
	if err != nil {
		v.Warn("Cannot summarise older messages", err, "conversation", v.in.Conversation)
		return step.WithoutSummary()
	}
	return step.WithSummary(job.Summarised, summary)
}

func (v *vendor) Summarise(job *request.Summary) (string, error) {
	return job.Write(func(instructions, prompt string) (string, error) {
		summary, err := v.aside(v.ctx, v.agent, v.llm, v.in.TurnRef, v.usageID(), instructions, prompt)
		return strings.TrimSpace(summary), err
	})
}

func (v *vendor) Send(plan request.Plan) (began bool, err error) {
	plan.Adjusted = text.Clip(secret.From(v.ctx).Scrub(plan.Adjusted), host.MaxErrorText)
	return v.send(plan, plan.Request())
}

func (v *vendor) send(plan request.Plan, req stretto.ModelRequest) (began bool, err error) {
	req.MaxArgumentBytes = v.agent.Limits.MaxArgumentBytes
	s := &reply{attempt: v.attempt}
	v.end, err = s.run(v.ctx, plan, req)
	return s.began(), err
}

func (v *vendor) Probe(req stretto.ModelRequest) error {
	req.MaxArgumentBytes = v.agent.Limits.MaxArgumentBytes
	spent, err := v.request(v.ctx, v.agent, v.llm, v.in.Conversation, req, func(c stretto.Chunk) error {
		if c.Part.Text != "" || c.Part.Type == stretto.PartCall {
			return errEnough
		}
		return nil
	})
	spent.ID = v.usageID()
	if spendErr := v.Store.Do(context.WithoutCancel(v.ctx), engine.Spend{TurnRef: v.in.TurnRef, Spent: spent}); spendErr != nil {
		return spendErr
	}
	return err
}
