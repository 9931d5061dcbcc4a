package transcript_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/transcript"
)

const (
	question = `{"role":"user","parts":[{"type":"text","text":"Tromsø?"}]}`
	answer   = `{"role":"assistant","parts":[{"type":"text","text":"Snow."}]}`
	array    = "[" + question + ",\r\n" + answer + "]"
)

func TestEachWayOfSavingGivesTheSameMessages(t *testing.T) {
	powershell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(array + "\r\n")
	require.NoError(t, err)
	for _, file := range []string{`{"messages":` + array + `,"seq":9}`, array, question + "\n" + answer + "\n", "\ufeff\n" + array, powershell} {
		in, err := transcript.Parse([]byte(file))
		require.NoError(t, err, file)
		require.Len(t, in.Messages, 2)
		assert.Equal(t, "Tromsø?", in.Messages[0].Text())
		assert.Equal(t, stretto.RoleAssistant, in.Messages[1].Role)
	}
}

func TestWhatIsNotAWholeTranscriptIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		" \n":                              "empty",
		`{"status":404}`:                   "not a transcript",
		`"hello"`:                          "not a transcript",
		array + array:                      "more than one",
		`{"messages":[],"next":"9"}`:       "only one page",
		"[\"Troms\xf8\"]":                  "save it as UTF-8",
		"[\n" + question + ",\n]":          "line 3 is not JSON",
		question + "\n\n" + answer + "\nx": "line 4 is not JSON",
		"[" + question:                     "cut off",
		`[` + question + `,{"role":"assistant","content":"Snow."}]`: `message 2: unknown field "content": text goes in "parts"`,
		`[{"role":"user","parts":"hi"}]`:                            `message 1: "parts" has a JSON string where an array belongs`,
		`["hi"]`:                                                    `message 1: it has a JSON string where an object belongs`,
		`[{"parts":[{"data":"?"}]}]`:                                `message 1: "data" is not base64`,
		`[{"time":"noon"}]`:                                         `message 1: write "time" as`,
		`[{"time":12}]`:                                             `message 1: write "time" as`,
		`{"messages":[],"scope":"acme"}`:                            `"scope" has a JSON string where an object belongs`,
	} {
		_, err := transcript.Parse([]byte(file))
		require.ErrorContains(t, err, want, file)
		assert.NotRegexp(t, `json:|Go |stretto\.`, err.Error())
	}
}
