package main

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

// Scripts tell turns apart by their prompts.
const (
	openPrompt   = "Hello."
	workPrompt   = "Look things up."
	streamPrompt = "Write."
	holdPrompt   = "Hold."
)

var readOnly = stretto.ToolOptions{Effect: stretto.Read}

type key struct {
	Key int `json:"key"`
}

// lookup is an instant read with a small result.
var lookup = stretto.NewTool("lookup", "Looks up a key.", func(context.Context, key) (string, error) {
	return strings.Repeat("value ", 32), nil
}, readOnly)

// lookups replies at once: so many steps of so many calls each, then the answer.
func lookups(r st.Request, steps, calls int) (reply st.Reply) {
	if failure := checkResults(r, calls); failure != nil {
		return failure
	}
	if r.Step() == steps {
		return st.Reply{st.Text(answer)}
	}
	for i := range calls {
		reply = append(reply, st.Call(lookup.Name, key{r.Step()*calls + i}))
	}
	return reply
}

// checkResults returns a reply that fails the turn, unless all the last step's calls succeeded.
func checkResults(r st.Request, calls int) st.Reply {
	if r.Step() == 0 {
		return nil
	}
	for _, p := range r.Results() {
		if p.Outcome == stretto.OutcomeOK {
			calls--
		}
	}
	if calls != 0 {
		return st.Reply{st.Fail(http.StatusBadRequest, "a call's result is missing or is an error")}
	}
	return nil
}

const token = "word "

// tokens streams n tokens at a rate per second.
func tokens(n, rate int) (reply st.Reply) {
	for i := range n {
		reply = append(reply, st.At(time.Duration(i+1)*time.Second/time.Duration(rate)), st.Text(token))
	}
	return reply
}

func prompt(text string) []stretto.Message {
	return []stretto.Message{{Role: stretto.RoleUser, Parts: []stretto.Part{{Type: stretto.PartText, Text: text}}}}
}
