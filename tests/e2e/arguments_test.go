package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tools"
)

func TestABlankThatIsWrittenBackDestroysNoCredential(t *testing.T) {
	const key = "sk-kept-on-disk"
	secret.Register(key)
	r, root := newRig(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, ".env"), []byte("KEY="+key+"\nPORT=1\n"), 0o600))
	save, saves := counter("save", write)
	look, _ := counter("look", read)
	agent, server := r.agent(func(q st.Request) st.Reply {
		switch results := q.Results(); len(results) {
		case 0:
			return st.Reply{st.Call("read_file", object{"path": ".env"})}
		case 1:
			changed := strings.Replace(results[0].Text, "PORT=1", "PORT=2", 1)
			return st.Reply{
				st.Call("write_file", object{"path": ".env", "content": changed}),
				st.Call("save", args{changed}), st.Call("save", args{"Signed, [redacted]"}), st.Call("look", args{changed}),
			}
		}
		return say("done")
	}, tools.ReadFile(root), tools.WriteFile(root), save, look)
	r.start(agent)

	r.ask("change the port")
	assert.Equal(t, outcomes{"ok", "ok", "error", "ok", "ok"}, r.outcomes())
	assert.Contains(t, r.results()[2].Text, "would destroy the credential")
	assert.EqualValues(t, 1, saves.Load())
	saved, err := os.ReadFile(filepath.Join(root, ".env"))
	require.NoError(t, err)
	assert.Equal(t, "KEY="+key+"\nPORT=2\n", string(saved))
	assert.NotContains(t, fmt.Sprint(last(server).Messages), key)
}

func TestArgumentsThatAreValidButHardToCheckRun(t *testing.T) {
	r := newRig(t)
	pay, runs := counter("pay", write)
	pay.Schema = []byte(`{"type":"object","properties":{"amount":{"type":"number","multipleOf":0.01,"minimum":0,"exclusiveMinimum":true},
		"to":{"type":"string","pattern":"^(?!\\.).+@.+$"},"memo":{"type":"string","nullable":true}}}`)
	agent, _ := r.agent(st.Sequence(
		st.Reply{st.Call("pay", object{"amount": 19.99, "to": "a@b.c", "memo": nil}), st.Call("pay", object{"amount": 19.999})}, say("done"),
	), pay)
	r.start(agent)

	r.ask("pay")
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeError}, r.outcomes())
	assert.EqualValues(t, 1, runs.Load())
}
