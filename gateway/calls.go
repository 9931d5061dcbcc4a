package gateway

import (
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// remark is short text in a body that has room for much more.
type remark string

type decisionBody struct {
	Approve   *bool    `json:"approve"`
	Reason    remark   `json:"reason"`
	By        remark   `json:"by"`
	Arguments anyValue `json:"arguments"`
	Remember  *bool    `json:"remember"`
}

func (x *exchange) approvals() error {
	page, err := x.page()
	if err != nil {
		return err
	}
	return x.reply(x.agents.Approvals(x.ctx(), client.ApprovalFilter{Scope: x.scope}, page))
}

func (x *exchange) decide() error {
	body := x.body.(*decisionBody)
	if body.Approve == nil {
		return invalid(`bad body: "approve" is missing; it is true or false`)
	}
	d := client.Decision{Approve: *body.Approve, Reason: string(body.Reason), By: string(body.By), Remember: body.Remember != nil && *body.Remember}
	if edit := body.Arguments; edit.given && !edit.null {
		if d.Arguments = edit.text; edit.text == "" {
			return invalid(`bad body: "arguments" is a JSON object`)
		}
	}
	if x.opts.Authorize != nil {
		d.By = x.who.Name
	}
	return x.done(http.StatusNoContent, x.agents.Decide(x.ctx(), x.id(), x.path["call"], d))
}

// anyValue is a string's text, or any other value as compact JSON.
type anyValue struct {
	text        string
	given, null bool
}

type resultBody struct {
	Result anyValue `json:"result"`
	Error  string   `json:"error"`
}

func (b resultBody) result() (stretto.Result, error) {
	switch {
	case b.Error != "" && (!b.Result.given || b.Result.null):
		return stretto.Result{Text: b.Error, Outcome: stretto.OutcomeError}, nil
	case b.Error != "" || !b.Result.given:
		return stretto.Result{}, invalid(`bad body: give exactly one of "result" and "error"`)
	}
	return stretto.Result{Text: b.Result.text}, nil
}

func (x *exchange) postResult() error {
	result, err := x.body.(*resultBody).result()
	if err != nil {
		return err
	}
	return x.done(http.StatusNoContent, x.agents.PostResult(x.ctx(), x.id(), x.path["call"], result))
}
