package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

type object = map[string]any

// unchecked is the $comment of a schema from which Mend has removed something.
const unchecked = "Partly unchecked."

// document is a schema of any draft, with its references and patterns resolved.
type document struct {
	root      any
	refAlone  bool // up to draft 7, a $ref's siblings are ignored
	schemas   map[uintptr]object
	targets   map[uintptr]any       // by the schema that has the $ref; absent if remote
	users     map[uintptr][]uintptr // the schemas that hold each, or refer to it
	unsure    map[uintptr]bool
	beyondRE2 map[string]bool // by pattern
	faults    []fault
}

// fault is a part of a schema that is wrong in every draft.
type fault struct {
	message string
	mend    func()
}

// The keywords that hold schemas, by how they hold them.
var (
	schemaKeywords = strings.Fields("items additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties propertyNames not if then else")
	listKeywords   = strings.Fields("items prefixItems allOf anyOf oneOf")
	mapKeywords    = strings.Fields("properties patternProperties dependentSchemas dependentRequired dependencies $defs definitions")
)

// kinds holds the JSON types that each keyword's value may have.
var kinds = func() map[string][]string {
	all := map[string][]string{}
	for kind, keywords := range map[string][]string{
		"object":  slices.Concat(schemaKeywords, mapKeywords),
		"boolean": append(strings.Fields("uniqueItems exclusiveMinimum exclusiveMaximum"), schemaKeywords...),
		"array":   append(strings.Fields("type enum required"), listKeywords...),
		"string":  strings.Fields("type pattern format title description $ref $id $schema $anchor"),
		"number": strings.Fields(`minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength
			minItems maxItems minContains maxContains minProperties maxProperties`),
	} {
		for _, k := range keywords {
			all[k] = append(all[k], kind)
			slices.Sort(all[k])
		}
	}
	return all
}()

func kindOf(v any) string {
	switch v.(type) {
	case object:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case json.Number:
		return "number"
	}
	return "null"
}

func identity(s object) uintptr { return reflect.ValueOf(s).Pointer() }

// place is where a schema is: its path, for messages, and what its references are relative to.
type place struct {
	path string
	base *url.URL
	user uintptr // the schema that applies it, if any
}

func (p place) at(key any) place { return place{fmt.Sprint(p.path, "/", key), p.base, p.user} }

type reference struct {
	from object
	place
}

type reader struct {
	*document
	named map[string]any // by $id, and by anchor
	refs  []reference
}

var earlyDraft = regexp.MustCompile(`/draft-0[3-7]/`)

func read(root any) *document {
	r := reader{
		document: &document{
			root: root, schemas: map[uintptr]object{}, targets: map[uintptr]any{},
			users: map[uintptr][]uintptr{}, unsure: map[uintptr]bool{}, beyondRE2: map[string]bool{},
		},
		named: map[string]any{"file:///": root},
	}
	if s, ok := root.(object); ok {
		draft, _ := s["$schema"].(string)
		r.refAlone = earlyDraft.MatchString(draft)
	}
	r.schema(root, place{path: "#", base: &url.URL{Scheme: "file", Path: "/"}}, func(any) {})
	for i := 0; i < len(r.refs); i++ { // following one can find more
		r.follow(r.refs[i])
	}
	return r.document
}

func (r *reader) broken(s object, keyword string, p place, why string) {
	r.faults = append(r.faults, fault{p.at(keyword).path + ": " + why, func() {
		delete(s, keyword)
		s["$comment"] = unchecked
	}})
}

// schema reads v, for which replace can put another.
func (r *reader) schema(v any, p place, replace func(any)) {
	s, ok := v.(object)
	if !ok && kindOf(v) != "boolean" {
		r.faults = append(r.faults, fault{p.path + ": must be a schema", func() { replace(object{"$comment": unchecked}) }})
	}
	r.users[identity(s)] = append(r.users[identity(s)], p.user)
	if !ok || r.schemas[identity(s)] != nil {
		return
	}
	r.schemas[identity(s)], p.user = s, identity(s)
	if id, ok := s["$id"].(string); ok && (!r.refAlone || s["$ref"] == nil) {
		if u, err := p.base.Parse(id); err == nil {
			r.named[u.String()], p.base = s, u
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor, ok := s[keyword].(string); ok {
			r.named[p.base.ResolveReference(&url.URL{Fragment: anchor}).String()] = s
		}
	}
	for _, keyword := range slices.Sorted(maps.Keys(s)) {
		if want := kinds[keyword]; want == nil || s[keyword] == nil {
			continue
		} else if !slices.Contains(want, kindOf(s[keyword])) {
			r.broken(s, keyword, p, "must be of type "+strings.Join(want, " or "))
		} else if err := r.keyword(s, keyword, p); err != nil {
			r.broken(s, keyword, p, err.Error())
		}
	}
}

func (r *reader) keyword(s object, keyword string, p place) error {
	list, isList := s[keyword].([]any)
	switch {
	case keyword == "$ref":
		r.refs = append(r.refs, reference{s, p})
	case keyword == "pattern":
		return r.pattern(s[keyword].(string))
	case keyword == "required", keyword == "type":
		if slices.ContainsFunc(list, func(v any) bool { return kindOf(v) != "string" }) {
			return errors.New("must list strings")
		}
	case isList && slices.Contains(listKeywords, keyword):
		for i, sub := range list {
			r.schema(sub, p.at(keyword).at(i), func(v any) { list[i] = v })
		}
	case slices.Contains(schemaKeywords, keyword):
		r.schema(s[keyword], p.at(keyword), func(v any) { s[keyword] = v })
	case slices.Contains(mapKeywords, keyword):
		subs := s[keyword].(object)
		if keyword == "$defs" || keyword == "definitions" {
			p.user = 0
		}
		for _, name := range slices.Sorted(maps.Keys(subs)) {
			if keyword == "patternProperties" {
				_ = r.pattern(name) // removing it would make its properties additional ones
			}
			if kindOf(subs[name]) != "array" || !strings.HasPrefix(keyword, "depend") {
				r.schema(subs[name], p.at(keyword).at(name), func(v any) { subs[name] = v })
			}
		}
	}
	return nil
}

// pattern fails only for what is not a regular expression in JavaScript either.
func (r *reader) pattern(source string) error {
	if _, seen := r.beyondRE2[source]; seen && !r.beyondRE2[source] {
		return nil
	}
	re, err := syntax.Parse(source, syntax.Perl) // compiling would write out every repetition
	if strings.Contains(source, "[^]") {         // any character there, and the start of a class in RE2
		re, err = nil, nil
	}
	r.beyondRE2[source] = re == nil
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		switch e.Code {
		case syntax.ErrMissingParen, syntax.ErrUnexpectedParen, syntax.ErrMissingBracket, syntax.ErrMissingRepeatArgument, syntax.ErrTrailingBackslash:
			return err
		}
	}
	return nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (r *reader) follow(ref reference) {
	written := ref.from["$ref"].(string)
	u, err := ref.base.Parse(written)
	if err != nil {
		return
	}
	target, fragment := r.named[u.String()], u.Fragment
	u.Fragment, u.RawFragment = "", ""
	if target == nil {
		if target = r.named[u.String()]; target == nil {
			return // remote, and never fetched
		}
		for key := range strings.SplitSeq(strings.TrimPrefix(fragment, "/"), "/") {
			target = child(target, pointerEscapes.Replace(key))
		}
	}
	if kind := kindOf(target); kind != "object" && kind != "boolean" {
		r.broken(ref.from, "$ref", ref.place, fmt.Sprintf("there is no schema at %q", written))
		return
	}
	r.targets[identity(ref.from)] = target
	r.schema(target, place{written, u, ref.user}, nil) // it may be under a keyword that we do not know
}

func child(v any, key string) any {
	if list, ok := v.([]any); ok {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
			return list[i]
		}
	}
	fields, _ := v.(object)
	return fields[key]
}
