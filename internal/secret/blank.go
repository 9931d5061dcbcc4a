package secret

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/stretto/stretto/internal/prompts"
)

// Mark stands for a credential in a tool's result, which a model may write
// back. People write a plain "[redacted]" themselves, so that alone would not
// tell a blank from their text.
const Mark = redacted + "[credential]"

// Blank replaces each of them in s by [Mark].
func (vs Values) Blank(s string) string { return vs.blank(s).text }

// CheckArguments refuses a write that would put a blank where its credential
// was. A tool whose schema speaks of the [Mark] has its own way to handle one.
func CheckArguments(schema, arguments []byte) error {
	if !bytes.Contains(arguments, []byte(Mark)) || bytes.Contains(schema, []byte(Mark)) {
		return nil
	}
	return errors.New(Mark + prompts.BlankWrittenBack)
}

// blanked is a text as a model sees it, and what each of its marks stands for.
type blanked struct {
	text   string
	hidden []string
}

func (vs Values) blank(s string) blanked {
	var b blanked
	var text strings.Builder
	var cut func(s string, values []string)
	cut = func(s string, values []string) {
		if len(values) == 0 {
			text.WriteString(s)
			return
		}
		for {
			before, after, found := strings.Cut(s, values[0])
			if cut(before, values[1:]); !found {
				return
			}
			text.WriteString(Mark)
			b.hidden, s = append(b.hidden, values[0]), after
		}
	}
	cut(s, append([]string{Mark}, vs...)) // a mark that is really there stands for itself
	b.text = text.String()
	return b
}

// next returns the original of piece, which is the next part of b.text.
func (b *blanked) next(piece string) string {
	parts := strings.Split(piece, Mark)
	for i := 1; i < len(parts); i++ {
		parts[i], b.hidden = b.hidden[0]+parts[i], b.hidden[1:]
	}
	return strings.Join(parts, "")
}

// Replace is strings.ReplaceAll for one who has seen only Blank(original), so
// it can neither find nor split a credential. Marks in to are as for [Values.Restore].
func (vs Values) Replace(original, from, to string) (string, error) {
	b := vs.blank(original)
	parts := strings.Split(b.text, from)
	whole := (len(parts) - 1) * strings.Count(from, Mark)
	for _, part := range parts {
		whole += strings.Count(part, Mark)
	}
	if whole != len(b.hidden) {
		return "", fmt.Errorf("the text to replace includes only a part of %s, which stands for a credential", Mark)
	}
	var out strings.Builder
	out.WriteString(b.next(parts[0]))
	for _, part := range parts[1:] {
		replaced, replacement := b.next(from), to
		if strings.Contains(to, Mark) {
			var err error
			if replacement, err = vs.Restore(replaced, to); err != nil {
				return "", err
			}
		}
		out.WriteString(replacement + b.next(part))
	}
	return out.String(), nil
}

// HasBlank reports whether [Values.Restore] could change or refuse text.
func HasBlank(text string) bool { return strings.Contains(text, redacted) }

// Restore puts the credentials of original back into text, a new version by one
// who saw them blanked or scrubbed. A credential returns only to a line that is
// otherwise unchanged, and only as often as it was there, so it cannot be moved.
func (vs Values) Restore(original, text string) (string, error) {
	trim := func(line string) string { return strings.TrimRightFunc(line, unicode.IsSpace) }
	key := func(line string) string { return strings.ReplaceAll(trim(line), Mark, redacted) }
	b := vs.blank(original)
	hidden, lines := b.hidden, map[string][]string{}
	for line := range strings.Lines(b.text) {
		if HasBlank(line) {
			lines[key(line)] = append(lines[key(line)], b.next(trim(line)))
		}
	}
	var out strings.Builder
	n, stray := 0, 0
	for line := range strings.Lines(text) {
		n++
		switch was := lines[key(line)]; {
		case slices.ContainsFunc(was, func(other string) bool { return other != was[0] }):
			return "", fmt.Errorf("line %d of the new text could stand for different credentials; edit the other lines, and leave this one alone", n)
		case len(was) > 0:
			lines[key(line)], line = was[1:], was[0]+line[len(trim(line)):]
		case strings.Contains(line, Mark):
			return "", errMoved(n)
		case HasBlank(line):
			stray = n
		}
		out.WriteString(line)
	}
	if stray > 0 && slices.ContainsFunc(hidden, func(v string) bool { return v != Mark && !strings.Contains(out.String(), v) }) {
		return "", errMoved(stray)
	}
	return out.String(), nil
}

func errMoved(line int) error {
	return fmt.Errorf("line %d of the new text has the blank of a hidden credential, which cannot be moved or copied; "+
		"keep the credential's line exactly as it is in this file, or edit only the text around the blank", line)
}
