// Package seal decides when a streamed tool call is final. It does no I/O.
package seal

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// MaxDepth is the deepest nesting that arguments may have.
const MaxDepth = 200

// Scanner finds the end of a JSON object or array that arrives in pieces. It
// keeps no text and checks no grammar beyond strings and brackets.
type Scanner struct {
	depth, deepest    int
	inString, escaped bool
	Closed            bool // the value has ended
}

// Scan reads s up to the bracket that closes the value, and returns how many
// bytes that took.
func (sc *Scanner) Scan(s string) int {
	if sc.Closed {
		return 0
	}
	for i := range len(s) {
		switch c := s[i]; {
		case sc.escaped:
			sc.escaped = false
		case sc.inString:
			sc.escaped, sc.inString = c == '\\', c != '"'
		case c == '"':
			sc.inString = true
		case c == '{' || c == '[':
			sc.depth++
			sc.deepest = max(sc.deepest, sc.depth)
		case (c == '}' || c == ']') && sc.depth > 0:
			if sc.depth--; sc.depth == 0 {
				sc.Closed = true
				return i + 1
			}
		}
	}
	return len(s)
}

// TooDeep reports whether the value nests deeper than [MaxDepth].
func (sc *Scanner) TooDeep() bool { return sc.deepest > MaxDepth }

// Kind is what a call's arguments amount to.
type Kind int

// The kinds of arguments.
const (
	Blank     Kind = iota // nothing or null: no arguments, or a cut before the first byte
	Object                // exactly one JSON object
	Cut                   // the beginning of one
	Malformed             // anything else
)

// Classify judges arguments as they stand.
func Classify(arguments string) Kind {
	s := trim(arguments)
	if s == "" || s == "null" {
		return Blank
	}
	if s[0] != '{' {
		return Malformed
	}
	var sc Scanner
	sc.Scan(s)
	if sc.Closed {
		if sc.TooDeep() || !json.Valid([]byte(s)) {
			return Malformed
		}
		return Object
	}
	if sc.TooDeep() || errors.Is(json.NewDecoder(strings.NewReader(s)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF) {
		return Cut
	}
	return Malformed
}

// IsEmptyObject reports whether s is {}, give or take white space.
func IsEmptyObject(s string) bool {
	rest, ok := strings.CutPrefix(trim(s), "{")
	return ok && trim(rest) == "}"
}

func trim(s string) string { return strings.Trim(s, " \t\r\n") }

func opensObject(s string) bool { return strings.HasPrefix(trim(s), "{") }
