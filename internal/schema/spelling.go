package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stretto/stretto/internal/text"
)

// encoding/json matches a key to a field whatever its case, and most other parsers
// do not. Arguments pass only if both kinds would read them alike.

// CheckArguments reports whether a call's arguments fit its tool's schema, and mean one thing to every reader.
func CheckArguments(raw json.RawMessage, arguments []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) {
		return errors.New("they are not a JSON object")
	}
	if err := Validate(raw, arguments); err != nil {
		return err
	}
	root, _ := Decode(raw) // nil if there is none
	top := described{document: read(root), top: true}
	top.include(root)
	return checkSpelling(top, arguments)
}

// Unmarshal is json.Unmarshal, but refuses a key twice, two keys for one field,
// and a key that is spelt otherwise than its field's tag.
func Unmarshal(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return err
	}
	return checkSpelling(typed{reflect.TypeOf(into)}, data)
}

// shape is what a schema or a Go type expects at one place in a value.
type shape interface {
	// names are those that must be spelt exactly.
	names() []string
	// folds reports whether key could be taken for another that differs only in case.
	folds(key string) bool
	member(key string) shape
	item(i int) shape
}

func checkSpelling(s shape, data []byte) error {
	if err := CheckKeys(data); err != nil {
		return err
	}
	v, _ := Decode(data) // the caller has parsed it
	return spelling(s, v)
}

func spelling(s shape, v any) error {
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			if !nests(item) {
				continue
			}
			if err := spelling(s.item(i), item); err != nil {
				return err
			}
		}
	case object:
		names, seen := s.names(), map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if !slices.Contains(names, key) {
				if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
					return fmt.Errorf("the key %q must be spelt %q", key, names[i])
				}
				if other, twice := seen[fold(key)]; twice && s.folds(key) {
					return fmt.Errorf("the keys %q and %q differ only in case", text.Clip(other, 100), text.Clip(key, 100))
				}
				seen[fold(key)] = key
			}
			if !nests(v[key]) {
				continue
			}
			if err := spelling(s.member(key), v[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func nests(v any) bool { return kindOf(v) == "object" || kindOf(v) == "array" }

// fold gives one string for all that strings.EqualFold holds equal.
func fold(s string) string {
	return strings.Map(func(r rune) rune {
		for unicode.SimpleFold(r) > r {
			r = unicode.SimpleFold(r)
		}
		return r
	}, s)
}

// described is every schema that may apply at one place.
type described struct {
	*document
	applying []object
	top      bool
}

func (d *described) include(v any) {
	s, ok := v.(object)
	if !ok || slices.ContainsFunc(d.applying, func(other object) bool { return identity(other) == identity(s) }) {
		return
	}
	d.applying = append(d.applying, s)
	for _, sub := range []any{d.targets[identity(s)], s["then"], s["else"]} {
		d.include(sub)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		list, _ := s[keyword].([]any)
		for _, sub := range list {
			d.include(sub)
		}
	}
}

func (d described) names() (names []string) {
	for _, s := range d.applying {
		properties, _ := s["properties"].(object)
		names = slices.AppendSeq(names, maps.Keys(properties))
	}
	slices.Sort(names)
	return names
}

// folds is for the arguments themselves and for any object that names its
// properties, unless the schema describes a map there.
func (d described) folds(string) bool {
	named := len(d.names()) > 0
	return (d.top || named) && !slices.ContainsFunc(d.applying, func(s object) bool {
		return kindOf(s["additionalProperties"]) == "object" || s["additionalProperties"] == true && !named || s["patternProperties"] != nil
	})
}

func (d described) member(key string) shape {
	below := described{document: d.document}
	for _, s := range d.applying {
		if property := child(s["properties"], key); property != nil {
			below.include(property)
			continue
		}
		below.include(s["additionalProperties"])
		byPattern, _ := s["patternProperties"].(object)
		for pattern, sub := range byPattern {
			if matches, _ := regexp.MatchString(pattern, key); matches {
				below.include(sub)
			}
		}
	}
	return below
}

func (d described) item(i int) shape {
	below := described{document: d.document}
	for _, s := range d.applying {
		below.include(s["items"])
		for _, keyword := range []string{"prefixItems", "items"} {
			if tuple, _ := s[keyword].([]any); i < len(tuple) {
				below.include(tuple[i])
			}
		}
	}
	return below
}

// typed is every Go type that may be decoded at one place.
type typed []reflect.Type

type field struct {
	name   string
	tagged bool
	t      reflect.Type
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func (ts typed) fields() (fields []field) {
	for i := 0; i < len(ts); i++ { // embedded structs join them
		if indirect(ts[i]).Kind() != reflect.Struct {
			continue
		}
		for f := range indirect(ts[i]).Fields() {
			switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
			case f.Tag.Get("json") == "-", !f.IsExported() && !f.Anonymous:
			case name != "":
				fields = append(fields, field{name, true, f.Type})
			case !f.Anonymous || indirect(f.Type).Kind() != reflect.Struct:
				fields = append(fields, field{f.Name, false, f.Type})
			case !slices.Contains(ts, f.Type):
				ts = append(slices.Clip(ts), f.Type)
			}
		}
	}
	return fields
}

// names leaves out a field with no tag, which does not say how its key is spelt.
func (ts typed) names() (names []string) {
	for _, f := range ts.fields() {
		if f.tagged {
			names = append(names, f.name)
		}
	}
	return names
}

func (ts typed) folds(key string) bool {
	return slices.ContainsFunc(ts.fields(), func(f field) bool { return strings.EqualFold(f.name, key) })
}

func (ts typed) member(key string) shape {
	below := ts.elements(reflect.Map)
	for _, f := range ts.fields() {
		if strings.EqualFold(f.name, key) && !slices.Contains(below, f.t) {
			below = append(below, f.t)
		}
	}
	return below
}

func (ts typed) item(int) shape { return ts.elements(reflect.Slice, reflect.Array) }

func (ts typed) elements(kinds ...reflect.Kind) (below typed) {
	for _, t := range ts {
		if t = indirect(t); slices.Contains(kinds, t.Kind()) {
			below = append(below, t.Elem())
		}
	}
	return below
}
