//go:build unix

package cli_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/oauthtest"
	st "github.com/stretto/stretto/strettotest"
)

func TestALoginServesItsScopeAndItsTokensAreNowhereToBeRead(t *testing.T) {
	plain, remote := newProject(t, obey), oauthtest.New(t)
	plain.write("agents.yaml", fmt.Sprintf(`
providers: {local: {api: openai-chat, base_url: %q, api_key_env: "KEY_{scope.user}"}}
mcp: {crm: {url: %q, oauth: {}, per: [user], startup_wait: 1m}}
agents: {assistant: {model: local/main, tools: ["crm.*"]}}
`, plain.model.BaseURL(st.OpenAIChat), remote.URL))
	r := plain.run("mcp", "login", "crm", "--scope", "user=1")
	assert.Equal(t, 2, r.code)
	assert.Contains(t, r.stderr, "STRETTO_STORE_KEY")
	p := plain.with("STRETTO_STORE_KEY="+strings.Repeat("A", 43)+"=", "KEY_1=first-model-key", "KEY_2=second-model-key", "STRETTO_LOG_LEVEL=debug")
	assert.Contains(t, p.run("mcp", "login", "crm").stderr, `the scope has no "user"`)

	var printed strings.Builder
	for user, account := range map[string]string{"1": "first", "2": "second"} {
		login := p.start("mcp", "login", "crm", "--scope", "user="+user)
		back, err := oauthtest.Approve(t.Context(), login.await(`(http://\S+/authorize\S+)\n`), account)
		require.NoError(t, err)
		if user == "1" {
			status, _ := p.http(http.MethodGet, "http://"+back.Host+back.Path+"?code=stray&state=other", "")
			assert.Equal(t, http.StatusBadRequest, status)
			status, _ = p.http(http.MethodGet, back.String(), "")
			assert.Equal(t, http.StatusOK, status)
		} else { // as from a browser on another machine
			login.input("something else\n" + back.String() + "\n")
		}
		r := login.wait()
		require.Zero(t, r.code)
		fmt.Fprint(&printed, r)
	}
	assert.Equal(t, 2, strings.Count(p.ok("mcp", "logins"), " ok"))

	remote.Expire()
	for user, account := range map[string]string{"1": "first", "2": "second"} {
		r := p.run("run", "--conversation", account, "--scope", "user="+user, "call crm_whoami")
		assert.Equal(t, "got "+account+" Bearer [redacted][credential]\n", r.stdout)
		requests := p.model.Requests()
		assert.Equal(t, "Bearer "+account+"-model-key", requests[len(requests)-1].Header.Get("Authorization"))
		fmt.Fprint(&printed, r, p.ok("log", "--json", account))
	}
	assert.Equal(t, 2, remote.State().Refreshes)
	assert.Contains(t, p.ok("usage"), "local/main")

	// The data folder has the store and Temporal's history.
	require.NoError(t, filepath.WalkDir(p.path(".stretto"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			printed.Write(data)
		}
		return err
	}))
	for _, token := range append(remote.State().Issued, "first-model-key") {
		assert.False(t, strings.Contains(printed.String(), token))
	}

	p.ok("mcp", "logout", "crm", "--scope", "user=1")
	assert.Contains(t, p.run("check", "--scope", "user=1").stderr, "stretto mcp login crm --scope user=USER")
	p.ok("check", "--scope", "user=2")
}
