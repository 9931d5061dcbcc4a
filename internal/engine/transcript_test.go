package engine

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

func TestAnImportThatCouldNotHaveBeenRecordedNamesItsMessageAndStoresNothing(t *testing.T) {
	const (
		user  = `{"role":"user","parts":[{"type":"text","text":"hi"}]}`
		calls = `{"role":"assistant","parts":[{"type":"call","call":"a","tool":"x"},{"type":"call","call":"b","tool":"x"}]}`
		a, b  = `{"type":"result","call":"a"}`, `{"type":"result","call":"b"}`
	)
	results := func(parts string) string { return `,{"role":"tool","parts":[` + parts + `]}` }
	for messages, want := range map[string]string{
		user + "," + calls:                                 `message 2: call "a" has no result`,
		user + "," + calls + "," + user:                    `message 2: call "a" has no result`,
		user + "," + calls + results(a):                    `message 3: it has no result for call "b"`,
		user + "," + calls + results(b+","+a):              `message 3: it has a result for "b" where that for "a" is due`,
		user + "," + calls + results(a+","+b+","+b):        `message 3: the result for "b" answers no call`,
		user + results(a):                                  `message 2: the result for "a" answers no call`,
		calls:                                              `message 1: a transcript begins with a user's message`,
		user + `,{"role":"system","parts":[]}`:             `message 2: role "system"`,
		user + `,{"role":"task","parts":[]}`:               `message 2: it has no parts`,
		`{"role":"user","parts":[` + a + `]}`:              `message 1: a message's parts are of type text or media`,
		user + `,{"role":"assistant","parts":[` + a + `]}`: `message 2: with the role assistant`,
		user + `,{"role":"assistant","parts":[{"type":"call","call":"a","tool":"x","arguments":"{}"}]}`: `message 2: the arguments of call "a" are not`,
	} {
		m, in := newMemory(), Import{Ref: protocol.Ref{Store: "s", Conversation: "c"}}
		require.NoError(t, json.Unmarshal([]byte("["+messages+"]"), &in.Messages))
		_, err := apply(m, in)
		require.ErrorIs(t, err, stretto.ErrInvalid, messages)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, m.values)
	}
}
