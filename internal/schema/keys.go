package schema

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/stretto/stretto/internal/text"
)

// CheckKeys refuses an object that has a key twice, at any depth. Parsers differ
// on which value wins, so an approver could be shown one and a tool given the other.
func CheckKeys(value []byte) error {
	type level struct {
		keys  map[string]bool // nil in an array
		isKey bool            // the next token is one
	}
	dec := json.NewDecoder(bytes.NewReader(value))
	dec.UseNumber()
	var stack []level
	for {
		token, err := dec.Token()
		if err != nil {
			return nil // the end; Validate reports bad syntax
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			stack = stack[:len(stack)-1]
			continue
		}
		if n := len(stack) - 1; n >= 0 && stack[n].keys != nil {
			if key, _ := token.(string); stack[n].isKey {
				if stack[n].keys[key] {
					return fmt.Errorf("the key %q appears twice", text.Clip(key, 100))
				}
				stack[n].keys[key] = true
			}
			stack[n].isKey = !stack[n].isKey
		}
		switch token {
		case json.Delim('{'):
			stack = append(stack, level{keys: map[string]bool{}, isKey: true})
		case json.Delim('['):
			stack = append(stack, level{})
		}
	}
}
