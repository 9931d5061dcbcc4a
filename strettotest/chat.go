package strettotest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/stretto/stretto"
)

// Vendors that copy this API add rules of their own. A request is held to them
// if it names a model as only that vendor's own service does.
var (
	mistralModel = regexp.MustCompile(`^[a-z]+stral-.*(latest|\d{4})$`)
	mistralID    = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

const deepSeekModel = "deepseek-reasoner"

type chatMessage struct {
	Role             string
	Content          content[chatBlock]
	ToolCallID       string  `json:"tool_call_id"`
	ReasoningContent *string `json:"reasoning_content"`
	Reasoning        *string
	ToolCalls        []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type chatBlock struct {
	Type, Text string
	ImageURL   struct{ URL string } `json:"image_url"`
	File       struct {
		Filename string
		FileData string `json:"file_data"`
	}
}

func decodeChat(body []byte) (*wireRequest, error) {
	var in struct {
		Model         string
		Stream        bool
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
		Messages   []chatMessage
		Tools      []struct{ Function struct{ Name string } }
		ToolChoice any `json:"tool_choice"`
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	if in.Model == "" || len(in.Messages) == 0 {
		return nil, errors.New("model and at least one message are required")
	}
	if in.ToolChoice != nil && len(in.Tools) == 0 {
		return nil, errors.New("tool_choice is only allowed with tools")
	}
	req := &wireRequest{
		Request:      Request{Model: in.Model, NoCalls: in.ToolChoice == "none"},
		stream:       in.Stream,
		includeUsage: in.StreamOptions.IncludeUsage,
	}
	for _, tool := range in.Tools {
		if err := req.addTool(tool.Function.Name, namePattern, 64); err != nil {
			return nil, err
		}
	}
	for i, m := range in.Messages {
		if err := cmp.Or(m.checkDialect(req), m.addTo(req)); err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	return req, pairResults(req.Messages)
}

func (m chatMessage) checkDialect(req *wireRequest) error {
	if req.Model == deepSeekModel && len(m.ToolCalls) > 0 && m.ReasoningContent == nil {
		return errors.New("reasoning_content must come back with tool calls")
	}
	if !mistralModel.MatchString(req.Model) {
		return nil
	}
	if m.ReasoningContent != nil {
		return errors.New("reasoning_content is not permitted")
	}
	if m.Role == "user" && req.endsWith(stretto.RoleTool) {
		return errors.New("a user message may not follow a tool message")
	}
	for _, call := range m.ToolCalls {
		if !mistralID.MatchString(call.ID) {
			return fmt.Errorf("the call id %q must match %s", call.ID, mistralID)
		}
	}
	return nil
}

func (m chatMessage) addTo(req *wireRequest) error {
	if m.Content.absent() && len(m.ToolCalls) == 0 {
		return errors.New("content is required where there are no tool_calls")
	}
	if m.ToolCalls != nil && len(m.ToolCalls) == 0 {
		return errors.New("tool_calls must not be an empty list")
	}
	parts, err := m.Content.parts(chatBlock.parts)
	if err != nil {
		return err
	}
	switch m.Role {
	case "system", "developer":
		req.instruct(stretto.Message{Parts: parts}.Text())
	case "user":
		req.add(stretto.RoleUser, parts...)
	case "tool":
		result := resultParts(m.ToolCallID, parts)
		if len(result) > 1 {
			return errors.New("a tool message may hold only text")
		}
		req.extend(stretto.RoleTool, result...)
	case "assistant":
		if thought := cmp.Or(m.ReasoningContent, m.Reasoning); thought != nil && *thought != "" {
			parts = append([]stretto.Part{{Type: stretto.PartReasoning, Text: *thought}}, parts...)
		}
		for _, call := range m.ToolCalls {
			if call.ID == "" || len(call.ID) > 40 {
				return fmt.Errorf("the call id %q must have 1 to 40 characters", call.ID)
			}
			if !namePattern.MatchString(call.Function.Name) {
				return fmt.Errorf("the function name %q must match %s", call.Function.Name, namePattern)
			}
			parts = append(parts, callPart(call.ID, call.Function.Name, call.Function.Arguments))
		}
		req.add(stretto.RoleAssistant, parts...)
	default:
		return fmt.Errorf("unexpected role %q", m.Role)
	}
	return nil
}

func (b chatBlock) parts() ([]stretto.Part, error) {
	switch b.Type {
	case "text":
		return []stretto.Part{{Type: stretto.PartText, Text: b.Text}}, nil
	case "image_url", "file":
		return mediaParts(cmp.Or(b.ImageURL.URL, b.File.FileData), b.File.Filename)
	}
	return []stretto.Part{{Type: stretto.PartOpaque}}, nil
}

type chatEncoder struct {
	out   *response
	req   *wireRequest
	head  string // the fields that every chunk repeats
	calls int
}

func newChatEncoder(out *response, req *wireRequest) encoder {
	head := fmt.Sprintf(`"id":"chatcmpl-%s","created":%d,"model":%s`, rand.Text(), time.Now().Unix(), quote(req.Model))
	return &chatEncoder{out: out, req: req, head: head}
}

func (e *chatEncoder) chunk(delta, finish string) {
	e.out.data(`{%s,"object":"chat.completion.chunk","choices":[{"index":0,"delta":{%s},"logprobs":null,"finish_reason":%s}]}`, e.head, delta, finish)
}

func (e *chatEncoder) begin(stretto.Usage) { e.chunk(`"role":"assistant","content":""`, "null") }

func (e *chatEncoder) open(b *block) {
	if b.kind == stretto.PartCall {
		e.chunk(fmt.Sprintf(`"tool_calls":[{"index":%d,%s}]`, e.calls, e.call(b)), "null")
	}
}

func (e *chatEncoder) delta(b *block, s string) {
	switch b.kind {
	case stretto.PartReasoning:
		e.chunk(`"reasoning_content":`+quote(s), "null")
	case stretto.PartCall:
		e.chunk(fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, e.calls, quote(s)), "null")
	default:
		e.chunk(`"content":`+quote(s), "null")
	}
}

func (e *chatEncoder) close(b *block) {
	if b.kind == stretto.PartCall {
		e.calls++
	}
}

func (e *chatEncoder) end(a answer) {
	e.chunk("", chatFinish(a))
	if e.req.includeUsage {
		e.out.data(`{%s,"object":"chat.completion.chunk","choices":[],"usage":%s}`, e.head, chatUsage(a.usage))
	}
	e.out.data("[DONE]")
}

func (e *chatEncoder) fail(f *failure) { e.out.data("%s", openAIError(f)) }

func (e *chatEncoder) whole(a answer) string {
	said := map[stretto.PartType]string{}
	var calls []string
	for _, b := range a.blocks {
		if b.kind == stretto.PartCall {
			calls = append(calls, "{"+e.call(b)+"}")
		} else {
			said[b.kind] += b.content.String()
		}
	}
	message := `"role":"assistant","refusal":null,"content":` + quote(said[stretto.PartText])
	if thought := said[stretto.PartReasoning]; thought != "" {
		message += `,"reasoning_content":` + quote(thought)
	}
	if len(calls) > 0 {
		message += `,"tool_calls":[` + strings.Join(calls, ",") + "]"
	}
	return fmt.Sprintf(`{%s,"object":"chat.completion","choices":[{"index":0,"message":{%s},"logprobs":null,"finish_reason":%s}],"usage":%s}`,
		e.head, message, chatFinish(a), chatUsage(a.usage))
}

func (e *chatEncoder) call(b *block) string {
	id := "call_" + b.id
	if mistralModel.MatchString(e.req.Model) {
		id = b.id[:9]
	}
	return fmt.Sprintf(`"id":"%s","type":"function","function":{"name":%s,"arguments":%s}`, id, quote(b.tool), quote(b.content.String()))
}

var chatStops = map[stretto.StopReason]string{stretto.StopLength: "length", stretto.StopRefusal: "content_filter"}

func chatFinish(a answer) string { return quote(a.reason(chatStops, "tool_calls", "stop")) }

func chatUsage(u stretto.Usage) string {
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d},"completion_tokens_details":{"reasoning_tokens":%d}}`,
		u.Total()-u.Output, u.Output, u.Total(), u.CacheRead, u.CacheWrite, u.Reasoning)
}

func openAIError(f *failure) string {
	kind, code := openAIErrorCode(f)
	return fmt.Sprintf(`{"error":{"message":%s,"type":"%s","param":null,"code":"%s"}}`, quote(f.message), kind, code)
}

func openAIErrorCode(f *failure) (kind, code string) {
	switch {
	case f.status >= http.StatusInternalServerError:
		return "server_error", "server_error"
	case f.status == http.StatusTooManyRequests:
		return "requests", "rate_limit_exceeded"
	case f.status == http.StatusUnauthorized:
		return "invalid_request_error", "invalid_api_key"
	case overflowPattern.MatchString(f.message):
		return "invalid_request_error", "context_length_exceeded"
	}
	return "invalid_request_error", "invalid_value"
}
