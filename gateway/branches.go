package gateway

import (
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// importBody takes a transcript as it was read, seq and next included.
type importBody struct {
	Agent    string            `json:"agent"`
	Scope    stretto.Scope     `json:"scope"`
	Title    string            `json:"title"`
	Messages []stretto.Message `json:"messages"`
	Seq      int64             `json:"seq"`
	Next     string            `json:"next"`
}

func (b *importBody) asks() asked { return asked{scope: b.Scope, agent: b.Agent, create: true} }

func (x *exchange) importTranscript() error {
	body := x.body.(*importBody)
	switch {
	case body.Messages == nil:
		return invalid(`bad body: "messages" is missing`)
	case body.Next != "":
		return invalid(`bad body: "next" says that this is only one page of a transcript; join the pages' messages`)
	}
	return x.created(x.agents.Import(x.ctx(), x.id(), client.Import{Agent: x.agent, Scope: x.scope, Title: body.Title, Messages: body.Messages}))
}

func (x *exchange) created(c stretto.Conversation, err error) error {
	if err != nil {
		return err
	}
	return x.write(http.StatusCreated, "application/json", c)
}

type forkBody struct {
	ID   string `json:"id"`
	Turn *int   `json:"turn"`
}

func (x *exchange) fork() error {
	body, turn := x.body.(*forkBody), 0
	if body.Turn != nil {
		if turn = *body.Turn; turn < 1 {
			return invalid(`bad body: "turn" is a number from 1; leave it out for all that have finished`)
		}
	}
	return x.created(x.agents.Fork(x.ctx(), x.id(), body.ID, turn))
}

type rewindBody struct {
	Turn          *int `json:"turn"`
	DiscardWrites bool `json:"discard_writes"`
}

func (x *exchange) rewind() error {
	body := x.body.(*rewindBody)
	if body.Turn == nil || *body.Turn < 0 {
		return invalid(`bad body: "turn" is the last turn to keep, or 0 for none`)
	}
	return x.done(http.StatusNoContent, x.agents.Rewind(x.ctx(), x.id(), client.Rewind{Turn: *body.Turn, DiscardWrites: body.DiscardWrites}))
}

type titleBody struct {
	Title *string `json:"title"`
}

func (x *exchange) setTitle() error {
	title := x.body.(*titleBody).Title
	if title == nil {
		return invalid(`bad body: "title" is missing; an empty one removes it`)
	}
	if err := x.agents.SetTitle(x.ctx(), x.id(), *title); err != nil {
		return err
	}
	return x.conversation()
}
