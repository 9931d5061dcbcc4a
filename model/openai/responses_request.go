package openai

import (
	"encoding/json"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/wire"
)

const maxResponsesID = 64

// These models refuse to be asked for encrypted reasoning.
var neverReasons = regexp.MustCompile(`^(ft:)?(chat)?gpt-[34]`)

type inputItem struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Role      string `json:"role,omitempty"`
	Status    string `json:"status,omitempty"`
	Phase     string `json:"phase,omitempty"`
	Content   any    `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    any    `json:"output,omitempty"`

	Summary   json.RawMessage `json:"summary,omitempty"`
	Encrypted string          `json:"encrypted_content,omitempty"`
}

type responsesEncoder struct {
	wire.Origin
	model   string
	options Options
	server  *wire.Server
}

func (e responsesEncoder) request(req wire.Request) map[string]any {
	body := newBody(e.model, e.options, req, func(t stretto.ToolSpec) map[string]any {
		// Strict, the default, would make every optional argument required.
		return map[string]any{"type": "function", "name": t.Name, "description": t.Description, "parameters": t.Schema, "strict": false}
	})
	body["store"], body["input"] = false, e.input(req.ModelRequest)
	if req.Output != nil {
		format := answerFormat(req)
		format["type"] = "json_schema"
		body["text"] = map[string]any{"format": format}
		if e.server.IsLlamaCpp() { // it reads only the field of Chat Completions
			body["response_format"] = responseFormat(req)
		}
	}
	if !neverReasons.MatchString(e.model) && !req.Plain {
		body["include"] = []any{"reasoning.encrypted_content"}
	}
	wire.Set(body, "instructions", req.Instructions)
	wire.Set(body, "max_output_tokens", e.options.MaxOutputTokens)
	if effort := e.options.Reasoning; effort != "" {
		reasoning := map[string]any{"effort": effort}
		if effort != "none" && !req.Plain {
			reasoning["summary"] = "auto"
		}
		body["reasoning"] = reasoning
	}
	return body
}

func (e responsesEncoder) input(req stretto.ModelRequest) (items []any) {
	rules := wire.Rules{
		Origin: e.Origin, Media: wire.ImageOrPDF,
		KeepID: func(v *stretto.VendorData) bool { return len(v.ID) <= maxResponsesID },
		// Reasoning has data only if it came encrypted. With nothing stored, its id alone is refused.
		Keep: func(p stretto.Part) bool { return p.Type != stretto.PartText && len(e.Data(p)) > 0 },
	}
	seen := map[string]bool{}
	for _, turn := range rules.Turns(req) {
		if turn.Assistant {
			items = append(items, e.assistant(turn.Parts, seen)...)
			continue
		}
		for _, r := range turn.Results {
			output := inputContent(append([]stretto.Part{wire.Text(r.Text)}, r.Media...))
			items = append(items, inputItem{Type: "function_call_output", CallID: r.Call.Call, Output: output})
		}
		if len(turn.Parts) > 0 {
			items = append(items, inputItem{Type: "message", Role: "user", Content: inputContent(turn.Parts)})
		}
	}
	return items
}

// assistant gives an item its id only behind its reasoning: the API pairs the
// two by id, and refuses either without the other.
func (e responsesEncoder) assistant(parts []stretto.Part, seen map[string]bool) (items []any) {
	reasoned := false
	fresh := func(id string) string {
		if seen[id] || len(id) > maxResponsesID {
			return ""
		}
		seen[id] = true
		return id
	}
	for _, p := range parts {
		if p.Type == stretto.PartOpaque {
			if id := gjson.GetBytes(e.Data(p), "id").Str; id == "" || fresh(id) != "" {
				items = append(items, e.Data(p))
			}
			continue
		}
		data := wire.DataOf[itemData](e.Origin, p)
		var item inputItem
		switch p.Type {
		case stretto.PartReasoning:
			item, reasoned = inputItem{Type: "reasoning", Summary: data.Summary, Encrypted: data.Encrypted}, true
			if len(item.Summary) == 0 {
				item.Summary = json.RawMessage("[]")
			}
		case stretto.PartCall:
			item = inputItem{Type: "function_call", CallID: p.Call, Name: p.Tool, Namespace: data.Namespace, Arguments: string(p.Arguments)}
		default:
			item = inputItem{Type: "message", Role: "assistant", Phase: data.Phase, Content: p.Text}
		}
		if reasoned {
			item.ID = fresh(data.Item)
		}
		if item.Type == "message" && item.ID != "" {
			item.Status = "completed"
			item.Content = []any{map[string]any{"type": "output_text", "text": p.Text, "annotations": []any{}}}
		}
		items = append(items, item)
	}
	return items
}

func inputContent(parts []stretto.Part) any {
	if len(parts) == 1 && parts[0].Type == stretto.PartText {
		return parts[0].Text
	}
	list := make([]any, len(parts))
	for i, p := range parts {
		switch {
		case p.Type != stretto.PartMedia:
			list[i] = map[string]any{"type": "input_text", "text": p.Text}
		case isPDF(p):
			list[i] = map[string]any{"type": "input_file", "filename": fileName(p), "file_data": dataURL(p)}
		default:
			list[i] = map[string]any{"type": "input_image", "detail": "auto", "image_url": dataURL(p)}
		}
	}
	return list
}
