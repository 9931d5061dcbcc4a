package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/stretto/stretto/internal/text"
)

// explain gives the first of e's problems on one line, with its path from the
// given depth. It gives nothing if the only one is a reference that leads to itself.
func explain(e *jsonschema.ValidationError, depth int) string {
	path, why := e.InstanceLocation, ""
	switch k := e.ErrorKind.(type) {
	case *kind.RefCycle:
		return ""
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		slices.SortStableFunc(e.Causes, func(a, b *jsonschema.ValidationError) int { // properties come in any order
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
		for i := 0; i < len(e.Causes) && why == ""; i++ {
			why = explain(e.Causes[i], depth)
		}
		return why
	case *kind.AnyOf, *kind.OneOf:
		var reasons []string
		for _, cause := range e.Causes {
			reasons = append(reasons, text.Clip(explain(cause, len(path)), 300))
		}
		if slices.Contains(reasons, "") {
			return ""
		}
		if why = k.KeywordPath()[0] + ": no alternative matches: " + strings.Join(reasons, "; "); reasons == nil {
			why = "oneOf: several alternatives match, and only one may"
		}
	case *kind.PropertyNames: // the validator overwrites this one's path with a sibling's
		return "propertyNames: no property may be named " + show(k.Property)
	default:
		why = describe(k)
	}
	if len(path) <= depth {
		return why
	}
	return "at /" + strings.Trim(show(strings.Join(path[depth:], "/")), `"`) + ": " + why
}

// describe uses the validator's words unless they round a number or leave out what a model needs.
func describe(problem jsonschema.ErrorKind) string {
	compare := func(got *big.Rat, is string, want *big.Rat) string {
		return fmt.Sprintf("%s: %s is %s %s", problem.KeywordPath()[0], decimal(got), is, decimal(want))
	}
	switch k := problem.(type) {
	case *kind.MultipleOf:
		return compare(k.Got, "not a multiple of", k.Want)
	case *kind.Minimum:
		return compare(k.Got, "less than", k.Want)
	case *kind.Maximum:
		return compare(k.Got, "greater than", k.Want)
	case *kind.ExclusiveMinimum:
		return compare(k.Got, "less than or equal to", k.Want)
	case *kind.ExclusiveMaximum:
		return compare(k.Got, "greater than or equal to", k.Want)
	case *kind.Type:
		return fmt.Sprintf("type: it has type %q, want %q", k.Got, strings.Join(k.Want, " or "))
	case *kind.Enum:
		return fmt.Sprintf("enum: %s does not equal any of: %s", show(k.Got), show(k.Want))
	case *kind.Const:
		return fmt.Sprintf("const: %s does not equal %s", show(k.Got), show(k.Want))
	case *kind.Pattern:
		return fmt.Sprintf("pattern: %s does not match regular expression %q", show(k.Got), k.Want)
	case *kind.Required:
		return fmt.Sprintf("required: missing properties: %q", k.Missing)
	case *kind.AdditionalProperties:
		return fmt.Sprintf("unexpected additional properties %q", slices.Sorted(slices.Values(k.Properties)))
	case *kind.FalseSchema:
		return "no value is allowed"
	}
	return text.Clip(problem.LocalizedString(message.NewPrinter(language.English)), 500)
}

func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}

// show quotes a value in a message.
func show(v any) string {
	data, _ := Marshal(v) // it came from JSON
	return text.Clip(string(data), 500)
}
