package agentsfile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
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
			return faultf(n, "%s It is one of %s", unknown(f.name, n.Value, enum), strings.Join(enum, ", "))
		}
		v.SetString(s)
	case v.Kind() == reflect.Bool:
		var b bool
		b, err = parseBool(s)
		v.SetBool(b)
	case v.Kind() == reflect.Float64:
		var x float64
		if x, err = parseNumber(s); x < 0 || f.name == "top_p" && x > 1 {
			err = errors.New("is out of range")
		}
		v.SetFloat(x)
	default:
		var i int64
		if i, err = parseLimit(s, v.Type(), f.name); v.OverflowInt(i) {
			err = errTooLarge
		}
		v.SetInt(i)
	}
	if err != nil {
		return faultf(n, "%s: %s %v", f.name, quote(n.Value), err)
	}
	return nil
}

var errTooLarge = errors.New("is too large")

func parseBool(s string) (bool, error) {
	switch s {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

func parseNumber(s string) (float64, error) {
	x, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("is not a number")
	}
	return x, nil
}

// What somebody who sets a limit to zero is likely to want.
var insteadOfZero = map[string]string{
	"offload_after": "use 1ms to offload at once, or never",
	"max_wakeups":   "set wake: false on the agent to turn waking off",
	"max_depth":     "an agent that lists no subagents starts none",
}

// parseLimit reads a duration, a size or a count. It refuses zero, which Go's
// options take to mean the default.
func parseLimit(s string, t reflect.Type, name string) (int64, error) {
	var x float64
	var err error
	switch d, neverOK := never[name]; {
	case neverOK && s == "never":
		return int64(d), nil
	case t == reflect.TypeFor[time.Duration]():
		x, err = parseDuration(s, neverOK)
	case isSize(name):
		x, err = parseSize(s)
	default:
		if x, err = parseNumber(s); err != nil || x != math.Trunc(x) {
			err = errors.New("is not a whole number")
		}
	}
	switch {
	case err != nil:
		return 0, err
	case x < 1:
		return 0, fmt.Errorf("is not above zero; %s", cmp.Or(insteadOfZero[name], "leave it out for the default"))
	case x >= 1<<62:
		return 0, errTooLarge
	}
	return int64(math.Round(x)), nil
}

func isSize(name string) bool { return strings.HasSuffix(name, "_bytes") }

var (
	quantity      = regexp.MustCompile(`^(-?(?:\d[\d_]*(?:\.\d+)?|\.\d+)) *([a-zµ]*) *`)
	durationUnits = map[string]time.Duration{
		"us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "sec": time.Second,
		"m": time.Minute, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
	sizeUnits = map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
)

func parseDuration(s string, neverOK bool) (nanoseconds float64, _ error) {
	if x, err := parseNumber(s); err == nil && x > 0 {
		return 0, fmt.Errorf("has no unit; write %ss for seconds, or use ms, m, h or d", s)
	} else if err == nil {
		return x, nil
	}
	for rest := s; rest != ""; {
		match := quantity.FindStringSubmatch(rest)
		if match == nil || durationUnits[match[2]] == 0 {
			if neverOK {
				return 0, errors.New("is not never, or a duration such as 500ms, 10s or 1h30m")
			}
			return 0, errors.New("is not a duration such as 500ms, 10s or 1h30m")
		}
		x, err := parseNumber(match[1])
		if err != nil || x < 0 {
			return x, err
		}
		nanoseconds += x * float64(durationUnits[match[2]])
		rest = rest[len(match[0]):]
	}
	return nanoseconds, nil
}

func parseSize(s string) (float64, error) {
	match := quantity.FindStringSubmatch(s)
	if match == nil || match[0] != s || sizeUnits[match[2]] == 0 {
		return 0, errors.New("is not a size such as 4096, 32KiB or 20MiB")
	}
	x, err := parseNumber(match[1])
	return x * sizeUnits[match[2]], err
}
