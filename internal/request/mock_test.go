package request_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/request/picky"
)

// talk is a conversation that takes its steps as the model activity does, with no store.
type talk struct {
	step     request.Step
	answer   func(stretto.ModelRequest) error
	requests int
	sent     stretto.ModelRequest // the last to be accepted
	adjusted []string
}

func newTalk(answer func(stretto.ModelRequest) error, tools ...stretto.ToolSpec) *talk {
	return &talk{answer: answer, step: request.Step{Model: "m", Instructions: "Help.", Tools: tools}}
}

func (c *talk) Probe(req stretto.ModelRequest) error {
	c.requests++
	return c.answer(req)
}

func (c *talk) Send(p request.Plan) (bool, error) {
	req := p.Request()
	if err := c.Probe(req); err != nil {
		return false, err
	}
	if p.Frame.Summarised > c.step.Summarised {
		c.step = c.step.WithSummary(p.Frame.Summarised, p.Frame.Summary)
	}
	stored, err := json.Marshal(p.Memory)
	if c.sent, c.step.Memory = req, (request.Memory{}); err == nil {
		err = json.Unmarshal(stored, &c.step.Memory)
	}
	if p.Adjusted != "" {
		c.adjusted = append(c.adjusted, p.Adjusted)
	}
	return true, err
}

func (c *talk) Summarise(job *request.Summary) (string, error) {
	return job.Write(func(instructions, prompt string) (string, error) {
		return "SUMMARY", c.Probe(stretto.ModelRequest{Instructions: instructions, Messages: []stretto.Message{request.UserText(prompt)}, Plain: true})
	})
}

func (c *talk) add(role stretto.Role, parts ...stretto.Part) {
	c.step.Messages = append(c.step.Messages, stretto.Message{Role: role, Parts: parts, Turn: c.step.Turn})
}

// take makes up to ten attempts at a step, and adds the reply.
func (c *talk) take(reply ...stretto.Part) (err error) {
	for attempt := 1; attempt <= 10; attempt++ {
		plan := c.step.Plan()
		if job := c.step.DueSummary(plan, plan.Request()); job != nil {
			if summary, err := c.Summarise(job); err == nil {
				c.step = c.step.WithSummary(job.Summarised, summary)
				plan = c.step.Plan()
			}
		}
		if _, err = c.Send(plan); err != nil {
			err = c.step.Recover(plan, err, request.Tries{Attempt: attempt}, c)
		}
		if err == nil {
			c.add(stretto.RoleAssistant, append([]stretto.Part{picky.Sign(c.sent)}, reply...)...)
		}
		if e, ok := err.(*stretto.ModelError); !ok || !e.Retryable { //nolint:errorlint // nothing here wraps
			break
		}
	}
	return err
}

func (c *talk) say(parts ...stretto.Part) error {
	c.step.Turn++
	c.add(stretto.RoleUser, parts...)
	return c.take(words("ok"))
}

// call takes a step that calls a tool, and adds its result.
func (c *talk) call(arguments, result string) error {
	id := fmt.Sprint("c", c.step.Summarised+len(c.step.Messages))
	err := c.take(stretto.Part{Type: stretto.PartCall, Call: id, Tool: "look", Arguments: json.RawMessage(arguments)})
	if err == nil {
		c.add(stretto.RoleTool, stretto.Part{Type: stretto.PartResult, Call: id, Tool: "look", Outcome: stretto.OutcomeOK, Text: result})
	}
	return err
}

func (c *talk) text() string {
	var b strings.Builder
	for _, m := range c.sent.Messages {
		prompts.Render(&b, m)
	}
	return b.String()
}

func words(s string) stretto.Part { return stretto.Part{Type: stretto.PartText, Text: s} }
func image(s string) stretto.Part { return stretto.Media("image/png", []byte(s)) }

func spec(name, schema string) stretto.ToolSpec {
	return stretto.ToolSpec{Name: name, Schema: json.RawMessage(schema)}
}
