package channel

import (
	"encoding/xml"
	"html"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func tags(limit int) Dialect {
	tag := func(name string) Wrap { return Wrap{"<" + name + ">", "</" + name + ">"} }
	return Dialect{
		Limit: limit, Escape: html.EscapeString, EscapeCode: html.EscapeString,
		Bold: tag("b"), Italic: tag("i"), Strike: tag("s"), Code: tag("c"), Quote: tag("q"),
		Link:  func(url string) Wrap { return Wrap{`<a href="` + html.EscapeString(url) + `">`, "</a>"} },
		Block: func(language string) Wrap { return Wrap{`<pre l="` + language + `">`, "</pre>"} },
	}
}

func TestMarkdownIsRenderedInTheDialect(t *testing.T) {
	for markdown, want := range map[string]string{
		"# Title **bold**\ntext":                          "<b>Title bold</b>\n\ntext",
		"*a **b** c* ~~d~~ `e < f`":                       "<i>a <b>b</b> c</i> <s>d</s> <c>e &lt; f</c>",
		"**two\nlines**":                                  "<b>two</b>\n<b>lines</b>",
		"> one\n> two":                                    "<q>one</q>\n<q>two</q>",
		"- a\n  - b\n- [x] c\n\n3. d\n4. e":               "• a\n    • b\n• ☑ c\n\n3. d\n4. e",
		"```go\nif a {\n\n\tb\n}\n```":                    "<pre l=\"go\">if a {\n\n\tb\n}</pre>",
		"```\"><b\nx\n```":                                `<pre l="">x</pre>`,
		"| a | long |\n|-|-|\n| wide | *b* |":             "<pre l=\"\">a     long\nwide  b</pre>",
		"[**a** b](https://x.test/a_(b)?c&d)":             `<a href="https://x.test/a_%28b%29?c&amp;d">a b</a>`,
		"[me](tg://user?id=1) ![cat](https://x.test/c)":   `me (tg://user?id=1) <a href="https://x.test/c">cat</a>`,
		"https://x.test/a_b <script>x</script> &amp; \\*": "https://x.test/a_b &lt;script&gt;x&lt;/script&gt; &amp; *",
		"@everyone &#64;here a@channels.test":             "@\u2060everyone @\u2060here a@channels.test",
		literal("*a* [b](c) `d`\n# <e> &amp;"):            "*a* [b](c) `d` # &lt;e&gt; &amp;amp;",
	} {
		assert.Equal(t, []string{want}, tags(500).Render(markdown), markdown)
	}
	assert.Empty(t, tags(500).Render(" \n\n```\n\n```"))
}

func TestLongTextIsSplitBetweenBlocksLinesAndWords(t *testing.T) {
	assert.Equal(t, []string{"some words before", "<pre l=\"\">one\ntwo</pre>"}, tags(30).Render("some words before\n```\none\ntwo\n```"))
	assert.Equal(t, []string{"<pre l=\"\">first\n  second</pre>", `<pre l="">  third</pre>`}, tags(30).Render("```\nfirst\n  second\n  third\n```"))
	assert.Equal(t, []string{"<b>aaa bbb</b>", "<b>ccc</b>"}, tags(15).Render("**aaa bbb ccc**"))
	assert.Equal(t, []string{"😀😀", "😀"}, tags(5).Render("😀😀😀"))
}

func TestATextWithAnEnormousLineIsLeftPlain(t *testing.T) {
	line := strings.Repeat("- ", maxLine)
	assert.Equal(t, []string{"**a** &lt;\n" + line + "b"}, tags(1<<20).Render("**a** <\n"+line+"b"))
}

func TestAnyTextGivesWellFormedPagesWithinTheLimitAndLosesNothing(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"*", "**", "_", "~~", "`", "\n```\n", "\n", "\n\n", " ", "> ", "- ", "1. ", "# ", "|", "|-|\n", "<", "&", "\\", "[", "](http://a.test)", "]", "😀", "word",
		strings.Repeat("x", 300), strings.Repeat(" ", 200),
	})
	visible := func(t *rapid.T, pages []string) (text string) {
		for _, page := range pages {
			for d := xml.NewDecoder(strings.NewReader(page)); ; {
				token, err := d.Token()
				if data, ok := token.(xml.CharData); ok {
					text += strings.Join(strings.Fields(string(data)), "")
				} else if err != nil {
					require.ErrorIs(t, err, io.EOF, page)
					break
				}
			}
		}
		return text
	}
	rapid.Check(t, func(t *rapid.T) {
		markdown, small := strings.Join(rapid.SliceOfN(pieces, 0, 80).Draw(t, "pieces"), ""), tags(160)
		pages := small.Render(markdown)
		for _, page := range pages {
			require.LessOrEqual(t, small.size(page), small.Limit)
			require.NotEmpty(t, visible(t, []string{page}))
		}
		if !strings.Contains(markdown, "](") && !strings.Contains(markdown, "]:") { // a long link is spelt out
			require.Equal(t, visible(t, tags(1<<20).Render(markdown)), visible(t, pages))
		}
	})
}
