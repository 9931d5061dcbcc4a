package agentsfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/internal/quantity"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// object is a mapping that is passed on as JSON.
type object map[string]any

func (o *object) decode(_, n *yaml.Node, f field) error {
	if err := needMapping(n, f); err != nil {
		return err
	}
	values := json.NewDecoder(bytes.NewReader(appendJSON(nil, n)))
	values.UseNumber()
	return values.Decode((*map[string]any)(o))
}

// jsonSchema is a JSON Schema with its keys in the file's order, which is the
// order in which models tend to write the fields.
type jsonSchema json.RawMessage

func (s *jsonSchema) decode(key, n *yaml.Node, f field) error {
	if err := needMapping(n, f); err != nil || isNull(n) {
		return err
	}
	if err := tidySchema(n); err != nil {
		return err
	}
	*s = appendJSON(nil, n)
	if err := schema.Check(json.RawMessage(*s)); err != nil {
		return faultf(key, "%s: %s", f.name, text.Clip(err.Error(), 300))
	}
	return nil
}

var (
	schemaTypes = []string{"array", "boolean", "integer", "null", "number", "object", "string"}
	// The keywords whose values are schemas, mappings of them, numbers and booleans.
	subschemas     = strings.Fields("items prefixItems contains additionalProperties propertyNames allOf anyOf oneOf not if then else")
	schemaMaps     = strings.Fields("properties patternProperties $defs definitions")
	numberKeywords = strings.Fields("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties")
	boolKeywords   = strings.Fields("additionalProperties uniqueItems")
)

// tidySchema gives keywords' values the types that JSON Schema wants, however
// they were quoted, and refuses a type that no value could have.
func tidySchema(n *yaml.Node) error {
	for key, value := range pairs(n) {
		items := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			items = value.Content
		} else if slices.Contains(schemaMaps, key.Value) {
			items = nil
			for _, item := range pairs(value) {
				items = append(items, item)
			}
		}
		for _, item := range items {
			if err := tidyKeyword(key.Value, item); err != nil {
				return err
			}
		}
	}
	return nil
}

func tidyKeyword(keyword string, n *yaml.Node) error {
	lower := strings.ToLower(n.Value)
	switch {
	case n.Kind != yaml.ScalarNode:
		if slices.Contains(subschemas, keyword) || slices.Contains(schemaMaps, keyword) {
			return tidySchema(n)
		}
	case keyword == "type":
		if !slices.Contains(schemaTypes, lower) {
			return faultf(n, "%s", unknown("type", n.Value, schemaTypes))
		}
		n.Tag, n.Value = "!!str", lower
	case keyword == "required" && n.ShortTag() == "!!bool":
		return faultf(n, "required is a list of names beside properties, as in required: [city]")
	case keyword == "required", keyword == "description", keyword == "title", keyword == "pattern":
		n.Tag = "!!str"
	case slices.Contains(numberKeywords, keyword):
		n.Tag = "!!float"
	case slices.Contains(boolKeywords, keyword):
		n.Tag = "!!bool"
	case slices.Contains(schemaMaps, keyword) && !isNull(n) && n.ShortTag() != "!!bool":
		return faultf(n, "each of %s must be a schema, as in {type: string}", keyword)
	}
	return nil
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

func appendJSON(b []byte, n *yaml.Node) []byte {
	if n.Kind != yaml.ScalarNode {
		brackets := "[]"
		if n.Kind == yaml.MappingNode {
			brackets = "{}"
		}
		b = append(b, brackets[0])
		for i, child := range n.Content {
			if i > 0 && (n.Kind != yaml.MappingNode || i%2 == 0) {
				b = append(b, ',')
			}
			if n.Kind == yaml.MappingNode && i%2 == 0 {
				b = append(appendString(b, child.Value), ':')
			} else {
				b = appendJSON(b, child)
			}
		}
		return append(b, brackets[1])
	}
	switch n.ShortTag() {
	case "!!null":
		return append(b, "null"...)
	case "!!bool":
		if v, err := parseBool(strings.ToLower(n.Value)); err == nil {
			return strconv.AppendBool(b, v)
		}
	case "!!int", "!!float":
		if jsonNumber.MatchString(n.Value) {
			return append(b, n.Value...)
		}
		// With a leading zero it is a code, such as 007, and stays text.
		if x, err := quantity.Number(n.Value); err == nil && n.Value[0] != '0' {
			return strconv.AppendFloat(b, x, 'f', -1, 64)
		}
	}
	return appendString(b, n.Value)
}

func appendString(b []byte, s string) []byte {
	quoted, _ := schema.Marshal(s) // a string always marshals
	return append(b, quoted...)
}
