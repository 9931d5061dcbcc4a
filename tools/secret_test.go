package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

const (
	firstKey, secondKey, longKey = "sk-first-0123", "sk-second-4567", "BEGIN KEY\nabcdef\nEND KEY"
	mark                         = secret.Mark
)

func TestWritingBackABlankNeverLosesOrMovesACredential(t *testing.T) {
	t.Cleanup(secret.Register(firstKey, secondKey, longKey))
	const env = "A=" + firstKey + "\nPORT=1\n"
	const twins = "a:\n  key: " + firstKey + "\nb:\n  key: " + secondKey + "\n"
	write := func(content string) args { return args{"path": "f", "content": content} }
	edit := func(from, to string) args { return args{"path": "f", "old_text": from, "new_text": to} }
	for name, c := range map[string]struct {
		file          string
		call          args
		want, refusal string
	}{
		"another line changed": {file: env, call: write("PORT=2\nA=" + mark), want: "PORT=2\nA=" + firstKey},
		"a scrubbed line":      {file: env, call: write("A=[redacted]\nPORT=2\n"), want: "A=" + firstKey + "\nPORT=2\n"},
		"saved on Windows":     {file: "\uFEFFA=" + firstKey + "\r\n", call: write("A=" + mark + "\nB=2\n"), want: "A=" + firstKey + "\nB=2\n"},
		"a key of many lines":  {file: longKey + " " + firstKey + "\nx", call: write(mark + " " + mark + "\ny"), want: longKey + " " + firstKey + "\ny"},
		"the word itself":      {file: "", call: write("Name: [redacted]"), want: "Name: [redacted]"},
		"the word beside one":  {file: env, call: write("A=" + mark + "\n# by [redacted]"), want: "A=" + firstKey + "\n# by [redacted]"},
		"a mark that is there": {file: mark + "\n1", call: write(mark + "\n2"), want: mark + "\n2"},
		"moved":                {file: env, call: write("PUBLIC=" + mark), refusal: "cannot be moved"},
		"scrubbed and changed": {file: env, call: write("export A=[redacted]"), refusal: "cannot be moved"},
		"copied":               {file: env, call: write("A=" + mark + "\nA=" + mark), refusal: "line 2"},
		"to another file":      {file: "", call: write("A=" + mark), refusal: "cannot be moved"},
		"lines that look same": {file: twins, call: write(secret.New().Values().Blank(twins) + "c:"), refusal: "different credentials"},

		"edit across one":     {file: env, call: edit("A="+mark+"\nPORT=1", "A="+mark+"\nPORT=2"), want: "A=" + firstKey + "\nPORT=2\n"},
		"edit beside one":     {file: `{"k":"` + firstKey + `","n":1}`, call: edit(`"n":1`, `"n":2`), want: `{"k":"` + firstKey + `","n":2}`},
		"edit of one of two":  {file: twins, call: edit("b:\n  key: "+mark, "b:\n  n: 1\n  key: "+mark), want: strings.Replace(twins, "b:\n", "b:\n  n: 1\n", 1)},
		"removed on purpose":  {file: env, call: edit("A="+mark, "A=[redacted]"), want: "A=[redacted]\nPORT=1\n"},
		"edit that copies":    {file: env, call: edit("PORT=1", "B="+mark), refusal: "cannot be moved"},
		"edit inside the key": {file: env, call: edit("A=sk-", "A=sk- "), refusal: "does not occur"},
		"edit of half a mark": {file: env, call: edit("A=[redacted]", "B=[redacted]"), refusal: "only a part"},
	} {
		t.Run(name, func(t *testing.T) {
			root := tree(t, map[string]string{"f": c.file})
			tool := WriteFile(root)
			if c.call["content"] == nil {
				tool = EditFile(root)
			}
			if c.refusal != "" {
				assert.ErrorContains(t, fails(t, tool, c.call), c.refusal)
				c.want = c.file
			} else {
				succeeds(t, tool, c.call)
			}
			got, err := os.ReadFile(filepath.Join(root, "f"))
			require.NoError(t, err)
			assert.Equal(t, c.want, string(got))
		})
	}
}

func TestOnlyTheFileWritersMayBeGivenABlank(t *testing.T) {
	for _, tool := range []stretto.Tool{WriteFile("."), EditFile(".")} {
		assert.NoError(t, secret.CheckArguments(tool.Schema, []byte(mark)))
	}
	assert.Error(t, secret.CheckArguments(RunShell(ShellOptions{}).Schema, []byte(mark)))
}

func TestASearchCannotSpellOutACredential(t *testing.T) {
	t.Setenv("SOME_KEY", firstKey)
	secret.Variable("SOME_KEY")
	search := SearchText(tree(t, map[string]string{"f": "A=" + firstKey}))
	assert.Equal(t, "[No matches.]", succeeds(t, search, args{"pattern": "A=sk-f"}))
	assert.Equal(t, "f:1:A="+mark, succeeds(t, search, args{"pattern": "A="}))
}
