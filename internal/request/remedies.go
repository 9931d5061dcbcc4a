package request

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// Remedies are what one model is not sent, because it refused a request that had it.
type Remedies struct {
	Plain bool `json:"plain,omitempty"`
	// Messages up to Bare go without reasoning and vendor data, and those up to Forgotten not at all.
	Bare      int `json:"bare,omitempty"`
	Forgotten int `json:"forgotten,omitempty"`
	// By position: the indexes of media that are left out, and the bytes to which
	// texts are clipped, where zero leaves them out.
	Media map[int][]int `json:"media,omitempty"`
	Clips map[int]int   `json:"clips,omitempty"`
	// Tools are known by digest, so that an edited one is offered whole again.
	Mended  []int64 `json:"mended,omitempty"`
	Dropped []int64 `json:"dropped,omitempty"`
}

// within is a copy without what concerns only messages outside those positions.
func (r Remedies) within(first, last int) Remedies {
	r.Media, r.Clips = maps.Clone(r.Media), maps.Clone(r.Clips)
	maps.DeleteFunc(r.Media, func(at int, _ []int) bool { return at < first || at > last })
	maps.DeleteFunc(r.Clips, func(at, _ int) bool { return at < first || at > last })
	return r
}

// key is the same for equal remedies.
func (r Remedies) key() string {
	data, _ := json.Marshal(r) // numbers always encode, in order of key
	return string(data)
}

func (r Remedies) tools(all []stretto.ToolSpec) (tools []stretto.ToolSpec) {
	if len(r.Mended)+len(r.Dropped) == 0 {
		return all
	}
	for _, t := range all {
		id := toolsDigest(t)
		if slices.Contains(r.Mended, id) {
			t.Schema = minimal(t.Schema)
		}
		if !slices.Contains(r.Dropped, id) {
			tools = append(tools, t)
		}
	}
	return tools
}

func (r Remedies) message(at int, m stretto.Message) stretto.Message {
	limit, clipped := r.Clips[at]
	if !clipped && at > r.Bare && len(r.Media[at]) == 0 {
		return m
	}
	bare := at <= r.Bare || clipped
	parts := make([]stretto.Part, 0, len(m.Parts))
	for i, p := range m.Parts {
		if bare {
			if p.Vendor = nil; p.Type == stretto.PartReasoning || p.Type == stretto.PartOpaque {
				continue
			}
		}
		if clipped {
			p = clip(p, limit)
		}
		switch {
		case p.Type != stretto.PartMedia || !slices.Contains(r.Media[at], i):
			parts = append(parts, p)
		case m.Role == stretto.RoleTool: // it follows its result
			remark(parts, prompts.MediaLeftOut)
		default:
			parts = append(parts, stretto.Part{Type: stretto.PartText, Text: prompts.MediaLeftOut})
		}
	}
	m.Parts = parts
	return m
}

func clip(p stretto.Part, limit int) stretto.Part {
	if len(p.Arguments) > limit {
		p.Arguments = json.RawMessage("{}")
	}
	switch {
	case len(p.Text) <= limit:
	case limit == 0:
		p.Text = prompts.TextLeftOut
	default:
		p.Text = abridge(p.Text, limit)
	}
	return p
}

// abridge keeps both ends, since a question comes before or after what it is about.
func abridge(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head, tail := text.Head(s, limit*3/4), s[len(text.Head(s, len(s)-limit/4)):]
	return head + prompts.BytesLeftOut(len(s)-len(head)-len(tail)) + tail
}

var plainKey = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

// minimal keeps of a schema only names, types and descriptions. Arguments are
// still checked against the original.
func minimal(raw json.RawMessage) json.RawMessage {
	var s map[string]any
	_ = json.Unmarshal(raw, &s) // one that cannot be read becomes any object
	if s == nil {
		s = map[string]any{}
	}
	s["type"] = "object"
	data, _ := schema.Marshal(outline(s)) // it was decoded from JSON
	return data
}

func outline(v any) map[string]any {
	s, _ := v.(map[string]any)
	out := map[string]any{"type": typeOf(s)}
	if description, ok := s["description"].(string); ok {
		out["description"] = description
	}
	switch out["type"] {
	case "array":
		out["items"] = outline(s["items"])
	case "object":
		properties := map[string]any{}
		given, _ := s["properties"].(map[string]any)
		for name, p := range given {
			if plainKey.MatchString(name) {
				properties[name] = outline(p)
			}
		}
		out["properties"] = properties
		required, _ := s["required"].([]any)
		if required = slices.DeleteFunc(required, func(name any) bool { return properties[fmt.Sprint(name)] == nil }); len(required) > 0 {
			out["required"] = required
		}
	}
	return out
}

func typeOf(s map[string]any) string {
	types, _ := s["type"].([]any)
	for _, t := range append(types, s["type"]) {
		if name, ok := t.(string); ok && name != "null" {
			return name
		}
	}
	if s["properties"] != nil || s["$ref"] != nil {
		return "object"
	}
	return "string"
}

// describe says what r leaves out that before did not.
func (r Remedies) describe(before Remedies, tools []stretto.ToolSpec) (changes []string) {
	add := func(is bool, format string, a ...any) {
		if is {
			changes = append(changes, fmt.Sprintf(format, a...))
		}
	}
	add(r.Plain != before.Plain, "optional request settings were left out")
	add(r.Bare != before.Bare, "earlier reasoning was left out")
	for _, at := range slices.Sorted(maps.Keys(r.Media)) {
		n := len(r.Media[at]) - len(before.Media[at])
		add(n == 1, "an attachment of message %d was left out", at)
		add(n > 1, "%d attachments of message %d were left out", n, at)
	}
	for _, t := range tools {
		id := toolsDigest(t)
		add(slices.Contains(r.Mended, id) && !slices.Contains(before.Mended, id), "the schema of tool %s was simplified", t.Name)
		add(slices.Contains(r.Dropped, id) && !slices.Contains(before.Dropped, id), "tool %s was left out", t.Name)
	}
	for _, at := range slices.Sorted(maps.Keys(r.Clips)) {
		if was, clipped := before.Clips[at]; !clipped || was != r.Clips[at] {
			add(r.Clips[at] > 0, "message %d was clipped to %d bytes", at, r.Clips[at])
			add(r.Clips[at] == 0, "the text of message %d was left out", at)
		}
	}
	add(r.Forgotten != before.Forgotten, "the first %d messages were left out", r.Forgotten)
	return changes
}

func adjustment(changes []string, refusal error) string {
	return text.Clip(strings.Join(changes, "; "), 1000) + ", because the request was refused: " + refusal.Error()
}
