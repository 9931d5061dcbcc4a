package gateway

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/stretto/stretto/gateway/internal/chat"
	"github.com/stretto/stretto/internal/text"
)

// A front end posts its whole history each time. It is read a message at a
// time and mostly dropped, so memory is bounded by the largest message.
const (
	maxHistory = 256 << 20
	// maxBeside is the room for all other fields: tools, and whatever state the page keeps.
	maxBeside = 4 << 20
	maxFields = 256
)

// history is the body of a front end's request.
type history interface {
	creator
	// Add takes each of its messages. The other fields are then unmarshalled into it.
	Add(message []byte) error
	Request() (*chat.Request, error)
	keep(*chat.Request)
}

type parsed struct{ request *chat.Request }

func (p *parsed) keep(r *chat.Request) { p.request = r }

func (p *parsed) asks() asked {
	if r := p.request; r.Message != nil {
		return asked{id: r.Conversation, scope: r.Scope, agent: r.Agent, create: true}
	}
	return asked{id: p.request.Conversation, action: Read}
}

func (x *exchange) decodeHistory(body history) error {
	limits, err := x.agents.Limits(x.ctx())
	if err != nil {
		return err
	}
	each := 2*max(limits.MaxMessageBytes, limits.MaxResultBytes) + envelope // for base64 and escapes
	limit := int64(max(maxHistory, each+maxBeside))
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the body is larger than the %d bytes that this route takes; post only the latest messages", limit)
	if x.r.ContentLength > limit {
		return tooLarge
	}
	err = readHistory(http.MaxBytesReader(x.w, x.r.Body, limit), body, each)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("bad body: a JSON %s does not belong at %q", wrong.Value, text.Clip(wrong.Field, 200))
	}
	if err != nil && statusOf(err) == 0 {
		return invalid("the body could not be read: %v", err)
	}
	return err
}

// readHistory ignores the fields that it does not know: pages add their own.
func readHistory(in io.Reader, body history, each int) error {
	d := decoder{reader: reader{in: bufio.NewReader(in)}}
	if d.peek() != '{' {
		d.fail(invalid("the body must be a JSON object"))
	}
	fields, room := map[string]json.RawMessage{}, maxBeside
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "a message is larger than %d bytes; post only the latest messages", each)
	d.each('{', '}', func(n int) {
		switch key := d.key(); {
		case n > maxFields:
			d.fail(invalid("bad body: it has more than %d fields", maxFields))
		case key != "messages":
			fields[key] = json.RawMessage(d.compact(room, refuse(http.StatusRequestEntityTooLarge, "beside its messages, a body holds at most %d bytes", maxBeside)))
			room -= len(fields[key])
		case d.begins(key, "an array"):
			d.each('[', ']', func(n int) {
				if n > chat.MaxList {
					d.fail(refuse(http.StatusRequestEntityTooLarge, "the history has more than %d messages; post only the latest", chat.MaxList))
				}
				if message := d.compact(each, tooLarge); d.err == nil {
					d.fail(body.Add([]byte(message)))
				}
			})
		}
	})
	if d.peek(); d.in.Buffered() > 0 {
		d.fail(invalid("bad body: there is more after the JSON object"))
	}
	if d.err != nil {
		return d.err
	}
	if err := json.Unmarshal(chat.Encode(fields), body); err != nil {
		return err
	}
	request, err := body.Request()
	if err == nil {
		body.keep(request)
	}
	return err
}
