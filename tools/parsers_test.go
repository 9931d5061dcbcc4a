package tools

import (
	"html"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/internal/mutate"
)

func squeezed(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestAnyDescriptionThatYAMLWritesIsReadBack(t *testing.T) {
	for s := range mutate.Seeded([]string{
		"---\nname: a\ndescription: >-\n  Use when: asked # twice\n---\nbody", "---\r\n  'description': \"a\\\"\r\n   b\"\r\n---", "it's | [a] > b\n\n# c",
	}, 5000) {
		require.LessOrEqual(t, len(skillDescription(s)), 3*len(s))
		s = squeezed(s)
		front, err := yaml.Marshal(map[string]string{"description": s, "name": "n"})
		require.NoError(t, err)
		require.Equal(t, s, squeezed(skillDescription("---\n"+string(front)+"---\ndescription: body")), "%s", front)
	}
}

func TestAnyPageGivesTextAndKeepsItsWords(t *testing.T) {
	for s := range mutate.Seeded([]string{
		"<title>é</title><p>a &amp; b<br/><a href=\"/x\">link</a>", "<pre> a\n b</pre><script>if (a<b) {}</script><!-- c --><td>1", "<style/>\xff&#xd800;",
	}, 5000) {
		require.True(t, utf8.ValidString(pageText(s)), s)
		s = strings.ToValidUTF8(s, "")
		require.Equal(t, squeezed(s), pageText("<script>hidden</script><p>"+html.EscapeString(s)+"</p>"))
	}
}
