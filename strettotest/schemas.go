package strettotest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

var (
	propertyPattern = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	// Each escape in turn, with a whole pair of surrogates as one. The group is half a pair.
	escapePattern = regexp.MustCompile(`\\(?is:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)
)

// checkText refuses JSON whose strings are not Unicode.
func checkText(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("not valid JSON: it is not UTF-8")
	}
	if !bytes.Contains(data, []byte(`\ud`)) && !bytes.Contains(data, []byte(`\uD`)) {
		return nil
	}
	for _, escape := range escapePattern.FindAllSubmatch(data, -1) {
		if escape[1] != nil {
			return fmt.Errorf("not valid JSON: the surrogate %s has no partner", escape[0])
		}
	}
	return nil
}

// schemaRules are where a format has its schemas, and what its vendor asks of them.
type schemaRules struct {
	tools  string // a gjson path to the list of the tools' schemas
	format string // a gjson path to the object that has the answer's schema and strict
	root   func(gjson.Result) error
	each   func(gjson.Result) error
}

var (
	anthropicSchemas = schemaRules{"tools.#.input_schema", "output_config.format", anthropicRoot, currentDraft}
	chatSchemas      = schemaRules{"tools.#.function.parameters", "response_format.json_schema", openAIRoot, openAISchema}
	responsesSchemas = schemaRules{"tools.#.parameters", "text.format", openAIRoot, openAISchema}
	geminiSchemas    = schemaRules{"tools.#.functionDeclarations.#.parametersJsonSchema|@flatten", "", objectRoot, requiredAreListed}
)

func (r schemaRules) check(body []byte) error {
	for i, schema := range gjson.GetBytes(body, r.tools).Array() {
		if !schema.IsObject() {
			continue
		}
		if err := cmp.Or(r.root(schema), eachSchema(schema, r.each)); err != nil {
			return fmt.Errorf("tools.%d: invalid schema: %w", i, err)
		}
	}
	format := gjson.GetBytes(body, r.format)
	// Anthropic is always strict, but lets properties be optional.
	if strict := format.Get("strict"); strict.Bool() || r.format == anthropicSchemas.format {
		if err := eachSchema(format.Get("schema"), func(s gjson.Result) error { return closed(s, strict.Bool()) }); err != nil {
			return fmt.Errorf("%s: invalid schema: %w", r.format, err)
		}
	}
	return nil
}

func eachSchema(s gjson.Result, check func(gjson.Result) error) error {
	if !s.IsObject() {
		return nil
	}
	err := cmp.Or(check(s), eachSchema(s.Get("items"), check), eachSchema(s.Get("additionalProperties"), check))
	for _, key := range []string{"properties", "$defs", "anyOf", "oneOf", "allOf"} {
		for _, member := range s.Get(key).ForEach {
			err = cmp.Or(err, eachSchema(member, check))
		}
	}
	return err
}

func has(list gjson.Result, name string) bool {
	return slices.ContainsFunc(list.Array(), func(member gjson.Result) bool { return member.Str == name })
}

func refuseIf(broken bool, rule string) error {
	if broken {
		return errors.New(rule)
	}
	return nil
}

func objectRoot(s gjson.Result) error {
	return refuseIf(s.Get("type").Str != "object", `the type must be "object"`)
}

func flatRoot(s gjson.Result) error {
	branches := s.Get("anyOf").Exists() || s.Get("oneOf").Exists() || s.Get("allOf").Exists()
	return cmp.Or(refuseIf(branches, "anyOf, oneOf and allOf are not supported at the top level"), objectRoot(s))
}

func anthropicRoot(s gjson.Result) error {
	for key := range s.Get("properties").ForEach {
		if !propertyPattern.MatchString(key.Str) {
			return fmt.Errorf("the property key %q must match %s", key.Str, propertyPattern)
		}
	}
	return flatRoot(s)
}

func openAIRoot(s gjson.Result) error {
	return cmp.Or(refuseIf(!s.Get("properties").IsObject(), "an object schema is missing properties"), flatRoot(s))
}

func currentDraft(s gjson.Result) error {
	old := s.Get("exclusiveMinimum").IsBool() || s.Get("exclusiveMaximum").IsBool() || s.Get("required").IsBool() || s.Get("items").IsArray()
	return refuseIf(old, "it must match JSON Schema draft 2020-12")
}

func openAISchema(s gjson.Result) error {
	return cmp.Or(refuseIf(has(s.Get("type"), "array") && !s.Get("items").Exists(), "an array schema is missing items"), currentDraft(s))
}

func requiredAreListed(s gjson.Result) error {
	properties := s.Get("properties").Map()
	for _, name := range s.Get("required").Array() {
		if _, ok := properties[name.Str]; !ok {
			return fmt.Errorf("the required property %q is not defined", name.Str)
		}
	}
	return nil
}

func closed(s gjson.Result, allRequired bool) error {
	if has(s.Get("type"), "object") && s.Get("additionalProperties").Type != gjson.False {
		return errors.New("additionalProperties must be false")
	}
	for key := range s.Get("properties").ForEach {
		if allRequired && !has(s.Get("required"), key.Str) {
			return fmt.Errorf("the property %q must be required", key.Str)
		}
	}
	return nil
}
