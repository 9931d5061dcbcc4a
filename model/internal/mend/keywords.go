package mend

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// A grammar spells a bounded length out, and refuses to grow too large.
	maxRepeats = 100
	// Past this a vendor rounds a number, or refuses it.
	maxExact = 1 << 53
)

var (
	types = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	// These are the formats that vendors enforce in an answer.
	formats = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
	// Vendors compile a pattern with engines that disagree about these.
	unportable = regexp.MustCompile(`\\[pPzAQC0]|\(\?[^:]|\[\[:`)
)

// modernise rewrites the forms of older drafts and of OpenAPI, and gives a type where one is implied.
func modernise(s *object) {
	for exclusive, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if flag := s.get(exclusive); flag.Type == gjson.True && s.has(bound) {
			s.set(exclusive, s.get(bound).Raw)
			s.remove(bound)
		} else if flag.IsBool() {
			s.remove(exclusive)
		}
	}
	var kinds []string
	for _, kind := range s.get("type").Array() {
		if name := strings.ToLower(kind.Str); slices.Contains(types, name) {
			kinds = append(kinds, name)
		}
	}
	switch {
	case len(kinds) > 0 || s.has("$ref"):
	case s.has("properties"):
		kinds = []string{"object"}
	case s.has("items") || s.has("prefixItems"):
		kinds = []string{"array"}
	case s.get("const").Type == gjson.String || all(elements(s.get("enum")), isString):
		kinds = []string{"string"}
	}
	if s.get("nullable").Type == gjson.True {
		if len(kinds) > 0 {
			kinds = append(kinds, "null")
		}
		for key, null := range map[string]string{"enum": "null", "anyOf": `{"type":"null"}`, "oneOf": `{"type":"null"}`} {
			if members := raws(elements(s.get(key))); len(members) > 0 {
				s.set(key, list(unique(append(members, null))))
			}
		}
	}
	s.remove("nullable")
	switch kinds = unique(kinds); len(kinds) {
	case 0:
		s.remove("type")
	case 1:
		s.set("type", quote(kinds[0]))
	default:
		s.set("type", quote(kinds))
	}
}

// keywords moves what the vendor would refuse into the description.
func (w *walker) keywords(s *object) {
	if fixed := s.get("const"); fixed.Exists() && (w.narrow || w.output) {
		s.remove("const")
		s.set("enum", "["+fixed.Raw+"]")
	}
	var notes []string
	*s = slices.DeleteFunc(*s, func(f field) bool {
		if w.takes(f.key, gjson.Parse(f.raw)) {
			return false
		}
		if f.raw != "null" && !meaningless(f.key) {
			notes = append(notes, f.key+": "+f.raw)
		}
		return true
	})
	if len(notes) > 0 {
		s.note(strings.Join(notes, ", "))
	}
	if w.output && w.family == Claude && s.has("enum") && s.get("type").IsArray() {
		s.remove("type") // it refuses the two together
	}
}

// meaningless reports whether a keyword tells a model nothing.
func meaningless(key string) bool {
	return strings.HasPrefix(key, "$") || strings.HasPrefix(key, "x-") || key == "definitions" || key == "id"
}

func (w *walker) takes(key string, value gjson.Result) bool {
	claudeAnswer := w.output && w.family == Claude
	switch key {
	case "type", "properties", "required", "additionalProperties", "items", "anyOf", "$ref":
		return true
	case "description", "title":
		return isString(value)
	case "const":
		return exact(value)
	case "default":
		return exact(value) && !w.output
	case "enum":
		return all(elements(value), func(v gjson.Result) bool {
			if w.family == Gemini {
				return exact(v) && (isString(v) || v.Type == gjson.Number)
			}
			return exact(v) && (v.Type != gjson.JSON || !w.output)
		})
	case "minimum", "maximum":
		return value.Type == gjson.Number && exact(value) && !claudeAnswer
	case "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return value.Type == gjson.Number && exact(value) && !claudeAnswer && !w.narrow
	case "minItems", "maxItems", "minLength", "maxLength":
		count := strings.Trim(value.Raw, "0123456789") == "" && exact(value)
		if claudeAnswer {
			return count && key == "minItems" && value.Num <= 1
		}
		return count && (!w.narrow || value.Num <= maxRepeats)
	case "format":
		return isString(value) && !w.narrow && (!w.output || slices.Contains(formats, value.Str))
	case "pattern":
		_, err := regexp.Compile(value.Str)
		return isString(value) && !w.narrow && !claudeAnswer && err == nil && !unportable.MatchString(value.Str)
	}
	return false
}

func isString(v gjson.Result) bool { return v.Type == gjson.String }

func exact(v gjson.Result) bool { return v.Type != gjson.Number || math.Abs(v.Num) < maxExact }

// all is false of no values.
func all(values []gjson.Result, test func(gjson.Result) bool) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(v gjson.Result) bool { return !test(v) })
}

func raws(values []gjson.Result) (out []string) {
	for _, member := range values {
		out = append(out, member.Raw)
	}
	return out
}
