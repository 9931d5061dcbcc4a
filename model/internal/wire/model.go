// Package wire is what the adapters share: sending a request, reading its
// stream within limits, classifying failures and tidying a transcript. It
// imports no vendor's SDK.
package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/wrapped"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/sse"
)

const (
	defaultArgumentBytes = 4 << 20
	defaultStall         = 5 * time.Minute

	minEventBytes  = 24 << 20 // a final event may restate the whole reply
	maxStreamBytes = 256 << 20
	maxEvents      = 1 << 20
	maxIdleLines   = 100_000
)

// Decoder turns one format's events into calls on a [Reply].
type Decoder interface {
	// Event takes one JSON object that is not an error.
	Event(name string, event gjson.Result)
	// End is called at [DONE] (done is true) or at EOF. If it does not stop
	// the reply, the stream was cut short.
	End(done bool)
}

// Model is a [stretto.Model] made of one format's parts.
type Model struct {
	Origin
	Stall   time.Duration
	Body    map[string]any
	Secrets *secret.Set
	// Err, a fault in the configuration, is the answer to every request.
	Err error

	Mender      *mend.Mender
	Enforcement Enforcement
	Server      *Server

	Request func(Request) map[string]any
	// Send returns the response, whatever its status, if there was one.
	Send    func(ctx context.Context, body []byte) (*http.Response, error)
	Decoder func(*Reply, stretto.ModelRequest) Decoder
}

func (m *Model) String() string { return m.Name }

// Stream implements [stretto.Model].
func (m *Model) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		ctx := secret.Use(ctx, m.Secrets)
		wrapped.Announce(ctx, m.Name)
		err := m.stream(ctx, req, yield)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			yield(stretto.Chunk{}, ctx.Err())
		default:
			yield(stretto.Chunk{}, m.explain(err, secret.From(ctx)))
		}
	}
}

func (m *Model) stream(ctx context.Context, req stretto.ModelRequest, yield func(stretto.Chunk, error) bool) error {
	if err := cmp.Or(m.Err, ctx.Err()); err != nil {
		return err
	}
	prepared, names := m.prepare(req)
	body, err := schema.Marshal(merge(m.Request(prepared), m.Body))
	if err != nil {
		return Fatal("cannot encode the request: %v", err)
	}
	conn := newConnection(ctx, cmp.Or(m.Stall, defaultStall))
	defer conn.close()
	if err := conn.open(m, wellFormed(body)); err != nil {
		return err
	}

	reply := &Reply{Origin: m.Origin, names: names, calls: map[[2]string][]sealedCall{}, MaxArgumentBytes: cmp.Or(max(req.MaxArgumentBytes, 0), defaultArgumentBytes)}
	decoder := m.Decoder(reply, req)
	eventBytes := max(minEventBytes, 3*reply.MaxArgumentBytes)
	reader := sse.NewReader(conn, eventBytes)
	for events, idle := 0, 0; !reply.over(); {
		event, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && events == 0 && reader.Junk != "":
			return Transient("the answer is not a model's stream; check the base URL: %s", reader.Junk)
		case errors.Is(err, io.EOF):
			end(decoder, reply, false)
		case errors.Is(err, sse.ErrTooLong):
			return Fatal("an event in the stream is longer than the limit of %d bytes", eventBytes)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errCutShort
		case err != nil:
			return err
		case event.Data != "":
			if events++; events == 1 {
				m.Server.identify(gjson.Get(event.Data, "system_fingerprint").Str)
			}
			dispatch(decoder, reply, event)
		}
		if idle++; reply.progressed {
			idle, conn.waited, reply.progressed = 0, 0, false
		}
		if events > maxEvents || idle > maxIdleLines {
			reply.Fail(errEndless)
		}
		conn.finished = reply.stopped
		for _, chunk := range reply.chunks {
			if !yield(chunk, nil) {
				return nil
			}
		}
		clear(reply.chunks)
		reply.chunks = reply.chunks[:0]
	}
	return reply.err
}

func end(decoder Decoder, reply *Reply, done bool) {
	decoder.End(done)
	reply.Fail(errCutShort) // of no effect on a reply that has stopped
}

func dispatch(decoder Decoder, reply *Reply, event sse.Event) {
	switch data := event.Data; {
	case data == "[DONE]":
		end(decoder, reply, true)
	case event.Name == "error":
		reply.Fail(StreamError(data))
	case data[0] != '{' && data[0] != '[':
		// A gateway's keep-alive.
	case !event.Deep && !json.Valid([]byte(data)):
		// Skipping it could take a piece out of the middle of some arguments.
		reply.Fail(Transient("the stream has an event that is not valid JSON: %s", data))
	default:
		// Without streaming, Gemini sends its events as one array.
		for _, object := range gjson.Parse(data).Array() {
			failure := object.Get("error")
			failed := failure.IsObject() && len(failure.Map()) > 0 || failure.Str != ""
			if !failed && object.Get("type").Str != "error" && object.Get("object").Str != "error" {
				decoder.Event(event.Name, object)
				continue
			}
			if usage := object.Get("usage"); usage.IsObject() {
				decoder.Event("", gjson.Parse(`{"usage":`+usage.Raw+`}`))
			}
			reply.Fail(StreamError(object.Raw))
		}
	}
}

var (
	errCutShort = Transient("the stream ended before the reply did")
	errEndless  = Fatal("the stream does not end: it is past the limit for one reply")
)

// Fatal returns an error that a retry cannot mend.
func Fatal(format string, args ...any) error {
	return &stretto.ModelError{Message: fmt.Sprintf(format, args...)}
}

// Transient returns an error that a retry may mend.
func Transient(format string, args ...any) error {
	return &stretto.ModelError{Message: fmt.Sprintf(format, args...), Retryable: true}
}
