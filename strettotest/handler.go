package strettotest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const maxRequestBytes = 256 << 20

// format is one vendor's wire format.
type format struct {
	decode    func(body []byte) (*wireRequest, error)
	encoder   func(out *response, req *wireRequest) encoder
	errorBody func(f *failure) string
	schemas   schemaRules
}

// read decodes a request, or gives the reason for which the vendor would refuse it.
func (f format) read(body []byte) (*wireRequest, error) {
	req, err := f.decode(body)
	if err != nil {
		return nil, err
	}
	err = cmp.Or(checkText(body), f.schemas.check(body))
	for _, m := range req.Messages {
		for _, p := range m.Parts {
			err = cmp.Or(err, checkText(p.Arguments)) // OpenAI's formats have them in a string
		}
	}
	return req, err
}

// encoder writes one reply, as a stream of events or whole.
type encoder interface {
	events
	fail(f *failure)
	whole(a answer) string
}

var formats = map[string]format{
	Anthropic:       {decodeAnthropic, newAnthropicEncoder, anthropicError, anthropicSchemas},
	OpenAIChat:      {decodeChat, newChatEncoder, openAIError, chatSchemas},
	OpenAIResponses: {decodeResponses, newResponsesEncoder, openAIError, responsesSchemas},
	Gemini:          {decodeGemini, newGeminiEncoder, geminiError, geminiSchemas},
}

// Handler plays a script in the format that the end of the request's path
// names. It streams unless the request asks for the answer whole.
func Handler(script Script) http.Handler {
	return &handler{script: script, record: func(Request, error) {}}
}

type handler struct {
	script Script
	record func(r Request, refusal error)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	api := apiOf(r.URL.Path)
	if api == "" || r.Method != http.MethodPost {
		writeFailure(w, formats[OpenAIChat], &failure{status: http.StatusNotFound, message: "no model API at " + r.Method + " " + r.URL.Path})
		return
	}
	format := formats[api]
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		panic(http.ErrAbortHandler) // the client died mid-request, which is no refusal
	}
	var req *wireRequest
	if err == nil {
		req, err = format.read(body)
	}
	if err != nil {
		h.record(Request{}, fmt.Errorf("%s: %w", api, err))
		writeFailure(w, format, &failure{status: http.StatusBadRequest, message: err.Error()})
		return
	}
	req.API, req.Header, req.Body = api, r.Header, body
	if api == Gemini {
		req.Model, req.stream = geminiTarget(r.URL.Path)
	}
	h.record(req.Request, nil)

	out := &response{w: w, held: !req.stream}
	enc := format.encoder(out, req)
	p := player{ctx: r.Context(), arrived: arrived, size: req.size(), events: enc, out: out}
	err = p.play(h.script(req.Request))
	f, failed := errors.AsType[*failure](err)
	switch {
	case failed && req.stream && (p.begun || f.inStream):
		p.begin()
		enc.fail(f)
		out.release()
	case failed:
		writeFailure(w, format, f)
	case err != nil:
		out.flush()
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	case req.stream:
		out.release()
	default:
		writeJSON(w, http.StatusOK, enc.whole(answer{blocks: p.blocks, stop: p.stop, usage: p.usage()}))
	}
}

func apiOf(path string) string {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return Anthropic
	case strings.HasSuffix(path, "/chat/completions"):
		return OpenAIChat
	case strings.HasSuffix(path, "/responses"):
		return OpenAIResponses
	case strings.HasSuffix(path, ":streamGenerateContent"), strings.HasSuffix(path, ":generateContent"):
		return Gemini
	}
	return ""
}

func writeFailure(w http.ResponseWriter, format format, f *failure) {
	if f.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(f.retryAfter.Seconds()))))
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(f.retryAfter.Milliseconds(), 10))
	}
	writeJSON(w, f.status, format.errorBody(f))
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// response is a stream of server-sent events. It ignores write errors: the
// request's context tells when the client has gone.
type response struct {
	w       http.ResponseWriter
	buf     bytes.Buffer
	held    bool
	started bool
}

// data writes an event that has no name.
func (r *response) data(format string, args ...any) {
	r.buf.WriteString("data: ")
	fmt.Fprintf(&r.buf, format, args...)
	r.buf.WriteString("\n\n")
}

// event writes a named event: an object with that type and the given fields.
func (r *response) event(name, fields string, args ...any) {
	r.buf.WriteString("event: " + name + "\ndata: {\"type\":\"" + name + `"`)
	if fields != "" {
		r.buf.WriteByte(',')
		fmt.Fprintf(&r.buf, fields, args...)
	}
	r.buf.WriteString("}\n\n")
}

func (r *response) hold() { r.held = true }

func (r *response) flush() {
	if !r.held && r.buf.Len() > 0 {
		r.release()
		_ = http.NewResponseController(r.w).Flush()
	}
}

func (r *response) release() {
	if !r.started {
		r.started = true
		r.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		r.w.Header().Set("Cache-Control", "no-cache")
	}
	_, _ = r.buf.WriteTo(r.w)
}

// quote returns s as a JSON string.
func quote(s string) []byte {
	data, _ := json.Marshal(s) // a string always marshals
	return data
}

// compactObject returns a call's arguments on one line, if they are an object.
func compactObject(args string) (string, bool) {
	if args == "" {
		return "{}", true
	}
	var out bytes.Buffer
	if json.Compact(&out, []byte(args)) != nil || out.Bytes()[0] != '{' {
		return "{}", false
	}
	return out.String(), true
}
