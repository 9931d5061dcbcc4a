package gateway

import "net/http"

func (x *exchange) tasks() error {
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.Tasks(x.ctx(), x.id(), page))
}

func (x *exchange) task() error { return x.reply(x.agents.Task(x.ctx(), x.id(), x.path["task"])) }

func (x *exchange) taskTranscript() error {
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.TaskTranscript(x.ctx(), x.id(), x.path["task"], page))
}

func (x *exchange) sendToTask() error {
	m := x.body.(*taskMessageBody).message()
	m.Scope, m.Sender = x.scope, x.sender(m.Sender)
	return x.accepted(x.agents.SendToTask(x.ctx(), x.id(), x.path["task"], m))
}

func (x *exchange) cancelTask() error {
	return x.done(http.StatusAccepted, x.agents.CancelTask(x.ctx(), x.id(), x.path["task"]))
}

type focusBody struct {
	Task string `json:"task"`
}

func (x *exchange) focus() error {
	task := x.body.(*focusBody).Task
	if task == "" {
		return invalid(`bad body: "task" is missing; to lift the focus, use DELETE`)
	}
	return x.done(http.StatusNoContent, x.agents.Focus(x.ctx(), x.id(), task))
}

func (x *exchange) liftFocus() error {
	return x.done(http.StatusNoContent, x.agents.Focus(x.ctx(), x.id(), ""))
}
