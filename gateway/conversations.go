package gateway

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/plain"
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
	Sender string          `json:"sender"`
}

type messageBody struct {
	taskMessageBody
	Agent  string        `json:"agent"`
	Scope  stretto.Scope `json:"scope"`
	Create *bool         `json:"create"`
}

func (b *messageBody) asks() asked {
	return asked{scope: b.Scope, agent: b.Agent, create: b.Create == nil || *b.Create}
}

func (b taskMessageBody) message() client.Message {
	m := client.Message{Text: b.Text, ID: b.ID, Mode: b.Mode, Sender: b.Sender}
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
	m.Agent, m.Scope, m.Sender, m.Existing = x.agent, x.scope, x.sender(m.Sender), !body.asks().create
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

func (x *exchange) call() error { return x.reply(x.agents.Call(x.ctx(), x.id(), x.path["call"])) }

func (x *exchange) turn() (*client.Turn, error) {
	n, err := ordinal("turn", x.path["turn"])
	if err != nil {
		return nil, err
	}
	return x.agents.Turn(x.ctx(), x.id(), n)
}

func (x *exchange) turnState() error {
	turn, err := x.turn()
	if err != nil {
		return err
	}
	state, err := turn.State(x.ctx())
	if x.pinned() {
		state.Error = plain.Error(state.Code, state.Error)
	}
	return x.reply(state, err)
}

func (x *exchange) cancelTurn() error {
	turn, err := x.turn()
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
	order := x.query.Get("order")
	if order != "" && order != "created" && order != "updated" {
		return invalid("bad order %q: it is created or updated", text.Clip(order, 40))
	}
	filter.Query, filter.ByUpdate = strings.TrimSpace(x.query.Get("q")), order == "updated"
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
