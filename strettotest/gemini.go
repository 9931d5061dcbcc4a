package strettotest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/tidwall/gjson"
)

var geminiNamePattern = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.:-]*$`)

type geminiContent struct {
	Role  string
	Parts []geminiPart
}

type geminiPart struct {
	Text             *string
	Thought          bool
	ThoughtSignature string
	InlineData       *struct {
		MimeType string
		Data     []byte
	}
	FunctionCall *struct {
		ID, Name string
		Args     json.RawMessage
	}
	FunctionResponse *struct {
		ID, Name string
		Response json.RawMessage
		Parts    []geminiPart
	}
}

// geminiTarget reads a path that ends in models/MODEL:METHOD.
func geminiTarget(path string) (model string, stream bool) {
	i := strings.LastIndexByte(path, ':')
	_, model, _ = strings.Cut(path[:i], "/models/")
	return model, path[i:] == ":streamGenerateContent"
}

func decodeGemini(body []byte) (*wireRequest, error) {
	var in struct {
		Contents          []geminiContent
		SystemInstruction geminiContent
		Tools             []struct{ FunctionDeclarations []struct{ Name string } }
		ToolConfig        struct{ FunctionCallingConfig struct{ Mode string } }
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	if len(in.Contents) == 0 {
		return nil, errors.New("contents must not be empty")
	}
	req := &wireRequest{Request: Request{NoCalls: in.ToolConfig.FunctionCallingConfig.Mode == "NONE"}}
	for _, p := range in.SystemInstruction.Parts {
		req.instruct(p.plain().Text)
	}
	for _, tool := range in.Tools {
		for _, function := range tool.FunctionDeclarations {
			if err := req.addTool(function.Name, geminiNamePattern, 128); err != nil {
				return nil, err
			}
		}
	}
	for i, c := range in.Contents {
		if err := c.addTo(req); err != nil {
			return nil, fmt.Errorf("contents.%d: %w", i, err)
		}
	}
	return req, pairResults(req.Messages)
}

func (c geminiContent) addTo(req *wireRequest) error {
	role, ok := map[string]stretto.Role{"": stretto.RoleUser, "user": stretto.RoleUser, "model": stretto.RoleAssistant}[c.Role]
	if !ok {
		return fmt.Errorf("unexpected role %q", c.Role)
	}
	if len(c.Parts) == 0 {
		return errors.New("parts must not be empty")
	}
	var results, others []stretto.Part
	for i, p := range c.Parts {
		signed := ""
		switch call, result := p.FunctionCall, p.FunctionResponse; {
		case call != nil:
			args := cmp.Or(string(call.Args), "{}")
			if role != stretto.RoleAssistant || call.Name == "" || !isObject([]byte(args)) {
				return fmt.Errorf("parts.%d: a functionCall is the model's, with a name and an object as its args", i)
			}
			signed = call.Name
			others = append(others, callPart(call.ID, call.Name, args))
		case result != nil:
			if role != stretto.RoleUser || result.Name == "" || !isObject(result.Response) {
				return fmt.Errorf("parts.%d: a functionResponse is the user's, with a name and an object as its response", i)
			}
			inner := []stretto.Part{{Type: stretto.PartText, Text: geminiResultText(result.Response)}}
			for _, media := range result.Parts {
				inner = append(inner, media.plain())
			}
			parts := resultParts(result.ID, inner)
			parts[0].Tool = result.Name
			results = append(results, parts...)
		default:
			others = append(others, p.plain())
		}
		if altered(p.ThoughtSignature, signed) {
			return fmt.Errorf("parts.%d: a thoughtSignature must come back on the part that carried it", i)
		}
	}
	if len(results) > 0 {
		req.add(stretto.RoleTool, results...)
	}
	if len(others) > 0 {
		req.add(role, others...)
	}
	return nil
}

// plain decodes a part that is neither a call nor a result.
func (p geminiPart) plain() stretto.Part {
	switch {
	case p.InlineData != nil:
		return stretto.Media(p.InlineData.MimeType, p.InlineData.Data)
	case p.Text == nil:
		return stretto.Part{Type: stretto.PartOpaque}
	case p.Thought:
		return stretto.Part{Type: stretto.PartReasoning, Text: *p.Text}
	}
	return stretto.Part{Type: stretto.PartText, Text: *p.Text}
}

// geminiResultText unwraps a response such as {"output": "sunny"}, so that a
// script sees the same text as in the other formats.
func geminiResultText(response json.RawMessage) string {
	fields := gjson.ParseBytes(response).Map()
	switch value := cmp.Or(fields["output"].Raw, fields["error"].Raw, fields["result"].Raw); {
	case len(fields) != 1 || value == "":
		return string(response)
	case value[0] == '"' || value == "null":
		return gjson.Parse(value).Str
	default:
		return value
	}
}

type geminiEncoder struct {
	out    *response
	tail   string // the fields that every chunk repeats
	input  stretto.Usage
	signed *block // only a reply's first call carries a signature
}

func newGeminiEncoder(out *response, req *wireRequest) encoder {
	return &geminiEncoder{out: out, tail: fmt.Sprintf(`"modelVersion":%s,"responseId":"%s"`, quote(req.Model), rand.Text())}
}

func (e *geminiEncoder) begin(u stretto.Usage) { e.input = u }

func (e *geminiEncoder) open(*block) {}

func (e *geminiEncoder) delta(b *block, s string) {
	if b.kind != stretto.PartCall {
		e.out.data("%s", e.chunk(geminiText(b, s), "", e.input))
	}
}

func (e *geminiEncoder) close(b *block) {
	if b.kind == stretto.PartCall && !malformed(b) {
		e.out.data("%s", e.chunk(e.call(b), "", e.input))
	}
}

func (e *geminiEncoder) end(a answer) {
	e.out.data("%s", e.chunk(`{"text":""}`, geminiFinish(a), a.usage))
}

// fail writes the error as the vendor does: bare, outside any event.
func (e *geminiEncoder) fail(f *failure) { e.out.buf.WriteString(geminiError(f) + "\n") }

func (e *geminiEncoder) whole(a answer) string {
	var parts []string
	for _, b := range a.blocks {
		if b.kind != stretto.PartCall {
			parts = append(parts, geminiText(b, b.content.String()))
		} else if !malformed(b) {
			parts = append(parts, e.call(b))
		}
	}
	return e.chunk(strings.Join(parts, ","), geminiFinish(a), a.usage)
}

func (e *geminiEncoder) call(b *block) string {
	signature := ""
	if e.signed == nil || e.signed == b {
		e.signed, signature = b, `,"thoughtSignature":"`+sign(b.tool)+`"`
	}
	return fmt.Sprintf(`{"functionCall":{"name":%s,"args":%s}%s}`, quote(b.tool), compactObject(b.content.String()), signature)
}

func (e *geminiEncoder) chunk(parts, finish string, u stretto.Usage) string {
	if finish != "" {
		finish = `,"finishReason":"` + finish + `"`
	}
	return fmt.Sprintf(`{"candidates":[{"content":{"parts":[%s],"role":"model"}%s,"index":0}],`+
		`"usageMetadata":{"promptTokenCount":%d,"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d,"totalTokenCount":%d},%s}`,
		parts, finish, u.Total()-u.Output, u.CacheRead, u.Output-u.Reasoning, u.Reasoning, u.Total(), e.tail)
}

func geminiText(b *block, s string) string {
	if b.kind == stretto.PartReasoning {
		return fmt.Sprintf(`{"text":%s,"thought":true}`, quote(s))
	}
	return fmt.Sprintf(`{"text":%s}`, quote(s))
}

var geminiStops = map[stretto.StopReason]string{stretto.StopLength: "MAX_TOKENS", stretto.StopRefusal: "SAFETY"}

func geminiFinish(a answer) string {
	if slices.ContainsFunc(a.blocks, malformed) {
		return cmp.Or(geminiStops[a.stop], "MALFORMED_FUNCTION_CALL")
	}
	return cmp.Or(geminiStops[a.stop], "STOP")
}

// malformed finds a call that this format cannot carry.
func malformed(b *block) bool {
	return b.kind == stretto.PartCall && (b.partial || !isObject([]byte(cmp.Or(b.content.String(), "{}"))))
}

var geminiStatuses = map[int]string{
	http.StatusBadRequest:         "INVALID_ARGUMENT",
	http.StatusUnauthorized:       "UNAUTHENTICATED",
	http.StatusForbidden:          "PERMISSION_DENIED",
	http.StatusNotFound:           "NOT_FOUND",
	http.StatusTooManyRequests:    "RESOURCE_EXHAUSTED",
	http.StatusServiceUnavailable: "UNAVAILABLE",
	http.StatusGatewayTimeout:     "DEADLINE_EXCEEDED",
}

func geminiError(f *failure) string {
	details := ""
	if f.retryAfter > 0 {
		details = fmt.Sprintf(`,"details":[{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%.3fs"}]`, f.retryAfter.Seconds())
	}
	return fmt.Sprintf(`{"error":{"code":%d,"message":%s,"status":"%s"%s}}`, f.status, quote(f.message), cmp.Or(geminiStatuses[f.status], "INTERNAL"), details)
}
