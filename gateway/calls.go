package gateway

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

type decisionBody struct {
	Approve *bool  `json:"approve"`
	Reason  string `json:"reason"`
	By      string `json:"by"`
}

func (x *exchange) decide() error {
	body := x.body.(*decisionBody)
	if body.Approve == nil {
		return invalid(`bad body: "approve" is missing; it is true or false`)
	}
	d := client.Decision{Approve: *body.Approve, Reason: body.Reason, By: body.By}
	if x.opts.Authorize != nil {
		d.By = x.who.Name
	}
	return x.done(http.StatusNoContent, x.agents.Decide(x.ctx(), x.id(), x.path["call"], d))
}

type resultBody struct {
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error"`
}

func (b resultBody) result() (r stretto.Result, err error) {
	switch {
	case b.Error != "" && (b.Result == nil || string(b.Result) == "null"):
		r.Text, r.Outcome = b.Error, stretto.OutcomeError
	case b.Error != "" || b.Result == nil:
		err = invalid(`bad body: give exactly one of "result" and "error"`)
	case b.Result[0] == '"':
		err = json.Unmarshal(b.Result, &r.Text)
	default:
		var compact bytes.Buffer
		err = json.Compact(&compact, b.Result)
		r.Text = compact.String()
	}
	return r, err
}

func (x *exchange) postResult() error {
	result, err := x.body.(*resultBody).result()
	if err != nil {
		return err
	}
	return x.done(http.StatusNoContent, x.agents.PostResult(x.ctx(), x.id(), x.path["call"], result))
}
