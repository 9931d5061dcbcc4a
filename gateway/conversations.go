package gateway

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

type partBody struct {
	Type      stretto.PartType `json:"type"`
	Text      string           `json:"text"`
	MediaType string           `json:"media_type"`
	Data      []byte           `json:"data"`
	Name      string           `json:"name"`
}

type taskMessageBody struct {
	Text   string          `json:"text"`
	Parts  []partBody      `json:"parts"`
	ID     string          `json:"id"`
	Mode   stretto.Mode    `json:"mode"`
	Output json.RawMessage `json:"output"`
}

type messageBody struct {
	taskMessageBody
	Agent string        `json:"agent"`
	Scope stretto.Scope `json:"scope"`
}

func (b taskMessageBody) message() client.Message {
	m := client.Message{Text: b.Text, ID: b.ID, Mode: b.Mode}
	if string(b.Output) != "null" {
		m.Output = b.Output
	}
	for _, p := range b.Parts {
		m.Parts = append(m.Parts, stretto.Part{Type: p.Type, Text: p.Text, MediaType: p.MediaType, Data: p.Data, Name: p.Name})
	}
	return m
}

type receipt struct {
	Conversation string `json:"conversation"`
	Turn         int    `json:"turn"`
	Task         string `json:"task,omitempty"`
}

func (x *exchange) send() error {
	body := x.body.(*messageBody)
	m := body.message()
	m.Agent, m.Scope = body.Agent, x.scope
	return x.accepted(x.agents.Send(x.ctx(), x.id(), m))
}

func (x *exchange) accepted(turn *client.Turn, err error) error {
	if err != nil {
		return err
	}
	return x.write(http.StatusAccepted, "application/json", receipt{turn.Conversation, turn.Number, turn.Task})
}

func (x *exchange) conversation() error { return x.reply(x.agents.Conversation(x.ctx(), x.id())) }

func (x *exchange) transcript() error {
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.Transcript(x.ctx(), x.id(), page))
}

func ordinal(what, s string) (int, error) {
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil || n < 1 {
		return 0, invalid("bad %s %q: it is a number from 1", what, text.Clip(s, 40))
	}
	return int(n), nil
}

func (x *exchange) stepRequest() (err error) {
	step := client.Step{Task: x.path["task"]}
	if step.Number, err = ordinal("step", x.path["step"]); err == nil && x.query.Has("turn") {
		step.Turn, err = ordinal("turn", x.query.Get("turn"))
	}
	if err != nil {
		return err
	}
	return x.reply(x.agents.Request(x.ctx(), x.id(), step))
}

func (x *exchange) cancel() error {
	return x.done(http.StatusAccepted, x.agents.Cancel(x.ctx(), x.id()))
}

func (x *exchange) cancelTurn() error {
	n, err := ordinal("turn", x.path["turn"])
	if err != nil {
		return err
	}
	turn, err := x.agents.Turn(x.ctx(), x.id(), n)
	if err != nil {
		return err
	}
	return x.done(http.StatusAccepted, turn.Cancel(x.ctx()))
}

func (x *exchange) deleteConversation() error {
	return x.done(http.StatusNoContent, x.agents.Delete(x.ctx(), x.id()))
}

func (x *exchange) filter() (client.Filter, error) {
	idle, err := x.instant("idle_before")
	return client.Filter{Scope: x.scope, State: stretto.ConversationState(x.query.Get("state")), IdleBefore: idle}, err
}

func (x *exchange) conversations() error {
	filter, err := x.filter()
	if err != nil {
		return err
	}
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.Conversations(x.ctx(), filter, page))
}

func (x *exchange) deleteConversations() error {
	// Neither a misspelt filter nor a pinned scope alone may widen a deletion.
	if len(x.query) == 0 {
		return invalid("say which conversations to delete: by scope.NAME, state or idle_before")
	}
	for key := range x.query {
		if key != "scope" && key != "state" && key != "idle_before" && !strings.HasPrefix(key, "scope.") {
			return invalid("unknown filter %q: delete by scope.NAME, state or idle_before", text.Clip(key, 200))
		}
		if key == "state" && x.query.Get(key) == "" {
			return invalid("the state to delete by is empty")
		}
	}
	filter, err := x.filter()
	if err != nil {
		return err
	}
	n, err := x.agents.DeleteAll(x.ctx(), filter)
	return x.reply(map[string]int{"deleted": n}, err)
}
