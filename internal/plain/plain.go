// Package plain words failures for end users. An error's own text may name a
// host, a key or a query, and is for operators.
package plain

import "github.com/stretto/stretto"

const unavailable = "The model is unavailable at the moment."

var sentences = map[stretto.Code]string{
	stretto.CodeModelUnavailable: unavailable,
	stretto.CodeModelUnreachable: unavailable,
	stretto.CodeModelRejected:    "The model could not take this request.",
	stretto.CodeBadReply:         "The model's reply could not be used.",
	stretto.CodeInstructions:     "The agent could not be set up for this conversation.",
	stretto.CodeUnknownAgent:     "The agent is unavailable at the moment.",
	stretto.CodeInternal:         "Something went wrong on our side.",
	"":                           "Something went wrong.",
}

// Error returns what anyone may be told of a failure. The text of a limit, a
// refusal or a mismatch is about the conversation itself, and is kept.
func Error(code stretto.Code, detail string) string {
	if sentence, hidden := sentences[code]; hidden && detail != "" {
		return sentence
	}
	return detail
}

// Event returns e without what is for operators.
func Event(e stretto.Event) stretto.Event {
	switch e.Error = Error(e.Code, e.Error); e.Type {
	case stretto.EventRequestAdjusted: // it quotes the vendor
		e.Text = "Part of the request was left out, so that the model would take it."
	case stretto.EventTurnFinished: // Temporal's identities name hosts
		e.By, e.Reason = "", ""
	}
	return e
}
