package screen

import (
	"slices"
	"strings"
	"unicode"
)

// Input is a line that was entered, or a key that stands for a signal.
type Input struct {
	Text      string
	Interrupt bool // Ctrl-C on an empty line
	EOF       bool // Ctrl-D on an empty line, or the end of the input
}

// editor is one line being typed. The editor of x/term cannot share the screen
// with text that is being redrawn.
type editor struct {
	prompt  string
	text    []rune
	cursor  int
	pasting bool
	history []string
	recall  int // how far back in history the text is from
}

// press takes one key: a character or an escape sequence.
func (e *editor) press(key string) (in Input, done bool) {
	if e.pasting = key == "\x1b[200~" || e.pasting && key != "\x1b[201~"; e.pasting {
		e.insert(strings.ReplaceAll(key, "\r", "\n"))
		return in, false
	}
	switch key {
	case "\r", "\n":
		in.Text = string(e.text)
		if strings.TrimSpace(in.Text) != "" {
			e.history = append(e.history, in.Text)
		}
		e.show(0)
		return in, true
	case "\x03":
		empty := len(e.text) == 0
		e.show(0)
		return Input{Interrupt: true}, empty
	case "\x04", "\x1b[3~":
		if len(e.text) == 0 && key == "\x04" {
			return Input{EOF: true}, true
		}
		e.cut(e.cursor, min(e.cursor+1, len(e.text)))
	case "\x7f", "\b":
		e.cut(max(0, e.cursor-1), e.cursor)
	case "\x15":
		e.cut(0, e.cursor)
	case "\x0b":
		e.cut(e.cursor, len(e.text))
	case "\x17":
		before := strings.TrimRightFunc(string(e.text[:e.cursor]), unicode.IsSpace)
		before = strings.TrimRightFunc(before, func(r rune) bool { return !unicode.IsSpace(r) })
		e.cut(len([]rune(before)), e.cursor)
	case "\x1b[D", "\x1bOD", "\x02":
		e.cursor = max(0, e.cursor-1)
	case "\x1b[C", "\x1bOC", "\x06":
		e.cursor = min(len(e.text), e.cursor+1)
	case "\x1b[H", "\x1bOH", "\x1b[1~", "\x01":
		e.cursor = 0
	case "\x1b[F", "\x1bOF", "\x1b[4~", "\x05":
		e.cursor = len(e.text)
	case "\x1b[A", "\x1bOA":
		if e.recall < len(e.history) {
			e.show(e.recall + 1)
		}
	case "\x1b[B", "\x1bOB":
		if e.recall > 0 {
			e.show(e.recall - 1)
		}
	case "\x1b\r": // Alt-Enter
		e.insert("\n")
	default:
		e.insert(key)
	}
	return in, false
}

func (e *editor) insert(key string) {
	if runes := []rune(Clean(key)); len(runes) == 1 && key[0] != '\x1b' {
		e.text = slices.Insert(e.text, e.cursor, runes[0])
		e.cursor++
	}
}

func (e *editor) cut(from, to int) { e.text, e.cursor = slices.Delete(e.text, from, to), from }

func (e *editor) show(recall int) {
	e.recall, e.text = recall, nil
	if recall > 0 {
		e.text = []rune(e.history[len(e.history)-recall])
	}
	e.cursor = len(e.text)
}

// row returns the part of the line around the cursor that fits, and the cursor's column.
func (e *editor) row(columns int) (prompt, text string, cursor int) {
	prompt = Clip(Clean(e.prompt), columns*2/3)
	room := columns - textWidth(prompt)
	from, used := e.cursor, 0
	for from > 0 && used+runeWidth(e.text[from-1]) < room {
		from--
		used += runeWidth(e.text[from])
	}
	visible := strings.NewReplacer("\n", "↵", "\t", " ").Replace(string(e.text[from:]))
	return prompt, wrap(visible, room)[0], textWidth(prompt) + used
}
