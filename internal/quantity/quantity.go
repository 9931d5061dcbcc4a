// Package quantity reads numbers, durations and sizes as people write them, the
// same in the agents file, the environment and flags. Units are in lower case;
// a caller that takes any case lowers it first. Each error completes a sentence
// that begins with the value.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ErrNotDuration is for text that does not look like a duration at all.
var ErrNotDuration = errors.New("is not a duration such as 500ms, 10s or 1h30m")

var (
	term          = regexp.MustCompile(`^(-?(?:\d[\d_]*(?:\.\d+)?|\.\d+)) *([a-zµ]*) *`)
	durationUnits = map[string]time.Duration{
		"us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "sec": time.Second,
		"m": time.Minute, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
	sizeUnits = map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
)

// Number reads a finite number.
func Number(s string) (float64, error) {
	x, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("is not a number")
	}
	return x, nil
}

// Count reads a whole number.
func Count(s string) (int64, error) {
	x, err := Number(s)
	if err != nil || x != math.Trunc(x) {
		return 0, errors.New("is not a whole number")
	}
	return round(x)
}

// Duration reads terms such as 1h30m or 2 d, as nanoseconds. One that is not
// positive needs no unit, so that the caller can refuse it for its sign.
func Duration(s string) (int64, error) {
	if x, err := Number(s); err == nil && x > 0 {
		return 0, fmt.Errorf("has no unit; write %ss for seconds, or use ms, m, h or d", s)
	} else if err == nil {
		return round(x)
	}
	var total float64
	for rest := s; ; {
		match := term.FindStringSubmatch(rest)
		if match == nil || durationUnits[match[2]] == 0 {
			return 0, ErrNotDuration
		}
		x, err := Number(match[1])
		if err != nil {
			return 0, err
		}
		if x *= float64(durationUnits[match[2]]); x < 0 {
			return round(x)
		}
		if total, rest = total+x, rest[len(match[0]):]; rest == "" {
			return round(total)
		}
	}
}

// Size reads a number of bytes, with or without a unit.
func Size(s string) (int64, error) {
	match := term.FindStringSubmatch(s)
	if match == nil || match[0] != s || sizeUnits[match[2]] == 0 {
		return 0, errors.New("is not a size such as 4096, 32KiB or 20MiB")
	}
	x, err := Number(match[1])
	if err != nil {
		return 0, err
	}
	return round(x * sizeUnits[match[2]])
}

// Limit reads a duration, a size or a count, as a setting's type and name call for.
func Limit(s string, t reflect.Type, name string) (int64, error) {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return Duration(s)
	case strings.HasSuffix(name, "_bytes"):
		return Size(s)
	}
	return Count(s)
}

// ErrTooLarge is for a value that would overflow.
var ErrTooLarge = errors.New("is too large")

func round(x float64) (int64, error) {
	if math.Abs(x) >= 1<<62 {
		return 0, ErrTooLarge
	}
	return int64(math.Round(x)), nil
}
