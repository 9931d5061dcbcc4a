package channel

import (
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	gtext "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

const (
	maxIndent = 6  // levels of a list
	maxGap    = 64 // bytes of white space in a row
	// The parser's time can grow with the square of a line's length, so a text with a longer one is left plain.
	maxLine = 16 << 10
)

var (
	markdownParser = goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser()

	languageName = regexp.MustCompile(`^[A-Za-z0-9+-]{1,24}$`)
	webAddress   = regexp.MustCompile(`^(?i:https?://[a-z0-9]|mailto:)`)
	urlEscaper   = strings.NewReplacer("(", "%28", ")", "%29", "|", "%7C", "`", "%60", "'", "%27", "[", "%5B", "]", "%5D")
	words        = regexp.MustCompile(`[ \t\r\n]+|[^ \t\r\n]+`)
	// A word joiner after the @ keeps these from being mentions anywhere. The adapters turn mentions off as well.
	crowds = regexp.MustCompile(`(?i)@(everyone|here|channel)\b`)
)

// flattener turns a document's tree into blocks of atoms.
type flattener struct {
	Dialect
	source []byte
	blocks [][]atom

	gap      string
	fresh    bool // the next atom begins a block
	bulleted bool // the last atom is a bullet, which its item's first block follows
	marks    []*mark
	labelled bool // within a link's label, which some platforms cannot format
	depth    int
}

func (d Dialect) parse(markdown string) [][]atom {
	f := &flattener{Dialect: d, source: []byte(strings.ToValidUTF8(strings.ReplaceAll(markdown, "\x00", ""), "\uFFFD"))}
	for line := range strings.Lines(markdown) {
		if len(line) > maxLine {
			f.prose(string(f.source))
			return f.blocks
		}
	}
	f.children(markdownParser.Parse(gtext.NewReader(f.source)))
	return f.blocks
}

func (f *flattener) children(n ast.Node) {
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		f.node(child)
	}
}

func (f *flattener) node(n ast.Node) {
	switch n := n.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		f.begin("\n\n")
		f.children(n)
	case *ast.Heading:
		f.begin("\n\n")
		f.within(f.Bold, n)
	case *ast.ThematicBreak:
		f.begin("\n\n")
		f.prose("———")
	case *ast.Blockquote:
		f.within(f.Quote, n)
	case *ast.List:
		f.list(n)
	case *ast.FencedCodeBlock:
		f.code(string(n.Language(f.source)), string(n.Lines().Value(f.source)))
	case *ast.CodeBlock:
		f.code("", string(n.Lines().Value(f.source)))
	case *gfm.Table:
		f.code("", f.table(n))
	case *ast.HTMLBlock:
		f.begin("\n\n")
		if f.prose(string(n.Lines().Value(f.source))); n.HasClosure() {
			f.prose(string(n.ClosureLine.Value(f.source)))
		}
	case *ast.Emphasis:
		f.within([]Wrap{f.Italic, f.Bold}[n.Level-1], n)
	case *gfm.Strikethrough:
		f.within(f.Strike, n)
	case *ast.CodeSpan:
		if s := f.plain(n); f.labelled || strings.Contains(s, "`") || strings.TrimSpace(s) == "" {
			f.prose(s)
		} else {
			f.put(atom{text: s, code: true, marks: append(slices.Clip(f.marks), &mark{Wrap: f.Code})})
		}
	case *ast.Link:
		f.link(n, n.Destination)
	case *ast.Image:
		f.link(n, n.Destination)
	case *ast.AutoLink:
		f.address(string(n.Label(f.source)))
	default:
		if n.Type() == ast.TypeInline {
			f.prose(f.plain(n))
		}
	}
}

// begin has the next atom start a block.
func (f *flattener) begin(gap string) {
	if !f.bulleted {
		f.gap, f.fresh = gap, true
	}
}

func (f *flattener) put(a atom) {
	if f.fresh || len(f.blocks) == 0 {
		f.blocks = append(f.blocks, nil)
	}
	a.gap = f.gap
	f.blocks[len(f.blocks)-1] = append(f.blocks[len(f.blocks)-1], a)
	f.gap, f.fresh, f.bulleted = "", false, false
}

func (f *flattener) space(s string) { f.gap += s[:min(len(s), maxGap-len(f.gap))] }

func (f *flattener) prose(s string) {
	for _, word := range words.FindAllString(s, -1) {
		if strings.Trim(word, " \t\r\n") == "" {
			f.space(word)
		} else {
			f.put(atom{text: crowds.ReplaceAllString(word, "@\u2060$1"), marks: f.marks})
		}
	}
}

func (f *flattener) within(w Wrap, n ast.Node) {
	outer := f.marks
	if !f.labelled && !slices.ContainsFunc(outer, func(m *mark) bool { return m.Wrap == w }) {
		f.marks = append(slices.Clip(outer), &mark{Wrap: w})
	}
	f.children(n)
	f.marks = outer
}

func (f *flattener) list(n *ast.List) {
	number := n.Start
	f.depth++
	for item := n.FirstChild(); item != nil; item = item.NextSibling() {
		bullet, gap := "•", "\n"
		if n.IsOrdered() {
			bullet = strconv.Itoa(number) + "."
		}
		if f.depth == 1 && item.PreviousSibling() == nil {
			gap = "\n\n"
		}
		f.gap, f.fresh = gap, true
		f.put(atom{text: strings.Repeat("    ", min(f.depth, maxIndent)-1) + bullet, code: true, marks: f.marks})
		f.gap, f.bulleted = " ", true
		f.children(item)
		f.bulleted, number = false, number+1
	}
	f.depth--
}

func (f *flattener) code(language, code string) {
	if !languageName.MatchString(language) {
		language = ""
	}
	fence := []*mark{{Wrap: f.Block(language), lines: true}}
	f.gap, f.fresh = "\n\n", true
	for line := range strings.Lines(strings.TrimRight(code, " \t\r\n")) {
		if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" {
			f.put(atom{text: line, code: true, marks: fence})
		}
		f.space("\n")
	}
}

// table lays one out in columns, since no platform has tables in its messages.
func (f *flattener) table(n *gfm.Table) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for row := n.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			cells = append(cells, strings.Join(strings.Fields(f.plain(cell)), " "))
		}
		_, _ = w.Write([]byte(strings.Join(cells, "\t") + "\n"))
	}
	_ = w.Flush()
	return b.String()
}

func (f *flattener) link(n ast.Node, destination []byte) {
	url, label := urlEscaper.Replace(string(util.URLEscape(destination, true))), strings.TrimSpace(f.plain(n))
	switch {
	case f.labelled || url == "":
		f.children(n)
	case label == "" || label == string(destination):
		f.address(url)
	case !webAddress.MatchString(url) || len(url) > f.Limit/4:
		f.children(n)
		f.prose(" (" + url + ")")
	default:
		outer := f.marks
		f.marks, f.labelled = append(slices.Clip(outer), &mark{Wrap: f.Link(url)}), true
		f.children(n)
		f.marks, f.labelled = outer, false
	}
}

// address writes a bare URL, which the platforms link by themselves if it is not escaped as prose.
func (f *flattener) address(url string) {
	if f.labelled || !webAddress.MatchString(url) || crowds.MatchString(url) {
		f.prose(url)
	} else {
		f.put(atom{text: url, code: true, marks: f.marks})
	}
}

// plain returns the text of an inline node, without formatting.
func (f *flattener) plain(root ast.Node) string {
	var b strings.Builder
	_ = ast.Walk(root, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			if link, ok := n.(*ast.Link); ok && n != root && root.Kind() == gfm.KindTableCell {
				b.WriteString(" (" + string(link.Destination) + ")")
			}
			return ast.WalkContinue, nil
		}
		switch n := n.(type) {
		case *ast.Text:
			if value := n.Value(f.source); n.IsRaw() {
				b.WriteString(strings.ReplaceAll(string(value), "\n", " "))
			} else {
				b.Write(escapes.ReplaceAllFunc(value, unescape))
			}
			if n.SoftLineBreak() || n.HardLineBreak() {
				b.WriteByte('\n')
			}
		case *ast.String:
			b.Write(n.Value)
		case *ast.AutoLink:
			b.Write(n.Label(f.source))
		case *ast.RawHTML:
			b.Write(n.Segments.Value(f.source))
		case *gfm.TaskCheckBox:
			b.WriteString(map[bool]string{false: "☐ ", true: "☑ "}[n.IsChecked])
		}
		return ast.WalkContinue, nil
	})
	return b.String()
}

var escapes = regexp.MustCompile(`\\[[:punct:]]|&#?\w+;`)

func unescape(s []byte) []byte {
	if s[0] == '&' {
		return []byte(html.UnescapeString(string(s)))
	}
	return s[1:]
}

var punctuation = regexp.MustCompile(`[[:punct:]]`)

// literal returns Markdown that reads as s, on one line.
func literal(s string) string {
	return punctuation.ReplaceAllString(strings.Join(strings.Fields(s), " "), `\$0`)
}
