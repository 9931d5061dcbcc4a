package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

// Values nested deeper than this stay JSON.
const maxDepth = 6

// Arguments returns a call's arguments on one line, with nothing hidden.
func Arguments(raw json.RawMessage) string {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return screen.JSON(raw)
	}
	return screen.JSON(compact.Bytes())
}

// Readable returns all of a call's arguments, one to a line and indented. Two
// texts named as old_text and new_text are, become a diff.
func Readable(raw json.RawMessage) []screen.Line {
	var r readable
	if all := members(raw); len(all) > 0 {
		r.members(all, 1)
	} else if s := Arguments(raw); s != "" && s != "{}" {
		r.add(1, screen.Normal, s)
	}
	return r
}

type readable []screen.Line

// member is an object's, or an array's item.
type member struct {
	name  string
	value json.RawMessage
}

// members keeps their order, and is empty for anything but an object or an array.
func members(raw json.RawMessage) (all []member) {
	d := json.NewDecoder(bytes.NewReader(raw))
	opening, _ := d.Token()
	if _, nested := opening.(json.Delim); !nested || !json.Valid(raw) {
		return nil
	}
	for d.More() {
		m := member{name: fmt.Sprintf("[%d]", len(all))}
		if opening == json.Delim('{') {
			name, _ := d.Token() // it is valid, here and below
			m.name = fmt.Sprint(name)
		}
		_ = d.Decode(&m.value)
		all = append(all, m)
	}
	return all
}

func (m member) text() (s string, ok bool) {
	ok = m.value[0] == '"' && json.Unmarshal(m.value, &s) == nil
	return s, ok
}

func (r *readable) add(depth int, style screen.Style, s string) {
	*r = append(*r, screen.Line{Text: strings.Repeat("  ", depth) + screen.Reveal(s), Style: style})
}

func (r *readable) members(all []member, depth int) {
	before, after := replacement(all)
	for i, m := range all {
		switch i {
		case before:
			r.diff(m, all[after], depth)
		case after:
		default:
			r.member(m, depth)
		}
	}
}

func (r *readable) member(m member, depth int) {
	s, isText := m.text()
	switch nested := members(m.value); {
	case len(nested) > 0 && depth < maxDepth:
		r.add(depth, screen.Normal, m.name+":")
		r.members(nested, depth+1)
	case strings.Contains(s, "\n"):
		r.add(depth, screen.Normal, m.name+":")
		for line := range strings.Lines(s) { // marked, so that none can pass for another argument
			r.add(depth+1, screen.Normal, "│ "+strings.TrimSuffix(line, "\n"))
		}
	case isText && s != "" && s == strings.TrimSpace(s) && !json.Valid([]byte(s)):
		r.add(depth, screen.Normal, m.name+": "+s)
	default:
		r.add(depth, screen.Normal, m.name+": "+Arguments(m.value))
	}
}

// replacement finds two different texts whose names differ by old and new. Without them, both places are -1.
func replacement(all []member) (before, after int) {
	if before = slices.IndexFunc(all, func(m member) bool { return strings.HasPrefix(m.name, "old") }); before >= 0 {
		after = slices.IndexFunc(all, func(m member) bool { return m.name == "new"+all[before].name[len("old"):] })
	}
	if before >= 0 && after >= 0 {
		from, fromText := all[before].text()
		to, toText := all[after].text()
		if fromText && toText && from != to {
			return before, after
		}
	}
	return -1, -1
}

// diff has every line as context. The texts are parts of a file, so line numbers would mislead.
func (r *readable) diff(before, after member, depth int) {
	from, _ := before.text()
	to, _ := after.text()
	unended := func(s string) bool { return s != "" && !strings.HasSuffix(s, "\n") }
	if unended(from) || unended(to) { // a newline that only one ends with then shows as an empty line
		from, to = ended(from), ended(to)
	}
	diff, _ := udiff.ToUnifiedDiff("", "", from, udiff.Lines(from, to), len(from)) // its own edits are consistent
	r.add(depth, screen.Normal, before.name+" → "+after.name+":")
	for _, hunk := range diff.Hunks {
		for _, line := range hunk.Lines {
			mark, style := "  ", screen.Dim
			switch line.Kind {
			case udiff.Delete:
				mark, style = "- ", screen.Red
			case udiff.Insert:
				mark, style = "+ ", screen.Green
			}
			r.add(depth+1, style, mark+strings.TrimSuffix(line.Content, "\n"))
		}
	}
}

func ended(s string) string {
	if s == "" {
		return s
	}
	return s + "\n"
}
