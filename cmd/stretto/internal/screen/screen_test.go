package screen

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCleanRemovesWhatATerminalWouldObey(t *testing.T) {
	for dirty, clean := range map[string]string{
		"\x1b[31mred\x1b[0m":          "red",
		"a\x1b]52;c;c2VjcmV0\x07b":    "ab",
		"safe\rover\b\b":              "safeover",
		"\u009b2J":                    "2J",
		"\x1b\x1b[0m[2J":              "[2J",
		"abc\u202egnp.exe":            "abcgnp.exe",
		"line\r\n\tindented 世界 é\x9b": "line\n\tindented 世界 é\ufffd",
	} {
		assert.Equal(t, clean, Clean(dirty))
	}
}

func FuzzCleanAndJSONLeaveNoControls(f *testing.F) {
	f.Add("\x1b]0;title\x1b\\\u0085\u200b\U000e0041\x7f")
	f.Fuzz(func(t *testing.T, s string) {
		assert.False(t, strings.ContainsFunc(Clean(s), func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }))
		data, err := json.Marshal(s)
		require.NoError(t, err)
		shown := JSON(data)
		assert.False(t, strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }))
		assert.JSONEq(t, string(data), shown)
	})
}

func TestRedrawErasesEveryRowThatItDrew(t *testing.T) {
	var out strings.Builder
	s := Sized(&out, func() (int, int) { return 7, 24 })
	s.Update(nil, []Line{{Text: "世界世界 ok"}, {Text: "two"}})
	assert.Equal(t, "\r\x1b[J世界世\r\n界 ok\r\ntwo\r\n", out.String())
	out.Reset()
	s.Update([]Line{{Text: "done"}}, nil)
	assert.Equal(t, "\x1b[3A\r\x1b[Jdone\r\n", out.String())
}

func TestRedrawnRegionStaysLowerThanTheTerminal(t *testing.T) {
	var out strings.Builder
	Sized(&out, func() (int, int) { return 80, 4 }).Update(nil, []Line{{Text: "1\n2\n3\n4\n5"}})
	assert.Equal(t, "\r\x1b[J4\r\n5\r\n", out.String())
}

func TestEditor(t *testing.T) {
	for name, c := range map[string]struct {
		keys string
		want []Input
	}{
		"edits mid-line":            {"hllo\x01\x1b[Ce\x05!\r", []Input{{Text: "hello!"}}},
		"deletes characters, words": {"one twö  \x17threex\x7f\r", []Input{{Text: "one three"}}},
		"recalls history":           {"a\rb\r\x1b[A\x1b[A\x1b[A!\r", []Input{{Text: "a"}, {Text: "b"}, {Text: "a!"}}},
		"keeps a paste whole":       {"\x1b[200~y\r\x03z\x1b[201~\r", []Input{{Text: "y\nz"}}},
		"Ctrl-C clears first":       {"draft\x03\x03", []Input{{Interrupt: true}}},
		"Ctrl-D ends an empty line": {"a\x04\x7f\x04", []Input{{EOF: true}}},
		"ignores unknown keys":      {"a\x1b[15~\x1bxb\r", []Input{{Text: "ab"}}},
		"keeps tabs and new lines":  {"A\tb\x1b\rc\x1b[200~\t↵\x1b[31m\x1b[201~\n", []Input{{Text: "A\tb\nc\t↵"}}},
		"keeps a long paste whole":  {"\x1b[200~" + strings.Repeat("世é👩‍💻 \r", 5000) + "\x1b[201~\r", []Input{{Text: strings.Repeat("世é👩‍💻 \n", 5000)}}},
		"knows each Home and End":   {"c\x1b[1~b\x1b[4~d\x1bOHa\x1bOFe\x1b[H\x1b[3~\x1b[F\b\r", []Input{{Text: "bcd"}}},
		"cuts to either end":        {"abcd\x02\x0b\x1bOD\x15\r", []Input{{Text: "c"}}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				e   editor
				got []Input
			)
			keys := make(chan uv.Event, len(c.keys))
			require.NoError(t, uv.NewTerminalReader(strings.NewReader(c.keys), "xterm").StreamEvents(t.Context(), keys))
			close(keys)
			for key := range keys {
				if in, done := e.press(key); done {
					got = append(got, in)
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestALongLineScrollsToItsCursor(t *testing.T) {
	e := editor{prompt: "> ", text: []rune("0123456789abcdef"), cursor: 16}
	prompt, text, cursor := e.row(10)
	assert.Equal(t, "> 9abcdef", prompt+text)
	assert.Equal(t, 9, cursor)
}

func TestALineOfWideCharactersFitsWhereverItsCursorIs(t *testing.T) {
	e := editor{prompt: "> ", text: []rune("世界a世界世界b世界世界")}
	for e.cursor = range len(e.text) + 1 {
		prompt, text, cursor := e.row(10)
		assert.LessOrEqual(t, ansi.StringWidth(prompt+text), 10)
		assert.LessOrEqual(t, cursor, 10)
	}
}

func TestClipKeepsACharacterWhole(t *testing.T) {
	assert.Equal(t, "👩‍💻👩‍💻", Clip("👩‍💻👩‍💻", 4))
	assert.Equal(t, "👩‍💻…", Clip("👩‍💻👩‍💻a", 4))
}
