package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/wire"
)

// Google's documented stand-in for the signature of a call that it did not sign.
var unsignedCall = json.RawMessage(`{"google":{"thought_signature":"skip_thought_signature_validator"}}`)

type chatMessage struct {
	Role             string            `json:"role"`
	Content          any               `json:"content"`
	ToolCalls        []chatCall        `json:"tool_calls,omitempty"`
	ToolCallID       string            `json:"tool_call_id,omitempty"`
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	Reasoning        string            `json:"reasoning,omitempty"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
}

type chatCall struct {
	ID           string          `json:"id"`
	Type         string          `json:"type"`
	Function     chatFunction    `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

type chatFunction struct {
	Name        string          `json:"name"`
	Arguments   string          `json:"arguments,omitempty"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
}

type chatEncoder struct {
	wire.Origin
	model     string
	options   Options
	dialect   Dialect
	family    mend.Family
	atMistral bool // the server is Mistral's own, not just the model
}

// mistralRules also hold through a router, which passes ids and roles on as they are.
func (e chatEncoder) mistralRules() bool {
	return e.dialect == DialectMistral || e.dialect == DialectOpenRouter && mistralModel.MatchString(e.model)
}

// request has its own copy of e, so that a transcript can settle the dialect.
func (e chatEncoder) request(req wire.Request) map[string]any {
	if e.dialect == "" {
		e.dialect = e.heardDialect(req.Messages)
	}
	messages := e.messages(req.ModelRequest)
	if e.dialect == DialectOpenRouter && e.family == mend.Claude && !e.options.DisableCache && !req.Plain {
		markForCache(messages)
	}
	body := newBody(e.model, e.options, req, func(t stretto.ToolSpec) map[string]any {
		return map[string]any{"type": "function", "function": chatFunction{Name: t.Name, Description: t.Description, Parameters: t.Schema}}
	})
	body["messages"] = messages
	if req.Output != nil {
		body["response_format"] = responseFormat(req)
	}
	if !e.atMistral && !req.Plain { // Mistral refuses the field, and reports usage anyway
		body["stream_options"] = map[string]any{"include_usage": true}
	}
	limit := "max_tokens"
	if e.dialect == DialectOpenAI {
		limit = "max_completion_tokens"
	}
	wire.Set(body, limit, e.options.MaxOutputTokens)
	if effort := e.options.Reasoning; effort != "" && e.dialect == DialectOpenRouter {
		body["reasoning"] = map[string]any{"effort": effort}
	} else {
		wire.Set(body, "reasoning_effort", effort)
	}
	return body
}

func responseFormat(req wire.Request) map[string]any {
	return map[string]any{"type": "json_schema", "json_schema": answerFormat(req)}
}

func (e chatEncoder) heardDialect(messages []stretto.Message) Dialect {
	for _, m := range messages {
		for _, p := range m.Parts {
			if heard := gjson.GetBytes(e.Data(p), "dialect").Str; heard != "" {
				return Dialect(heard)
			}
		}
	}
	return DialectGeneric
}

func (e chatEncoder) keepID(v *stretto.VendorData) bool {
	if e.mistralRules() {
		return len(v.ID) == 9 && wire.SafeID.MatchString(v.ID) && !strings.ContainsAny(v.ID, "_-")
	}
	// Some models need their own punctuation back; others would refuse it.
	return len(v.ID) <= 40 && (v.Model == e.Name || wire.SafeID.MatchString(v.ID))
}

func (e chatEncoder) messages(req stretto.ModelRequest) []chatMessage {
	rules := wire.Rules{
		Origin: e.Origin, KeepID: e.keepID, Media: wire.ImageOrPDF,
		Keep: func(p stretto.Part) bool { return p.Type == stretto.PartReasoning && len(e.Data(p)) > 0 },
	}
	var out []chatMessage
	if !wire.Blank(req.Instructions) {
		out = append(out, chatMessage{Role: "system", Content: req.Instructions})
	}
	for _, turn := range rules.Turns(req) {
		if turn.Assistant {
			out = append(out, e.assistant(turn.Parts))
			continue
		}
		for _, r := range turn.Results {
			out = append(out, chatMessage{Role: "tool", ToolCallID: r.Call.Call, Content: r.Text})
		}
		parts := append(turn.Attachments(), turn.Parts...)
		if len(parts) == 0 {
			continue
		}
		if e.mistralRules() && len(turn.Results) > 0 {
			out = append(out, chatMessage{Role: "assistant", Content: prompts.HaveResults})
		}
		out = append(out, chatMessage{Role: "user", Content: chatContent(parts)})
	}
	return out
}

func (e chatEncoder) assistant(parts []stretto.Part) chatMessage {
	m := chatMessage{Role: "assistant"}
	var text, reasoning, field string
	for _, p := range parts {
		data := wire.DataOf[chatData](e.Origin, p)
		m.ReasoningDetails = append(m.ReasoningDetails, slices.DeleteFunc(data.Details, lacksSignature)...)
		switch p.Type {
		case stretto.PartCall:
			m.ToolCalls = append(m.ToolCalls, chatCall{p.Call, "function", chatFunction{Name: p.Tool, Arguments: string(p.Arguments)}, data.Extra})
		case stretto.PartReasoning:
			reasoning, field = reasoning+p.Text, cmp.Or(field, data.Field)
		default:
			text += p.Text
		}
	}
	// Several chat templates fail on a null content, and OpenAI's is the only API known to prefer it.
	if text != "" || e.dialect != DialectOpenAI {
		m.Content = text
	}
	switch {
	case e.dialect == DialectOpenAI || e.dialect == DialectMistral || e.dialect == DialectGroq:
		m.ReasoningDetails = nil
	case e.dialect == DialectDeepSeek || field == "reasoning_content":
		if reasoning == "" && len(m.ToolCalls) > 0 {
			reasoning = " " // Kimi takes an empty one for a missing one
		}
		m.ReasoningContent = &reasoning
	case field == "reasoning" && len(m.ReasoningDetails) == 0:
		m.Reasoning = reasoning
	}
	if e.dialect == DialectGemini && len(m.ToolCalls) > 0 && m.ToolCalls[0].ExtraContent == nil {
		m.ToolCalls[0].ExtraContent = unsignedCall
	}
	return m
}

// markForCache puts Claude's breakpoints where its own adapter does: on the
// system prompt, and at the end of the user's last two turns.
func markForCache(messages []chatMessage) {
	turns := 0
	for i, m := range slices.Backward(messages) {
		ends := m.Role != "assistant" && (i == len(messages)-1 || messages[i+1].Role == "assistant")
		if m.Role != "system" && (!ends || turns == 2) {
			continue
		}
		turns++
		blocks, ok := m.Content.([]map[string]any)
		if !ok {
			blocks = []map[string]any{{"type": "text", "text": m.Content}}
		}
		for _, b := range slices.Backward(blocks) {
			if b["type"] == "text" { // OpenRouter reads the mark nowhere else
				b["cache_control"] = map[string]any{"type": "ephemeral"}
				break
			}
		}
		messages[i].Content = blocks
	}
}

// lacksSignature finds Claude's thinking from a stream that broke before signing it.
func lacksSignature(detail json.RawMessage) bool {
	d := gjson.ParseBytes(detail)
	return d.Get("type").Str == "reasoning.text" && strings.HasPrefix(d.Get("format").Str, "anthropic") && d.Get("signature").Str == ""
}

// chatContent is a plain string where it can be, which is all that some servers take.
func chatContent(parts []stretto.Part) any {
	var (
		texts []string
		list  []map[string]any
	)
	for _, p := range parts {
		switch {
		case p.Type != stretto.PartMedia:
			texts = append(texts, p.Text)
			list = append(list, map[string]any{"type": "text", "text": p.Text})
		case isPDF(p):
			list = append(list, map[string]any{"type": "file", "file": map[string]any{"filename": fileName(p), "file_data": dataURL(p)}})
		default:
			list = append(list, map[string]any{"type": "image_url", "image_url": map[string]any{"url": dataURL(p)}})
		}
	}
	if len(texts) == len(parts) {
		return strings.Join(texts, "\n\n")
	}
	return list
}
