package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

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

// measure returns how deeply v nests. It refuses a number that the validator must not be given.
func measure(v any) (depth int, err error) {
	if kindOf(v) == "number" && exact(v) == nil {
		return 0, fmt.Errorf("the number %s is out of range", show(v))
	}
	members, _ := v.([]any)
	if fields, ok := v.(object); ok {
		members = slices.Collect(maps.Values(fields))
	}
	for _, member := range members {
		below, err := measure(member)
		if err != nil {
			return 0, err
		}
		depth = max(depth, below)
	}
	return depth + 1, nil
}

// Equal reports whether two values from [Decode] are the same JSON, as 1 and 1.0 are.
func Equal(a, b any) bool {
	if _, err := measure([]any{a, b}); err != nil {
		return reflect.DeepEqual(a, b)
	}
	return (&jsonschema.Schema{Const: &a}).Validate(b) == nil
}
