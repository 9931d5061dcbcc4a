package openai

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// reasoningDetails joins the pieces of OpenRouter's reasoning_details into the
// entries that it wants back.
type reasoningDetails struct {
	entries []*detail
	changed bool // since list was last called
}

type detail struct {
	kind, index string
	signed      bool
	fields      map[string]any
	text        strings.Builder
}

// textField names the streamed field of the kinds that have one.
var textField = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

// add reports whether the pieces had a signature or encrypted data among them.
func (r *reasoningDetails) add(pieces gjson.Result) (signed bool) {
	for _, piece := range pieces.Array() {
		if !piece.IsObject() {
			continue
		}
		kind, index := piece.Get("type").Str, piece.Get("index").Raw
		field := textField[kind]
		var d *detail
		if n := len(r.entries); n > 0 {
			d = r.entries[n-1]
		}
		if d == nil || field == "" || d.kind != kind || d.index != index || d.signed && piece.Get(field).Str != "" {
			d = &detail{kind: kind, index: index, fields: map[string]any{}}
			r.entries = append(r.entries, d)
		}
		for name, value := range piece.ForEach {
			if field != "" && name.Str == field {
				d.text.WriteString(value.Str)
			} else if value.Type != gjson.Null && value.Raw != `""` {
				d.fields[name.Str] = json.RawMessage(value.Raw)
			}
		}
		d.signed = d.signed || field == "" || piece.Get("signature").Str != ""
		signed, r.changed = signed || d.signed, true
	}
	return signed
}

func (r *reasoningDetails) list() (out []json.RawMessage) {
	r.changed = false
	for _, d := range r.entries {
		if field := textField[d.kind]; field != "" {
			d.fields[field] = d.text.String()
		}
		if raw, err := json.Marshal(d.fields); err == nil {
			out = append(out, raw)
		}
	}
	return out
}
