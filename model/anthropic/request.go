package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/model/internal/wire"
)

const defaultMaxTokens = 32_000

type message struct {
	Role    string `json:"role"`
	Content []any  `json:"content"` // *block, or a block as the vendor wrote it
}

type block struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	Thinking     *string         `json:"thinking,omitempty"`
	Signature    string          `json:"signature,omitempty"`
	Data         string          `json:"data,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	Caller       json.RawMessage `json:"caller,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      []*block        `json:"content,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	Source       *source         `json:"source,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type encoder struct {
	wire.Rules
	model   string
	options Options
	cache   json.RawMessage // the mark of a breakpoint, or nil
}

func newEncoder(origin wire.Origin, model string, o Options) encoder {
	return encoder{model: model, options: o, Rules: wire.Rules{
		Origin: origin,
		KeepID: func(v *stretto.VendorData) bool { return len(v.ID) <= 64 && wire.SafeID.MatchString(v.ID) },
		Media:  wire.ImageOrPDF,
		// Thinking has data only once it is signed, and is refused without.
		Keep: func(p stretto.Part) bool { return p.Type != stretto.PartText && len(origin.Data(p)) > 0 },
	}}
}

// request has its own copy of e, so that a plain request can turn the cache off.
func (e encoder) request(req wire.Request) map[string]any {
	if !e.options.DisableCache && !req.Plain {
		e.cache = json.RawMessage(`{"type":"ephemeral"}`)
	}
	req.Messages = e.pairServerTools(req.Messages)
	turns := e.Turns(req.ModelRequest)
	body := map[string]any{
		"model": e.model, "stream": true, "messages": e.messages(turns),
		"max_tokens": cmp.Or(e.options.MaxOutputTokens, defaultMaxTokens),
	}
	if !wire.Blank(req.Instructions) {
		body["system"] = []any{&block{Type: "text", Text: req.Instructions, CacheControl: e.cache}}
	}
	if tools := declare(req.Tools, turns); len(tools) > 0 {
		body["tools"] = tools
		if req.NoCalls || len(req.Tools) == 0 {
			body["tool_choice"] = map[string]any{"type": "none"}
		}
	}
	wire.Set(body, "temperature", e.options.Temperature)
	wire.Set(body, "top_p", e.options.TopP)
	wire.Set(body, "container", e.container(turns))
	thinking, effort := e.thinking(turns, req.Plain)
	wire.SetObject(body, "thinking", thinking)
	output := map[string]any{}
	wire.Set(output, "effort", effort)
	if req.Output != nil {
		output["format"] = map[string]any{"type": "json_schema", "schema": req.Output}
	}
	wire.SetObject(body, "output_config", output)
	return body
}

// declare lists the tools. With none on offer it lists those in the history,
// since calls are refused in a request that has no tools.
func declare(specs []stretto.ToolSpec, turns []wire.Turn) (tools []any) {
	for _, spec := range specs {
		tools = append(tools, tool{spec.Name, spec.Description, spec.Schema})
	}
	if len(tools) > 0 {
		return tools
	}
	seen := map[string]bool{}
	for _, turn := range turns {
		for _, result := range turn.Results {
			if name := result.Call.Tool; !seen[name] {
				seen[name] = true
				tools = append(tools, tool{name, prompts.RemovedTool, json.RawMessage(schema.AnyObject)})
			}
		}
	}
	return tools
}

// container names the sandbox whose code is waiting for the last results.
func (e encoder) container(turns []wire.Turn) (id string) {
	for _, result := range turns[len(turns)-1].Results {
		id = cmp.Or(wire.DataOf[partData](e.Origin, result.Call).Container, id)
	}
	return id
}

// pairServerTools leaves out a server tool's use that has no result, and the
// reverse. The last use may stand alone while the model is about to resume it.
func (e encoder) pairServerTools(messages []stretto.Message) []stretto.Message {
	halves, resumable := map[string]int{}, -1
	key := func(p stretto.Part) (id string, use bool) {
		if p.Type != stretto.PartOpaque {
			return "", false
		}
		b := gjson.ParseBytes(e.Data(p))
		if strings.HasSuffix(b.Get("type").Str, "tool_use") {
			return b.Get("id").Str, true
		}
		return b.Get("tool_use_id").Str, false
	}
	for i, m := range messages {
		for _, p := range m.Parts {
			if id, _ := key(p); id != "" {
				halves[id]++
			}
		}
		if m.Role == stretto.RoleAssistant {
			resumable = i
		} else if m.Role != stretto.RoleTool {
			resumable = -1
		}
	}
	if len(halves) == 0 {
		return messages
	}
	// Code that calls our tools stays open across messages.
	awaited := map[string]bool{}
	if resumable >= 0 {
		for _, p := range messages[resumable].Parts {
			awaited[gjson.GetBytes(e.Data(p), "caller.tool_id").Str] = true
		}
	}
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Parts = slices.DeleteFunc(slices.Clone(messages[i].Parts), func(p stretto.Part) bool {
			id, use := key(p)
			open := use && (i == resumable || awaited[id])
			return id != "" && halves[id] < 2 && !open
		})
	}
	return messages
}

func (e encoder) messages(turns []wire.Turn) []message {
	out := make([]message, len(turns))
	serverTools := map[string]bool{}
	for i, turn := range turns {
		m := message{Role: "user"}
		if turn.Assistant {
			m.Role = "assistant"
		}
		for _, r := range turn.Results {
			b := &block{Type: "tool_result", ToolUseID: r.Call.Call, IsError: r.Failed, Content: []*block{{Type: "text", Text: r.Text}}}
			for _, p := range r.Media {
				b.Content = append(b.Content, content(p))
			}
			m.Content = append(m.Content, b)
		}
		for _, p := range turn.Parts {
			m.Content = append(m.Content, e.block(p, serverTools))
		}
		if last, ok := m.Content[len(m.Content)-1].(*block); ok {
			switch {
			case turn.Assistant && i == len(turns)-1:
				last.Text = strings.TrimRight(last.Text, " \t\r\n")
			case !turn.Assistant && i >= len(turns)-3:
				// One breakpoint writes the cache. The one before it reads what the last
				// request wrote, which may lie further back than the vendor looks.
				last.CacheControl = e.cache
			}
		}
		out[i] = m
	}
	return out
}

func (e encoder) block(p stretto.Part, serverTools map[string]bool) any {
	switch p.Type {
	case stretto.PartOpaque:
		serverTools[gjson.GetBytes(e.Data(p), "id").Str] = true
		return e.Data(p)
	case stretto.PartReasoning:
		data := wire.DataOf[partData](e.Origin, p)
		if data.Redacted != "" {
			return &block{Type: "redacted_thinking", Data: data.Redacted}
		}
		return &block{Type: "thinking", Thinking: new(p.Text), Signature: data.Signature}
	case stretto.PartCall:
		b := &block{Type: "tool_use", ID: p.Call, Name: p.Tool, Input: p.Arguments}
		if caller := wire.DataOf[partData](e.Origin, p).Caller; serverTools[gjson.GetBytes(caller, "tool_id").Str] {
			b.Caller = caller
		}
		return b
	default:
		return content(p)
	}
}

func content(p stretto.Part) *block {
	if p.Type != stretto.PartMedia {
		return &block{Type: "text", Text: p.Text}
	}
	b := &block{Type: "image", Source: &source{"base64", p.MediaType, p.Data}}
	if p.MediaType == "application/pdf" {
		b.Type = "document"
	}
	return b
}
