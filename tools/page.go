package tools

import (
	"bytes"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// pageText reduces HTML to its words, line breaks and link targets.
func pageText(page []byte) string {
	var w pageWriter
	tokens := html.NewTokenizer(bytes.NewReader(page))
	for tokens.Next() != html.ErrorToken {
		switch t := tokens.Token(); t.Type {
		case html.TextToken:
			w.text(t.Data)
		case html.StartTagToken, html.SelfClosingTagToken, html.EndTagToken:
			w.tag(t, t.Type != html.EndTagToken)
		}
	}
	return validText(strings.TrimSpace(w.out.String()))
}

type pageWriter struct {
	out         strings.Builder
	gap         string // white space owed before the next word
	href        string
	hidden, pre bool
}

func (w *pageWriter) text(s string) {
	switch {
	case w.hidden:
	case w.pre:
		w.word(s)
	default:
		if strings.TrimLeft(s, " \t\r\n") != s {
			w.space()
		}
		if words := strings.Join(strings.Fields(s), " "); words != "" {
			w.word(words)
		}
		if strings.TrimRight(s, " \t\r\n") != s {
			w.space()
		}
	}
}

func (w *pageWriter) word(s string) {
	w.out.WriteString(w.gap)
	w.out.WriteString(s)
	w.gap = ""
}

func (w *pageWriter) space() {
	if w.gap == "" {
		w.gap = " "
	}
}

func (w *pageWriter) tag(t html.Token, opening bool) {
	switch t.DataAtom {
	case atom.Script, atom.Style, atom.Noscript, atom.Iframe:
		w.hidden = opening
	case atom.Pre:
		w.pre, w.gap = opening, "\n"
	case atom.Td, atom.Th:
		w.space()
	case atom.A:
		if !opening && w.href != "" {
			w.space()
			w.word("(" + w.href + ")")
		}
		w.href = ""
		for _, a := range t.Attr {
			if a.Key == "href" && !strings.HasPrefix(a.Val, "#") {
				w.href = a.Val
			}
		}
	case atom.Title, atom.P, atom.Div, atom.Br, atom.Hr, atom.Li, atom.Dt, atom.Dd, atom.Tr, atom.Blockquote,
		atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Section, atom.Article, atom.Header, atom.Footer, atom.Nav:
		w.gap = "\n"
	}
}
