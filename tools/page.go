package tools

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
)

// pageText reduces HTML to its words, line breaks and link targets.
func pageText(page string) string {
	var (
		out         strings.Builder
		gap, href   string // gap is the white space owed before the next word
		hidden, pre bool
	)
	write := func(s string) {
		out.WriteString(gap + s)
		gap = ""
	}
	spaceIf := func(wanted bool) {
		if wanted {
			gap = cmp.Or(gap, " ")
		}
	}
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		t := tokens.Token()
		opening := t.Type != html.EndTagToken
		switch isText := t.Type == html.TextToken; {
		case isText && hidden:
		case isText && pre:
			write(t.Data)
		case isText:
			spaceIf(strings.TrimLeft(t.Data, " \t\r\n") != t.Data)
			if words := strings.Fields(t.Data); len(words) > 0 {
				write(strings.Join(words, " "))
			}
			spaceIf(strings.TrimRight(t.Data, " \t\r\n") != t.Data)
		}
		switch t.DataAtom.String() { // empty for anything but a tag
		case "script", "style", "noscript", "iframe":
			hidden = opening
		case "pre":
			pre, gap = opening, "\n"
		case "td", "th":
			spaceIf(true)
		case "a":
			if !opening && href != "" {
				spaceIf(true)
				write("(" + href + ")")
			}
			href = ""
			for _, a := range t.Attr {
				if a.Key == "href" && !strings.HasPrefix(a.Val, "#") {
					href = a.Val
				}
			}
		case "title", "p", "div", "br", "hr", "li", "dt", "dd", "tr", "blockquote",
			"h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "nav":
			gap = "\n"
		}
	}
	return validText(strings.TrimSpace(out.String()))
}
