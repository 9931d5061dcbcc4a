package mend

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto/internal/schema"
)

// object is a JSON object that keeps the order of its keys, which is the order
// in which a model writes them, and the digits of its numbers.
type object []field

type field struct{ key, raw string }

func parse(value gjson.Result) (o object) {
	if !value.IsObject() {
		return nil
	}
	at := map[string]int{}
	for key, member := range value.ForEach {
		if i, repeated := at[key.Str]; repeated {
			o[i].raw = member.Raw
			continue
		}
		at[key.Str] = len(o)
		o = append(o, field{key.Str, member.Raw})
	}
	return o
}

func (o object) index(key string) int {
	return slices.IndexFunc(o, func(f field) bool { return f.key == key })
}

func (o object) has(key string) bool { return o.index(key) >= 0 }

func (o object) get(key string) gjson.Result {
	if i := o.index(key); i >= 0 {
		return gjson.Parse(o[i].raw)
	}
	return gjson.Result{}
}

func (o *object) set(key, raw string) {
	if i := o.index(key); i >= 0 {
		(*o)[i].raw = raw
		return
	}
	*o = append(*o, field{key, raw})
}

func (o *object) remove(keys ...string) {
	*o = slices.DeleteFunc(*o, func(f field) bool { return slices.Contains(keys, f.key) })
}

func (o object) String() string {
	members := make([]string, len(o))
	for i, f := range o {
		members[i] = quote(f.key) + ":" + f.raw
	}
	return "{" + strings.Join(members, ",") + "}"
}

// note adds to the description.
func (o *object) note(s string) {
	o.set("description", quote(strings.TrimSpace(o.get("description").Str+" ("+s+")")))
}

func (o object) required() (names []string) {
	for _, name := range elements(o.get("required")) {
		if name.Type == gjson.String {
			names = append(names, name.Str)
		}
	}
	return unique(names)
}

func (o *object) require(names []string) {
	if len(names) == 0 {
		o.remove("required")
		return
	}
	o.set("required", quote(unique(names)))
}

func (o object) is(kind string) bool {
	return slices.ContainsFunc(o.get("type").Array(), func(t gjson.Result) bool { return t.Str == kind })
}

func (o object) untyped() bool {
	return !o.has("type") && !o.has("anyOf") && !o.has("enum") && !o.has("const") && !o.has("$ref")
}

// elements is empty for anything but a list.
func elements(value gjson.Result) []gjson.Result {
	if !value.IsArray() {
		return nil
	}
	return value.Array()
}

func unique(all []string) (out []string) {
	seen := map[string]bool{}
	for _, s := range all {
		if !seen[s] {
			seen[s], out = true, append(out, s)
		}
	}
	return out
}

func list(raws []string) string { return "[" + strings.Join(raws, ",") + "]" }

// anyOf is the schema that takes what one of these does.
func anyOf(schemas []string) string {
	if schemas = unique(schemas); len(schemas) == 1 {
		return schemas[0]
	}
	return `{"anyOf":` + list(schemas) + "}"
}

func quote[T string | []string](v T) string {
	raw, _ := schema.Marshal(v) // strings always marshal
	return string(raw)
}
