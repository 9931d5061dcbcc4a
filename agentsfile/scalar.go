package agentsfile

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/internal/quantity"
)

// decodeScalar goes by a value's text and not its YAML type, so that quoting
// changes nothing.
func decodeScalar(n *yaml.Node, v reflect.Value, f field) error {
	enum := strings.Fields(f.tag.Get("enum"))
	s := strings.ToLower(strings.TrimSpace(n.Value))
	var err error
	switch {
	case n.Kind != yaml.ScalarNode:
		return faultf(n, "%s must be a single value; quote it if it is meant as text", f.name)
	case v.Kind() == reflect.String && len(enum) == 0:
		if !isNull(n) {
			v.SetString(n.Value)
		}
	case isNull(n) || s == "":
		return faultf(n, "%s has no value; leave it out for the default", f.name)
	case v.Kind() == reflect.String:
		if !slices.Contains(enum, s) {
			return faultf(n, "%s", unknown(f.name, n.Value, enum))
		}
		v.SetString(s)
	case v.Kind() == reflect.Bool:
		var b bool
		b, err = parseBool(s)
		v.SetBool(b)
	case v.Kind() == reflect.Float64:
		var x float64
		if x, err = quantity.Number(s); x < 0 || f.name == "top_p" && x > 1 {
			err = errors.New("is out of range")
		}
		v.SetFloat(x)
	default:
		var i int64
		if i, err = parseLimit(s, v.Type(), f.name); v.OverflowInt(i) {
			err = quantity.ErrTooLarge
		}
		v.SetInt(i)
	}
	if err != nil {
		return faultf(n, "%s: %s %v", f.name, quote(n.Value), err)
	}
	return nil
}

func parseBool(s string) (bool, error) {
	switch s {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

// What somebody who sets a limit to zero is likely to want.
var insteadOfZero = map[string]string{
	"offload_after":          "use 1ms to offload at once, or never",
	"offload_approval_after": "use 1ms to offload at once, or never",
	"max_wakeups":            "set wake: false on the agent to turn waking off",
	"max_depth":              "an agent that lists no subagents starts none",
}

// parseLimit reads a duration, a size or a count. It refuses zero, which Go's
// options take to mean the default.
func parseLimit(s string, t reflect.Type, name string) (int64, error) {
	d, neverOK := never[name]
	if neverOK && s == "never" {
		return int64(d), nil
	}
	n, err := quantity.Limit(s, t, name)
	switch {
	case neverOK && errors.Is(err, quantity.ErrNotDuration):
		return 0, fmt.Errorf("%w, nor never", err)
	case err == nil && n < 1:
		return 0, fmt.Errorf("is not above zero; %s", cmp.Or(insteadOfZero[name], "leave it out for the default"))
	}
	return n, err
}
