package channel

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// Dialect is a platform's markup.
type Dialect struct {
	// Limit is the size of the longest message, markup included: in UTF-16 code units, or else in Bytes.
	Limit int
	Bytes bool

	// Escape keeps prose from being read as markup or as a mention. EscapeCode
	// does so for code and for a bare URL.
	Escape, EscapeCode func(string) string

	// These wrap part of one line.
	Bold, Italic, Strike, Code, Quote Wrap
	// Link wraps a link's label. Its URL is of http, https or mailto, with no space, quote or bracket.
	Link func(url string) Wrap
	// Block wraps lines of code. Their language is empty, or letters, digits, + and -.
	Block func(language string) Wrap
}

// Wrap is what goes before and after some text.
type Wrap struct{ Open, Close string }

// Render turns Markdown into as few messages as hold it. It splits between
// blocks if it can. A code block that is too long for one message is split
// between lines, and is closed and opened again.
func (d Dialect) Render(markdown string) []string {
	p := pager{Dialect: d}
	for _, block := range d.parse(markdown) {
		if whole := d.measure(block); whole <= d.Limit && p.used+d.size(p.closers(0)+block[0].gap)+whole > d.Limit {
			p.turn()
		}
		for _, a := range block {
			p.add(a)
		}
	}
	p.turn()
	return p.pages
}

func (d Dialect) size(s string) (n int) {
	if d.Bytes {
		return len(s)
	}
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// measure returns the size of a block on a page of its own.
func (d Dialect) measure(block []atom) int {
	p := pager{Dialect: d}
	for _, a := range block {
		p.write(a)
	}
	return p.used + d.size(p.closers(0))
}

// mark is one stretch of formatting.
type mark struct {
	Wrap
	lines bool // it goes on across lines
}

// atom is a word, or a line of code: what is split only if it fills a message.
type atom struct {
	gap   string // the white space before it, which goes outside the marks that begin or end there
	text  string
	code  bool
	marks []*mark // the outermost first
}

type pager struct {
	Dialect
	pages []string
	page  strings.Builder
	used  int
	open  []*mark
	inked bool // the page has more than white space and marks; a platform refuses any other
}

func (p *pager) add(a atom) {
	if p.used+p.size(p.spell(a)+closers(a.marks)) <= p.Limit {
		p.write(a)
		return
	}
	runes := []rune(a.text)
	if p.used > 0 && (len(runes) < 2 || p.measure([]atom{a}) <= p.Limit) {
		p.turn()
		p.add(a)
		return
	}
	if len(runes) < 2 { // its marks alone are too long
		p.write(atom{text: a.text})
		return
	}
	for piece := range slices.Chunk(runes, max(1, min(len(runes)/2, p.Limit/32))) {
		a.text = string(piece)
		p.add(a)
		a.gap = ""
	}
}

// spell returns what the page gains with a.
func (p *pager) spell(a atom) string {
	kept, newLine := 0, strings.Contains(a.gap, "\n")
	for kept < min(len(p.open), len(a.marks)) && p.open[kept] == a.marks[kept] && (!newLine || a.marks[kept].lines) {
		kept++
	}
	s := p.closers(kept)
	if p.used > 0 {
		s += a.gap
	}
	for _, m := range a.marks[kept:] {
		s += m.Open
	}
	if a.code {
		return s + p.EscapeCode(a.text)
	}
	return s + p.Escape(a.text)
}

func (p *pager) write(a atom) {
	s := p.spell(a)
	p.page.WriteString(s)
	p.used, p.open, p.inked = p.used+p.size(s), a.marks, p.inked || strings.TrimSpace(a.text) != ""
}

func (p *pager) closers(kept int) string { return closers(p.open[kept:]) }

func closers(marks []*mark) (s string) {
	for _, m := range slices.Backward(marks) {
		s += m.Close
	}
	return s
}

func (p *pager) turn() {
	if p.inked {
		p.pages = append(p.pages, p.page.String()+p.closers(0))
	}
	p.page.Reset()
	p.used, p.open, p.inked = 0, nil, false
}
