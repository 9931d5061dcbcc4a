package strettotest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/stretto/stretto"
)

type anthropicBlock struct {
	Type, Text, Thinking, Signature, ID, Name, Title string

	Input     json.RawMessage
	ToolUseID string `json:"tool_use_id"`
	IsError   bool   `json:"is_error"`
	Content   json.RawMessage
	Source    json.RawMessage
}

func decodeAnthropic(body []byte) (*wireRequest, error) {
	var in struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Stream    bool
		System    content[anthropicBlock]
		Messages  []struct {
			Role    stretto.Role
			Content content[anthropicBlock]
		}
		Tools      []struct{ Name string }
		ToolChoice struct{ Type string } `json:"tool_choice"`
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	if in.Model == "" || in.MaxTokens < 1 || len(in.Messages) == 0 {
		return nil, errors.New("model, max_tokens and at least one message are required")
	}
	req := &wireRequest{Request: Request{Model: in.Model, NoCalls: in.ToolChoice.Type == "none"}, stream: in.Stream}
	for _, tool := range in.Tools {
		if err := req.addTool(tool.Name, namePattern, 128); err != nil {
			return nil, err
		}
	}
	system, err := in.System.parts(anthropicBlock.parts)
	if err != nil {
		return nil, fmt.Errorf("system: %w", err)
	}
	for _, p := range system {
		req.instruct(p.Text)
	}
	ids := map[string]bool{}
	for i, m := range in.Messages {
		parts, err := m.Content.parts(anthropicBlock.parts)
		if err == nil {
			err = addAnthropicMessage(req, m.Role, parts, ids)
		}
		if err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	return req, pairResults(req.Messages)
}

func addAnthropicMessage(req *wireRequest, role stretto.Role, parts []stretto.Part, ids map[string]bool) error {
	if role != stretto.RoleUser && role != stretto.RoleAssistant {
		return fmt.Errorf("unexpected role %q", role)
	}
	if len(parts) == 0 {
		return errors.New("content must not be empty")
	}
	results := 0 // how many leading parts are results or their media
	for i, p := range parts {
		switch {
		case p.Type == stretto.PartText && strings.TrimSpace(p.Text) == "":
			return errors.New("text must not be blank")
		case p.Type == stretto.PartCall:
			if role != stretto.RoleAssistant || ids[p.Call] {
				return fmt.Errorf("tool_use %q must be unique, and the assistant's", p.Call)
			}
			ids[p.Call] = true
		case p.Call != "":
			if role != stretto.RoleUser || i != results {
				return fmt.Errorf("tool_result %q must come first in a user message", p.Call)
			}
			results++
		}
	}
	if results > 0 {
		req.add(stretto.RoleTool, parts[:results:results]...)
	}
	if results < len(parts) {
		req.add(role, parts[results:]...)
	}
	return nil
}

func (b anthropicBlock) parts() ([]stretto.Part, error) {
	switch b.Type {
	case "":
		return nil, errors.New("type is required")
	case "text":
		if strings.TrimSpace(b.Text) == "" {
			return nil, errors.New("text must not be blank")
		}
		return []stretto.Part{{Type: stretto.PartText, Text: b.Text}}, nil
	case "thinking":
		if b.Signature == "" || altered(b.Signature, b.Thinking) {
			return nil, errors.New("a thinking block must come back unchanged, with its signature")
		}
		return []stretto.Part{{Type: stretto.PartReasoning, Text: b.Thinking}}, nil
	case "redacted_thinking":
		return []stretto.Part{{Type: stretto.PartReasoning}}, nil
	case "image", "document":
		return b.media()
	case "tool_use":
		if !namePattern.MatchString(b.ID) {
			return nil, fmt.Errorf("the tool_use id %q must match %s", b.ID, namePattern)
		}
		if b.Name == "" || !isObject(b.Input) {
			return nil, errors.New("tool_use needs a name, and an object as its input")
		}
		return []stretto.Part{{Type: stretto.PartCall, Call: b.ID, Tool: b.Name, Arguments: b.Input}}, nil
	case "tool_result":
		return b.result()
	}
	return []stretto.Part{{Type: stretto.PartOpaque}}, nil
}

func (b anthropicBlock) media() ([]stretto.Part, error) {
	var source struct {
		Type, Data string
		MediaType  string `json:"media_type"`
	}
	if err := json.Unmarshal(b.Source, &source); err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	if source.Type != "base64" {
		return []stretto.Part{{Type: stretto.PartMedia, MediaType: source.MediaType, Data: []byte(source.Data), Name: b.Title}}, nil
	}
	return mediaParts("data:"+source.MediaType+";base64,"+source.Data, b.Title)
}

func (b anthropicBlock) result() ([]stretto.Part, error) {
	var c content[anthropicBlock]
	if len(b.Content) > 0 {
		if err := c.UnmarshalJSON(b.Content); err != nil {
			return nil, err
		}
	}
	inner, err := c.parts(anthropicBlock.parts)
	if err != nil {
		return nil, err
	}
	if b.ToolUseID == "" || (b.IsError && len(inner) == 0) {
		return nil, errors.New("tool_result needs a tool_use_id, and content if it is an error")
	}
	parts := resultParts(b.ToolUseID, inner)
	parts[0].Outcome = stretto.OutcomeOK
	if b.IsError {
		parts[0].Outcome = stretto.OutcomeError
	}
	return parts, nil
}

type anthropicEncoder struct {
	out   *response
	model string
}

func newAnthropicEncoder(out *response, req *wireRequest) encoder {
	return &anthropicEncoder{out: out, model: req.Model}
}

func (e *anthropicEncoder) begin(u stretto.Usage) {
	e.out.event("message_start", `"message":%s`, e.message("", "null", u))
	e.out.event("ping", "")
}

func (e *anthropicEncoder) open(b *block) {
	e.out.event("content_block_start", `"index":%d,"content_block":%s`, b.index, anthropicContent(b, ""))
}

func (e *anthropicEncoder) delta(b *block, s string) {
	kind, field := "text_delta", "text"
	switch b.kind {
	case stretto.PartReasoning:
		kind, field = "thinking_delta", "thinking"
	case stretto.PartCall:
		kind, field = "input_json_delta", "partial_json"
	}
	e.out.event("content_block_delta", `"index":%d,"delta":{"type":"%s","%s":%s}`, b.index, kind, field, quote(s))
}

func (e *anthropicEncoder) close(b *block) {
	if b.kind == stretto.PartReasoning {
		e.out.event("content_block_delta", `"index":%d,"delta":{"type":"signature_delta","signature":"%s"}`, b.index, sign(b.content.String()))
	}
	e.out.event("content_block_stop", `"index":%d`, b.index)
}

func (e *anthropicEncoder) end(a answer) {
	e.out.event("message_delta", `"delta":{"stop_reason":%s,"stop_sequence":null},"usage":%s`, anthropicStop(a), anthropicUsage(a.usage))
	e.out.event("message_stop", "")
}

func (e *anthropicEncoder) fail(f *failure) {
	e.out.buf.WriteString("event: error\n")
	e.out.data("%s", anthropicError(f))
}

func (e *anthropicEncoder) whole(a answer) string {
	blocks := make([]string, len(a.blocks))
	for i, b := range a.blocks {
		blocks[i] = anthropicContent(b, sign(b.content.String()))
	}
	return e.message(strings.Join(blocks, ","), anthropicStop(a), a.usage)
}

func (e *anthropicEncoder) message(blocks, stop string, u stretto.Usage) string {
	return fmt.Sprintf(`{"id":"msg_%s","type":"message","role":"assistant","model":%s,"content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":%s}`,
		rand.Text(), quote(e.model), blocks, stop, anthropicUsage(u))
}

func anthropicContent(b *block, signature string) string {
	switch b.kind {
	case stretto.PartReasoning:
		return fmt.Sprintf(`{"type":"thinking","thinking":%s,"signature":"%s"}`, quote(b.content.String()), signature)
	case stretto.PartCall:
		return fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%s,"input":%s}`, b.id, quote(b.tool), compactObject(b.content.String()))
	}
	return fmt.Sprintf(`{"type":"text","text":%s}`, quote(b.content.String()))
}

var anthropicStops = map[stretto.StopReason]string{stretto.StopLength: "max_tokens", stretto.StopRefusal: "refusal", stretto.StopPause: "pause_turn"}

func anthropicStop(a answer) string { return quote(a.reason(anthropicStops, "tool_use", "end_turn")) }

func anthropicUsage(u stretto.Usage) string {
	return fmt.Sprintf(`{"input_tokens":%d,"cache_creation_input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":%d,"output_tokens_details":{"thinking_tokens":%d}}`,
		u.Input, u.CacheWrite, u.CacheRead, u.Output, u.Reasoning)
}

var anthropicErrorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusServiceUnavailable:    "overloaded_error",
	529:                              "overloaded_error",
}

func anthropicError(f *failure) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":"%s","message":%s}}`, cmp.Or(anthropicErrorTypes[f.status], "api_error"), quote(f.message))
}
