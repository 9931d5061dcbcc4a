package mend

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxDepth = 32
	// References may multiply a schema without end. Past this they give only their type.
	maxInlinedBytes = 128 << 10
)

// walker mends one schema.
type walker struct {
	root   gjson.Result
	family Family
	narrow bool // the vendor knows few keywords
	inline bool // references are replaced by what they name
	output bool

	depth     int
	inlined   int
	following []string // the references being inlined
	referred  object   // from each reference that is kept to its definition's name

	// What an answer's schema has that a vendor may not enforce.
	open             bool // a value of any type, or an object with any keys
	optional, unions int
}

func newWalker(raw string, family Family) *walker {
	w := &walker{family: family, narrow: family == Other || family == Gemini}
	if compact := new(bytes.Buffer); json.Compact(compact, []byte(raw)) == nil {
		w.root = gjson.Parse(compact.String())
	}
	return w
}

// schema mends a schema. A flat one, as a tool's root must be, has neither a reference nor alternatives.
func (w *walker) schema(value gjson.Result, flat bool) object {
	w.depth++
	defer func(n int) { w.depth, w.following = w.depth-1, w.following[:n] }(len(w.following))
	s := parse(value)
	if w.depth > maxDepth {
		s = outline(s)
	}
	s = w.expand(s, flat)
	w.flatten(&s, flat)
	modernise(&s)
	w.properties(&s)
	w.items(&s)
	w.alternatives(&s)
	w.keywords(&s)
	if s.untyped() {
		w.open = true
	}
	if len(s) == 0 && w.family == Other && !flat {
		s.note("any JSON value") // llama.cpp reads {} as an object
	}
	return s
}

func (w *walker) child(value gjson.Result) string { return w.schema(value, false).String() }

// outline keeps what says the most of a schema without leading anywhere.
func outline(s object) object {
	return slices.DeleteFunc(s, func(f field) bool { return f.key != "type" && f.key != "description" })
}

// expand merges into s what it refers to and all of its allOf, which are yet to be mended.
func (w *walker) expand(s object, flat bool) object {
	parts, ref := elements(s.get("allOf")), s.get("$ref").Str
	s.remove("allOf")
	target := w.resolve(ref)
	if target.IsObject() && !w.inline && !flat && len(parts) == 0 {
		s.set("$ref", quote("#/$defs/"+w.define(ref)))
		return s
	}
	if s.remove("$ref"); slices.Contains(w.following, ref) || w.inlined > maxInlinedBytes {
		s = both(s, outline(parse(target)))
	} else if target.IsObject() {
		w.following, w.inlined = append(w.following, ref), w.inlined+len(target.Raw)
		s = both(s, w.expand(parse(target), true))
	}
	for _, part := range parts {
		s = both(s, w.expand(parse(part), true))
	}
	return s
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a JSON pointer into the root. Any other reference names nothing.
func (w *walker) resolve(ref string) gjson.Result {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return gjson.Result{}
	}
	target := w.root
	for _, step := range steps[1:] {
		target = target.Get(gjson.Escape(unescape.Replace(step)))
	}
	return target
}

// define names a reference's definition. All go under $defs, since mending may
// move or rename the place that a pointer led to.
func (w *walker) define(ref string) string {
	if w.referred.has(ref) {
		return w.referred.get(ref).Str
	}
	stem := unsafeKey.ReplaceAllString(ref[strings.LastIndexByte(ref, '/')+1:], "_")
	name := stem
	for n := 2; slices.ContainsFunc(w.referred, func(f field) bool { return f.raw == quote(name) }); n++ {
		name = fmt.Sprint(stem, "_", n)
	}
	w.referred.set(ref, quote(name))
	return name
}

func (w *walker) definitions() (defs object) {
	for i := 0; i < len(w.referred); i++ { // it grows meanwhile
		ref := w.referred[i]
		defs = append(defs, field{gjson.Parse(ref.raw).Str, w.child(w.resolve(ref.key))})
	}
	return defs
}

// both merges two schemas that must both hold. Where they disagree, s has its way.
func both(s, other object) object {
	for _, f := range other {
		switch {
		case !s.has(f.key):
			s = append(s, f)
		case f.key == "required":
			s.require(append(s.required(), other.required()...))
		case f.key == "properties":
			properties := parse(s.get(f.key))
			for _, p := range parse(other.get(f.key)) {
				if own := properties.get(p.key); own.Exists() && own.Raw != p.raw {
					p.raw = `{"allOf":` + list([]string{own.Raw, p.raw}) + "}"
				}
				properties.set(p.key, p.raw)
			}
			s.set(f.key, properties.String())
		}
	}
	return s
}

// flatten turns alternatives into one object with the properties of all. Beside
// an object's own properties a grammar would take the alternatives alone.
func (w *walker) flatten(s *object, flat bool) {
	if !flat && !s.has("properties") {
		return
	}
	branches := append(elements(s.get("anyOf")), elements(s.get("oneOf"))...)
	if s.remove("anyOf", "oneOf"); len(branches) == 0 {
		return
	}
	var (
		names, shapes, common []string
		kinds                 = map[string][]string{}
		following             = len(w.following)
	)
	for i, value := range branches {
		branch := w.expand(parse(value), true)
		w.flatten(&branch, true)
		w.following = w.following[:following]
		var shape []string
		required := branch.required()
		for _, p := range parse(branch.get("properties")) {
			names, kinds[p.key] = append(names, p.key), append(kinds[p.key], p.raw)
			if fixed := gjson.Get(p.raw, "const"); fixed.Exists() {
				shape = append(shape, p.key+" = "+fixed.Raw)
				required = slices.DeleteFunc(required, func(name string) bool { return name == p.key })
			}
		}
		shapes = append(shapes, strings.Join(append(shape, required...), ", "))
		if required = branch.required(); i == 0 {
			common = required
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(required, name) })
	}
	properties := parse(s.get("properties"))
	for _, name := range unique(names) {
		// What the object itself says of a property holds in every alternative.
		if !properties.has(name) {
			properties.set(name, anyOf(kinds[name]))
		}
	}
	s.set("properties", properties.String())
	s.require(append(s.required(), common...))
	if shapes = unique(shapes); len(shapes) > 1 && !slices.Contains(shapes, "") {
		s.note("give " + strings.Join(shapes, "; or "))
	}
}

func (w *walker) properties(s *object) {
	required := s.required()
	var properties object
	for _, p := range parse(s.get("properties")) {
		value := gjson.Parse(p.raw)
		if value.Get("required").Type == gjson.True { // draft 3
			required = append(required, p.key)
		}
		if value.Type != gjson.False {
			properties = append(properties, field{p.key, w.child(value)})
		}
	}
	listed := len(properties) > 0
	if s.has("patternProperties") {
		s.set("additionalProperties", "true")
	}
	for _, name := range required {
		if !properties.has(name) { // Gemini refuses that, and a grammar would never write it
			properties.set(name, w.child(gjson.Result{}))
		}
	}
	if s.require(required); len(properties) > 0 {
		s.set("properties", properties.String())
	} else {
		s.remove("properties") // a grammar would allow only {}
	}
	switch rest := s.get("additionalProperties"); {
	case rest.IsObject():
		s.set("additionalProperties", w.child(rest))
	case !rest.IsBool():
		s.remove("additionalProperties")
		if len(properties) > 0 && !listed {
			s.set("additionalProperties", "true")
		}
	}
	if !w.output || !s.is("object") {
		return
	}
	if listed && !s.has("additionalProperties") {
		s.set("additionalProperties", "false")
	}
	if s.get("additionalProperties").Type != gjson.False {
		w.open = true
	} else if len(properties) == 0 {
		s.set("properties", "{}")
	}
	w.optional += len(properties) - len(s.required())
}

// items gives every array one schema for its items. A tuple's order goes in the description.
func (w *walker) items(s *object) {
	rest, tuple := s.get("items"), elements(s.get("prefixItems"))
	if rest.IsArray() {
		rest, tuple = s.get("additionalItems"), rest.Array()
	}
	if s.remove("prefixItems", "additionalItems"); !s.is("array") {
		s.remove("items")
		return
	}
	var kinds []string
	for _, member := range tuple {
		kinds = append(kinds, w.child(member))
	}
	if len(tuple) > 0 {
		s.note("in order: " + list(raws(tuple)))
		w.unions++
	}
	if len(tuple) == 0 || rest.IsObject() {
		kinds = append(kinds, w.child(rest))
	}
	s.set("items", anyOf(kinds))
}

// alternatives leaves only anyOf, which all vendors know.
func (w *walker) alternatives(s *object) {
	branches := elements(s.get("anyOf"))
	if len(branches) == 0 {
		branches = elements(s.get("oneOf"))
	}
	if len(branches) > 0 && s.has("items") { // they can only narrow what the array has said
		s.note("one of: " + list(raws(branches)))
		branches = nil
	}
	var kinds []string
	for _, branch := range branches {
		if branch.Type == gjson.False {
			continue
		}
		// Gemini and grammars read an alternative without what stands beside it.
		kind := parse(branch)
		if kind.untyped() && s.has("type") {
			kind.set("type", s.get("type").Raw)
		}
		kinds = append(kinds, w.child(gjson.Parse(kind.String())))
	}
	if s.remove("oneOf"); len(kinds) == 0 {
		s.remove("anyOf")
	} else {
		s.set("anyOf", list(kinds))
		s.remove("type")
	}
	if len(kinds) > 0 || s.get("type").IsArray() {
		w.unions++
	}
}
