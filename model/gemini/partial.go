package gemini

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto/model/internal/seal"
)

// nodeBytes is the least that a value adds to the arguments' JSON.
const nodeBytes = 2

// One step of a JSON path: .name, [0], ['name'] or ["name"].
var pathStep = regexp.MustCompile(`^(?:\.([^.\[]+)|\[(\d+)\]|\['((?:[^'\\]|\\.)*)'\]|\[("(?:[^"\\]|\\.)*")\])`)

// streamedCall is a call whose arguments come whole, or value by value, each
// with its path (Vertex AI's partialArgs).
type streamedCall struct {
	id, name, signature string

	whole  string
	root   *node
	size   int    // a lower bound on the length of the arguments
	broken string // the first piece that fitted nowhere
}

// node is a JSON value under construction. One of its fields is set.
type node struct {
	fields  map[string]*node
	items   []*node
	text    *strings.Builder
	literal string
}

// add takes a functionCall part and returns by how much the arguments grew.
func (c *streamedCall) add(f gjson.Result, limit int) int {
	before := c.size
	if args := f.Get("args"); args.Type != gjson.Null && c.whole == "" {
		c.whole = args.Raw
		c.size += len(args.Raw)
	}
	for _, piece := range f.Get("partialArgs").Array() {
		if c.broken == "" && c.size <= limit && !c.set(piece) {
			c.broken = piece.Raw
		}
	}
	return c.size - before
}

func (c *streamedCall) set(piece gjson.Result) bool {
	n := c.find(piece.Get("jsonPath").Str)
	if n == nil || n.fields != nil || n.items != nil {
		return false
	}
	for name, value := range piece.ForEach {
		switch name.Str {
		case "stringValue":
			if n.text == nil {
				n.text = &strings.Builder{}
			}
			n.text.WriteString(value.Str)
			c.size += len(value.Str)
		case "numberValue", "boolValue":
			n.literal = strings.Clone(value.Raw)
			c.size += len(value.Raw)
		case "nullValue":
			n.literal = "null"
		}
	}
	return true
}

// find returns the node at a path, making it if need be, or nil if it cannot be.
func (c *streamedCall) find(path string) *node {
	path, ok := strings.CutPrefix(path, "$")
	if !ok || path == "" {
		return nil
	}
	if c.root == nil {
		c.root = &node{}
	}
	n := c.root
	for depth := 0; path != ""; depth++ {
		step := pathStep.FindStringSubmatch(path)
		if step == nil || depth >= seal.MaxDepth || n.text != nil || n.literal != "" {
			return nil
		}
		path = path[len(step[0]):]
		if step[2] != "" {
			i, err := strconv.Atoi(step[2])
			if err != nil || i > len(n.items) || n.fields != nil {
				return nil
			}
			if i == len(n.items) {
				n.items = append(n.items, &node{})
				c.size += nodeBytes
			}
			n = n.items[i]
			continue
		}
		if n.items != nil {
			return nil
		}
		name := step[1] + strings.NewReplacer(`\'`, `'`, `\\`, `\`).Replace(step[3]) + gjson.Parse(step[4]).Str
		if n.fields == nil {
			n.fields = map[string]*node{}
		}
		if n.fields[name] == nil {
			n.fields[strings.Clone(name)] = &node{}
			c.size += len(name) + nodeBytes
		}
		n = n.fields[name]
	}
	return n
}

// arguments returns the finished JSON, or text that is no object if a piece was lost.
func (c *streamedCall) arguments() string {
	if c.root == nil && c.broken == "" {
		return c.whole
	}
	if c.broken == "" && (c.whole == "" || seal.IsEmptyObject(c.whole)) {
		if raw, err := json.Marshal(c.root.value()); err == nil {
			return string(raw)
		}
	}
	return "pieces that do not make one object: " + c.broken
}

func (n *node) value() any {
	switch {
	case n.fields != nil:
		fields := make(map[string]any, len(n.fields))
		for name, child := range n.fields {
			fields[name] = child.value()
		}
		return fields
	case n.items != nil:
		items := make([]any, len(n.items))
		for i, child := range n.items {
			items[i] = child.value()
		}
		return items
	case n.literal != "":
		return json.RawMessage(n.literal)
	case n.text != nil:
		return n.text.String()
	}
	return "" // Vertex AI leaves an empty string's value out
}
