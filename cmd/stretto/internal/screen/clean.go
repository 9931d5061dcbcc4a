// Package screen writes to terminals: it makes foreign text harmless, keeps a
// region that is redrawn in place, and edits one line of input beneath it.
package screen

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/charmbracelet/x/ansi"
)

// Whole sequences go, so that a tool's colours leave no litter. Safety rests
// on dropping the control characters, not on this pattern.
var sequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)`)

// Clean removes what a terminal would obey: control characters other than
// newline and tab, escape sequences, and overrides of the text's direction.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.IsControl(r) || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069 {
			return -1
		}
		return r
	}, sequence.ReplaceAllString(s, ""))
}

// OneLine is Clean for text that must stay on its line.
func OneLine(s string) string { return strings.Join(strings.Fields(Clean(s)), " ") }

// JSON escapes the characters of compact JSON that a terminal would obey or
// hide. The value is unchanged, so a reader sees all that a program gets.
func JSON(data []byte) string {
	var b strings.Builder
	for _, r := range string(data) {
		if !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Reveal is JSON for a line of plain text, whose tabs stay.
func Reveal(s string) string {
	parts := strings.Split(s, "\t")
	for i, part := range parts {
		parts[i] = JSON([]byte(part))
	}
	return strings.Join(parts, "\t")
}

// Clip cuts a clean line to a number of columns, marking the cut.
func Clip(s string, columns int) string { return ansi.Truncate(s, columns, "…") }
