package seal

import (
	"encoding/json"
	"reflect"
	"strings"
)

// maxRestarts bounds the work of looking for restated arguments.
const maxRestarts = 1 << 14

// arguments collects the pieces of one call's arguments.
type arguments struct {
	text     strings.Builder // without leading white space
	scanner  Scanner
	complete bool  // text is one valid object
	restarts []int // where each later piece that begins with a brace starts
}

// write adds a piece and returns what came after the complete object.
func (a *arguments) write(piece string) (stray string) {
	for trim(piece) != "" || (piece != "" && a.open()) {
		// Gateways send {} or null to stand in for arguments that are yet to come.
		if opensObject(piece) && (a.placeholder() || a.text.String() == "null") {
			*a = arguments{}
		}
		if a.complete {
			return piece
		}
		if a.text.Len() == 0 {
			piece = strings.TrimLeft(piece, " \t\r\n")
		} else if piece[0] == '{' && len(a.restarts) < maxRestarts {
			a.restarts = append(a.restarts, a.text.Len())
		}
		if a.scanner.Closed { // closed on something invalid
			a.text.WriteString(piece)
			return ""
		}
		n := a.scanner.Scan(piece)
		a.text.WriteString(piece[:n])
		piece = piece[n:]
		a.complete = a.scanner.Closed && Classify(a.text.String()) == Object
	}
	return ""
}

func (a *arguments) blank() bool { return a.text.Len() == 0 || a.text.String() == "null" }

func (a *arguments) open() bool { return !a.blank() && !a.complete }

func (a *arguments) placeholder() bool { return a.complete && IsEmptyObject(a.text.String()) }

// final reports whether nothing that follows can change the arguments.
func (a *arguments) final() bool { return a.complete && !a.placeholder() }

// settle gives the arguments once the stream is over. Some servers restate
// everything so far in each piece. An honest stream can look like that too, so
// the reading is tried only on text that no continuation could make valid.
func (a *arguments) settle() (string, Kind) {
	s := a.text.String()
	if kind := Classify(s); kind != Malformed {
		return s, kind
	}
	from := 0
	for _, at := range a.restarts {
		if strings.HasPrefix(s[at:], s[from:at]) {
			from = at
		}
	}
	return s[from:], Classify(s[from:])
}

// SameObject compares two valid objects, as a server that sends a call again
// may have encoded it again.
func SameObject(a, b string) bool {
	decode := func(s string) (v any) {
		d := json.NewDecoder(strings.NewReader(s))
		d.UseNumber()
		if d.Decode(&v) != nil {
			return s
		}
		return v
	}
	return a == b || reflect.DeepEqual(decode(a), decode(b))
}
