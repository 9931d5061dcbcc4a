package screen

import (
	"slices"
	"strings"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// Input is a line that was entered, or a key that stands for a signal.
type Input struct {
	Text      string
	Interrupt bool // Ctrl-C on an empty line
	EOF       bool // Ctrl-D on an empty line, or the end of the input
}

// editor is one line being typed, on Bubble Tea's decoder of keys. Its text input
// flattens a paste, and importing it makes every command run tmux at start-up.
type editor struct {
	prompt  string
	text    []rune
	cursor  int
	history []string
	recall  int // how far back in history the text is from
}

func (e *editor) press(event uv.Event) (in Input, done bool) {
	if paste, ok := event.(uv.PasteEvent); ok {
		e.insert(strings.ReplaceAll(paste.Content, "\r", "\n"))
	}
	key, _ := event.(uv.KeyPressEvent)
	switch key.String() {
	case "enter", "ctrl+j":
		in.Text = string(e.text)
		if strings.TrimSpace(in.Text) != "" {
			e.history = append(e.history, in.Text)
		}
		e.show(0)
		return in, true
	case "ctrl+c":
		empty := len(e.text) == 0
		e.show(0)
		return Input{Interrupt: true}, empty
	case "ctrl+d", "delete":
		if len(e.text) == 0 && key.Code == 'd' {
			return Input{EOF: true}, true
		}
		e.cut(e.cursor, min(e.cursor+1, len(e.text)))
	case "backspace", "ctrl+h":
		e.cut(max(0, e.cursor-1), e.cursor)
	case "ctrl+u":
		e.cut(0, e.cursor)
	case "ctrl+k":
		e.cut(e.cursor, len(e.text))
	case "ctrl+w":
		before := strings.TrimRightFunc(string(e.text[:e.cursor]), unicode.IsSpace)
		before = strings.TrimRightFunc(before, func(r rune) bool { return !unicode.IsSpace(r) })
		e.cut(len([]rune(before)), e.cursor)
	case "left", "ctrl+b":
		e.cursor = max(0, e.cursor-1)
	case "right", "ctrl+f":
		e.cursor = min(len(e.text), e.cursor+1)
	case "home", "ctrl+a":
		e.cursor = 0
	case "end", "ctrl+e":
		e.cursor = len(e.text)
	case "up":
		if e.recall < len(e.history) {
			e.show(e.recall + 1)
		}
	case "down":
		if e.recall > 0 {
			e.show(e.recall - 1)
		}
	case "alt+enter":
		e.insert("\n")
	case "tab":
		e.insert("\t")
	default:
		e.insert(key.Text)
	}
	return in, false
}

func (e *editor) insert(s string) {
	runes := []rune(Clean(s))
	e.text, e.cursor = slices.Insert(e.text, e.cursor, runes...), e.cursor+len(runes)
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
	room := columns - ansi.StringWidth(prompt)
	visible := strings.NewReplacer("\n", "↵", "\t", " ").Replace
	before, after := visible(string(e.text[max(0, e.cursor-room):e.cursor])), visible(string(e.text[e.cursor:]))
	before = ansi.TruncateLeft(before, ansi.StringWidth(before)-room+1, "")
	return prompt, ansi.Truncate(before+after, room, ""), ansi.StringWidth(prompt + before)
}
