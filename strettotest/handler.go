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
	"regexp"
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
	for _, p := range partsOf(req.Messages) {
		err = cmp.Or(err, checkText(p.Arguments)) // OpenAI's formats have them in a string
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

// The end of a path names its API.
var (
	endpoint = regexp.MustCompile(`(/chat/completions|[/:]\w+)$`)
	apis     = map[string]string{
		"/messages": Anthropic, "/chat/completions": OpenAIChat, "/responses": OpenAIResponses,
		":streamGenerateContent": Gemini, ":generateContent": Gemini,
	}
)

// Handler plays a script in the format that the end of the request's path
// names. It streams unless the request asks for the answer whole.
func Handler(script Script) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { script.serve(w, r, func(Request, error) {}) })
}

func (s Script) serve(w http.ResponseWriter, r *http.Request, record func(r Request, refusal error)) {
	arrived := time.Now()
	api := apis[endpoint.FindString(r.URL.Path)]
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
		record(Request{}, fmt.Errorf("%s: %w", api, err))
		writeFailure(w, format, &failure{status: http.StatusBadRequest, message: err.Error()})
		return
	}
	req.API, req.Header, req.Body = api, r.Header, body
	if api == Gemini {
		req.Model, req.stream = geminiTarget(r.URL.Path)
	}
	record(req.Request, nil)

	out := &response{w: w}
	enc := format.encoder(out, req)
	p := player{ctx: r.Context(), arrived: arrived, size: req.size(), events: enc, send: out.flush, held: !req.stream}
	err = p.play(s(req.Request))
	f, failed := errors.AsType[*failure](err)
	switch {
	case failed && req.stream && (p.begun || f.inStream):
		p.begin()
		enc.fail(f)
		out.release()
	case failed:
		writeFailure(w, format, f)
	case err != nil:
		p.flush()
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	case req.stream:
		out.release()
	default:
		writeJSON(w, http.StatusOK, enc.whole(p.answer))
	}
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
	w   http.ResponseWriter
	buf bytes.Buffer
}

// data writes an event that has no name.
func (r *response) data(format string, args ...any) {
	fmt.Fprintf(&r.buf, "data: "+format+"\n\n", args...)
}

// event writes a named event: an object with that type and the given fields.
func (r *response) event(name, fields string, args ...any) {
	r.buf.WriteString("event: " + name + "\n")
	r.data(strings.TrimSuffix(`{"type":"`+name+`",`+fields, ",")+"}", args...)
}

func (r *response) flush() {
	if r.buf.Len() > 0 {
		r.release()
		_ = http.NewResponseController(r.w).Flush()
	}
}

func (r *response) release() {
	r.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	r.w.Header().Set("Cache-Control", "no-cache")
	_, _ = r.buf.WriteTo(r.w)
}

// quote returns s as a JSON string.
func quote(s string) string {
	data, _ := json.Marshal(s) // a string always marshals
	return string(data)
}

// compactObject returns a call's arguments on one line, or {} if they are no object.
func compactObject(args string) string {
	var out bytes.Buffer
	if json.Compact(&out, []byte(args)) != nil || out.Bytes()[0] != '{' {
		return "{}"
	}
	return out.String()
}
