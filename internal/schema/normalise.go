package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// home is where the validator believes a schema to be. It does not hold those
// of this site to a meta-schema, which would refuse harmless things such as a
// name that is required twice.
const home = "https://json-schema.org/stretto"

var typeNames = strings.Fields("null boolean integer number string array object")

// validator rewrites d, in place, as a schema of draft 2020-12 that refers only
// to itself, and compiles that. It calls follow before it follows a reference.
func (d *document) validator(follow func(any) error) (*jsonschema.Schema, error) {
	for _, s := range d.schemas {
		if d.dropUncheckable(s) {
			d.doubt(identity(s))
		}
	}
	defs := object{"root": d.root}
	for id, s := range d.schemas {
		if target, ok := d.targets[id]; ok {
			name := fmt.Sprintf("%p", target)
			if kindOf(target) == "boolean" {
				name = fmt.Sprint(target)
			}
			defs[name], s["$ref"], s["format"] = target, "#/$defs/"+name, "reference"
		}
		d.loosen(s)
		modernise(s)
	}
	c := jsonschema.NewCompiler()
	c.UseLoader(nil) // the default one reads files
	c.DefaultDraft(jsonschema.Draft2020)
	c.AssertFormat()
	c.RegisterFormat(&jsonschema.Format{Name: "reference", Validate: follow})
	if err := c.AddResource(home, object{"$defs": defs}); err != nil {
		return nil, err
	}
	return c.Compile(home + "#/$defs/root")
}

// dropUncheckable leaves only what the validator is to check, and reports
// whether a value might have failed the rest.
func (d *document) dropUncheckable(s object) (unsure bool) {
	_, resolved := d.targets[identity(s)]
	unsure = s["$ref"] != nil && !resolved || s["$comment"] == unchecked || s["$dynamicRef"] != nil || s["$recursiveRef"] != nil
	alone := d.refAlone && s["$ref"] != nil
	maps.DeleteFunc(s, func(keyword string, v any) bool {
		if alone || keyword == "const" || keyword == "nullable" {
			return alone && keyword != "nullable"
		}
		return v == nil || kinds[keyword] == nil || keyword[0] == '$' || keyword == "definitions" || keyword == "format" ||
			kindOf(v) == "number" && !usable(keyword, v)
	})
	names, ok := s["type"].([]any)
	if !ok && s["type"] != nil {
		names = []any{s["type"]}
	}
	if slices.ContainsFunc(names, func(name any) bool { return !slices.Contains(typeNames, fmt.Sprint(name)) }) {
		delete(s, "type")
		unsure = true
	}
	if source, ok := s["pattern"].(string); ok && d.beyondRE2[source] {
		delete(s, "pattern")
		unsure = true
	}
	patterns, _ := s["patternProperties"].(object)
	for source := range patterns {
		if d.beyondRE2[source] {
			delete(patterns, source)
			delete(s, "additionalProperties")
			unsure = true
		}
	}
	return unsure
}

// usable reports whether the validator can work with a keyword's number.
func usable(keyword string, v any) bool {
	switch n := exact(v); {
	case n == nil:
		return false
	case keyword == "multipleOf":
		return n.Sign() > 0
	default: // it holds a count in an int
		return strings.HasSuffix(keyword, "imum") || n.Num().IsInt64()
	}
}

// doubt marks a schema, and all that rest on it, as accepting more than was written.
func (d *document) doubt(id uintptr) {
	if id != 0 && !d.unsure[id] {
		d.unsure[id] = true
		for _, user := range d.users[id] {
			d.doubt(user)
		}
	}
}

// loosen keeps what was left unchecked from counting as a match where a match refuses a value.
func (d *document) loosen(s object) {
	unsure := func(v any) bool {
		sub, _ := v.(object)
		return d.unsure[identity(sub)]
	}
	all, _ := s["allOf"].([]any)
	if subs, _ := s["oneOf"].([]any); slices.ContainsFunc(subs, unsure) {
		all = append(all, object{"anyOf": subs})
		delete(s, "oneOf")
	}
	if unsure(s["if"]) {
		if s["then"] != nil && s["else"] != nil {
			all = append(all, object{"anyOf": []any{object{"allOf": []any{s["if"], s["then"]}}, s["else"]}})
		}
		delete(s, "then")
	}
	s["allOf"] = all
	for keyword, restsOn := range map[string]any{"not": s["not"], "maxContains": s["contains"], "unevaluatedItems": s, "unevaluatedProperties": s} {
		if unsure(restsOn) {
			delete(s, keyword)
		}
	}
}

// modernise rewrites the forms of older drafts and of OpenAPI that the validator would ignore.
func modernise(s object) {
	if tuple, ok := s["items"].([]any); ok {
		s["prefixItems"] = tuple
		if s["items"] = s["additionalItems"]; s["items"] == nil {
			delete(s, "items")
		}
	}
	if s["nullable"] == true {
		rest := maps.Clone(s)
		clear(s)
		s["if"], s["else"] = object{"type": "null"}, rest
	}
}
