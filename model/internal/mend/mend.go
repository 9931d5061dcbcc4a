// Package mend rewrites a JSON Schema into what a vendor takes. A tool's
// schema still takes all the arguments that it describes, and what is left out
// of it is told in a description: calls are checked against the original.
package mend

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// Family says whose rules a model has for schemas.
type Family int

// The families.
const (
	Other Family = iota // any other model, whose server may compile schemas to a grammar
	Claude
	OpenAI
	Gemini
)

const (
	maxOutputBytes = 64 << 10 // of a schema that is worth compiling
	maxKey         = 64
	// Claude compiles no answer's schema with more of these.
	maxOptional, maxUnions = 24, 16
)

var unsafeKey = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)

// Mender mends schemas for one model, each once.
type Mender struct {
	Family Family
	// SafeKeys holds the names of a tool's arguments to Anthropic's alphabet.
	SafeKeys bool

	tools   schema.Cache[Tool]
	outputs schema.Cache[Output]
}

// Tool is a tool's mended schema.
type Tool struct {
	Schema json.RawMessage
	// ToVendor and FromVendor have the arguments that were renamed.
	ToVendor, FromVendor Names
}

// Output is an answer's mended schema.
type Output struct {
	Schema json.RawMessage // nil if the vendor cannot enforce it
	Strict bool            // it fits OpenAI's strict mode
}

// Tool mends a tool's schema. One that is beyond repair takes any object.
func (m *Mender) Tool(original json.RawMessage) Tool {
	return m.tools.Get(original, func(raw string) Tool {
		w := newWalker(raw, m.Family)
		w.inline = w.narrow
		root := w.schema(w.root, true)
		root.set("type", `"object"`)
		root.remove("enum", "const", "items")
		if !root.has("properties") {
			root.set("properties", "{}")
			// A grammar reads a list of properties as complete unless it is told otherwise.
			if m.Family == Other && raw != "" && !root.has("additionalProperties") {
				root.set("additionalProperties", "true")
			}
		}
		if defs := w.definitions(); len(defs) > 0 {
			root.set("$defs", defs.String())
		}
		var tool Tool
		if m.SafeKeys {
			tool.ToVendor, tool.FromVendor = rename(&root)
		}
		tool.Schema = json.RawMessage(root.String())
		return tool
	})
}

// Output mends an answer's schema. Objects are closed to properties that they
// do not list. Nothing else that the original allows is ruled out.
func (m *Mender) Output(original json.RawMessage) Output {
	if len(original) > maxOutputBytes {
		return Output{}
	}
	return m.outputs.Get(original, func(raw string) Output {
		w := newWalker(raw, m.Family)
		w.inline, w.output = true, true
		root := w.schema(w.root, false)
		isObject := root.get("type").Str == "object"
		switch {
		case root.untyped():
		case !w.narrow && !isObject:
		case m.Family == Claude && (w.open || w.optional > maxOptional || w.unions > maxUnions):
		default:
			return Output{json.RawMessage(root.String()), isObject && !w.open && w.optional == 0}
		}
		return Output{}
	})
}

// Names maps the names of a call's arguments.
type Names map[string]string

// Apply renames the keys of a JSON object, and keeps its values and their order.
func (n Names) Apply(arguments json.RawMessage) json.RawMessage {
	if len(n) == 0 {
		return arguments
	}
	var out object
	for key, value := range gjson.ParseBytes(arguments).ForEach {
		out = append(out, field{n.of(key.Str), value.Raw})
	}
	return json.RawMessage(out.String())
}

func (n Names) of(name string) string {
	if other, ok := n[name]; ok {
		return other
	}
	return name
}

func rename(root *object) (to, from Names) {
	to, from = Names{}, Names{}
	properties := parse(root.get("properties"))
	for i, p := range properties {
		stem := unsafeKey.ReplaceAllString(p.key, "_")
		if stem == p.key && stem != "" && len(stem) <= maxKey {
			continue
		}
		name := text.Head(stem, maxKey)
		for n := 2; name == "" || properties.has(name); n++ {
			name = fmt.Sprint(text.Head(stem, maxKey-8), "_", n)
		}
		to[p.key], from[name] = name, p.key
		property := parse(gjson.Parse(p.raw))
		property.note("stands for " + quote(p.key))
		properties[i] = field{name, property.String()}
	}
	root.set("properties", properties.String())
	var required []string
	for _, name := range root.required() {
		required = append(required, to.of(name))
	}
	root.require(required)
	return to, from
}
