package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stretto/stretto/internal/text"
)

var typeNames = strings.Fields("null boolean integer number string array object")

// scalar applies the keywords that do not look inside the value.
func (c *checker) scalar(v *verdict, s object, value any) {
	n := exact(value)
	if kindOf(value) == "number" && n == nil {
		v.fail("the number %s is out of range", show(value))
		return
	}
	if s["type"] != nil {
		checkType(v, s["type"], value, n != nil && n.IsInt())
	}
	if allowed, ok := s["enum"].([]any); ok && !slices.ContainsFunc(allowed, func(one any) bool { return Equal(one, value) }) {
		v.fail("enum: %s does not equal any of: %s", show(value), show(allowed))
	}
	if only, ok := s["const"]; ok && !Equal(only, value) {
		v.fail("const: %s does not equal %s", show(value), show(only))
	}
	if n != nil {
		checkNumber(v, s, value, n)
	}
	if str, ok := value.(string); ok {
		count(v, s, "Length", utf8.RuneCountInString(str))
		if source, ok := s["pattern"].(string); ok && c.patterns[source] == nil {
			v.unsure = true
		} else if ok && !c.patterns[source].MatchString(str) {
			v.fail("pattern: %s does not match regular expression %q", show(str), source)
		}
	}
}

func checkType(v *verdict, want, value any, whole bool) {
	names, ok := want.([]any)
	if !ok {
		names = []any{want}
	}
	switch {
	case slices.Contains(names, any(kindOf(value))), whole && slices.Contains(names, "integer"):
	case slices.ContainsFunc(names, func(name any) bool { return !slices.Contains(typeNames, fmt.Sprint(name)) }):
		v.unsure = true
	default:
		v.fail("type: %s has type %q, want %s", show(value), kindOf(value), show(want))
	}
}

func checkNumber(v *verdict, s object, value any, n *big.Rat) {
	if step := exact(s["multipleOf"]); step != nil && step.Sign() > 0 && !new(big.Rat).Quo(n, step).IsInt() {
		v.fail("multipleOf: %s is not a multiple of %s", value, s["multipleOf"])
	}
	for _, side := range []struct {
		closed, open, beyond string
		sign                 int
	}{{"minimum", "exclusiveMinimum", "less", -1}, {"maximum", "exclusiveMaximum", "greater", 1}} {
		open := s[side.open]
		if open == true { // draft 4
			open = s[side.closed]
		}
		if bound := exact(s[side.closed]); bound != nil && n.Cmp(bound) == side.sign {
			v.fail("%s: %s is %s than %s", side.closed, value, side.beyond, s[side.closed])
		}
		if bound := exact(open); bound != nil && n.Cmp(bound) != -side.sign {
			v.fail("%s: %s is %s than or equal to %s", side.open, value, side.beyond, open)
		}
	}
}

// count applies a pair of keywords such as minItems and maxItems.
func count(v *verdict, s object, what string, n int) {
	if least := exact(s["min"+what]); least != nil && least.Cmp(big.NewRat(int64(n), 1)) > 0 {
		v.fail("min%s: it has %d, fewer than %s", what, n, least.RatString())
	}
	if most := exact(s["max"+what]); most != nil && most.Cmp(big.NewRat(int64(n), 1)) < 0 {
		v.fail("max%s: it has %d, more than %s", what, n, most.RatString())
	}
}

// maxDigits bounds a number's length and its exponent, and so the cost of arithmetic.
const maxDigits = 1000

// exact returns v's value, or nil if it is not a number within maxDigits.
func exact(v any) *big.Rat {
	n, ok := v.(json.Number)
	if !ok || len(n) > maxDigits {
		return nil
	}
	if at := strings.IndexAny(string(n), "eE"); at >= 0 {
		if e, err := strconv.Atoi(string(n[at+1:])); err != nil || e > maxDigits || e < -maxDigits {
			return nil
		}
	}
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

// Equal reports whether two values from [Decode] are the same JSON.
func Equal(a, b any) bool {
	if _, ok := a.(string); ok {
		return a == b
	}
	return kindOf(a) == kindOf(b) && canonical(a) == canonical(b)
}

// canonical spells equal values alike, such as 1 and 1.0.
func canonical(v any) string { return string(appendCanonical(nil, v)) }

func appendCanonical(b []byte, v any) []byte {
	switch v := v.(type) {
	case object:
		b = append(b, '{')
		for _, key := range slices.Sorted(maps.Keys(v)) {
			b = append(appendCanonical(strconv.AppendQuote(b, key), v[key]), ',')
		}
		return append(b, '}')
	case []any:
		b = append(b, '[')
		for _, item := range v {
			b = append(appendCanonical(b, item), ',')
		}
		return append(b, ']')
	case string:
		return strconv.AppendQuote(b, v)
	}
	if n := exact(v); n != nil {
		return append(b, n.RatString()...)
	}
	return fmt.Append(b, v)
}

// show quotes a value in a message.
func show(v any) string {
	data, _ := Marshal(v) // it came from JSON
	return text.Clip(string(data), 500)
}
