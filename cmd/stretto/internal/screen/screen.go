package screen

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// Style is how a line looks where there is colour.
type Style string

// The styles.
const (
	Normal Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Line is text in one style. A [Screen] cleans the text.
type Line struct {
	Text  string
	Style Style
}

// IsTerminal reports whether f is a terminal that can move its cursor.
func IsTerminal(f *os.File) bool {
	return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// Screen prints lines that stay, above lines that are redrawn. Where the
// output is not a terminal, only those that stay are printed. It is safe for
// concurrent use.
type Screen struct {
	out    io.Writer
	size   func() (columns, rows int) // nil unless it is a terminal
	colour bool

	mu    sync.Mutex
	live  []Line
	input *editor
	above int // rows of the redrawn region above the cursor
}

// New returns a screen on f.
func New(f *os.File) *Screen {
	if !IsTerminal(f) {
		return Plain(f)
	}
	s := Sized(f, func() (int, int) {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
		return 80, 24
	})
	s.colour = os.Getenv("NO_COLOR") == ""
	return s
}

// Plain returns a screen that never redraws.
func Plain(w io.Writer) *Screen { return &Screen{out: w} }

// Sized returns a screen on a terminal without colour.
func Sized(w io.Writer, size func() (columns, rows int)) *Screen { return &Screen{out: w, size: size} }

// Interactive reports whether the screen redraws.
func (s *Screen) Interactive() bool { return s.size != nil }

// Printf prints text that stays.
func (s *Screen) Printf(style Style, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw([]Line{{fmt.Sprintf(format, args...), style}})
}

// Write prints whole lines, so that a log can share the screen.
func (s *Screen) Write(p []byte) (int, error) {
	s.Printf(Normal, "%s", strings.TrimSuffix(string(p), "\n"))
	return len(p), nil
}

// Update prints lines that stay and replaces the redrawn ones, in one write.
func (s *Screen) Update(stay, live []Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = live
	s.draw(stay)
}

func (s *Screen) draw(stay []Line) {
	var b strings.Builder
	end := "\n"
	if s.Interactive() {
		end = "\r\n" // the terminal may be raw
		if s.above > 0 {
			fmt.Fprintf(&b, "\x1b[%dA", s.above)
		}
		b.WriteString("\r\x1b[J")
	}
	for _, l := range stay {
		for row := range strings.SplitSeq(Clean(l.Text), "\n") {
			b.WriteString(s.paint(row, l.Style) + end)
		}
	}
	if s.Interactive() {
		s.drawLive(&b)
	}
	if b.Len() > 0 {
		_, _ = io.WriteString(s.out, b.String()) // there is nowhere else to say so
	}
}

// drawLive keeps the region narrower and lower than the terminal: what has
// wrapped or scrolled away could not be erased.
func (s *Screen) drawLive(b *strings.Builder) {
	columns, height := s.size()
	var rows []string
	for _, l := range s.live {
		wrapped := ansi.Hardwrap(strings.ReplaceAll(Clean(l.Text), "\t", "    "), columns-1, true)
		for row := range strings.SplitSeq(wrapped, "\n") {
			rows = append(rows, s.paint(row, l.Style)+"\r\n")
		}
	}
	rows = rows[max(0, len(rows)-max(1, height-2)):]
	s.above = len(rows)
	b.WriteString(strings.Join(rows, ""))
	if s.input != nil {
		prompt, text, cursor := s.input.row(columns - 1)
		fmt.Fprintf(b, "%s%s\x1b[%dG", s.paint(prompt, Bold), text, cursor+1)
	}
}

func (s *Screen) paint(text string, style Style) string {
	if !s.colour || style == Normal || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
