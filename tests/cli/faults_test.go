//go:build unix

package cli_test

import (
	"database/sql"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "modernc.org/sqlite"

	st "github.com/stretto/stretto/strettotest"
)

const password = "hunter2-hunter2"

func (p *project) refused(want string, args ...string) {
	p.t.Helper()
	r := p.run(args...)
	assert.Equal(p.t, 2, r.code, "stretto %q: %s", args, r.stderr)
	assert.Regexp(p.t, want, r.stderr)
	assert.LessOrEqual(p.t, strings.Count(r.stderr, "\n"), 2, r.stderr)
	assert.NotContains(p.t, r.stdout+r.stderr, password)
}

func TestBadUsageAndConfigurationAreRefusedBeforeAnythingIsCreated(t *testing.T) {
	p := newProject(t, obey)
	p.write("typo.yaml", "agents:\n  a:\n    model: ollama/x\n    tool: []\n")
	p.refused(`did you mean "serve"`, "sevre")
	p.refused(`did you mean "list"`, "tasks", "lst")
	p.refused(`did you mean --search`, "conversations", "search", "parcel")
	p.refused(`"purge"; choose from: delete, fork`, "conversations", "purge")
	p.refused(`numbered from 1`, "conversations", "fork", "a", "z", "--turn", "0")
	p.refused(`unknown flag: --jsno`, "run", "--jsno", "hi")
	p.refused(`PROMPT is missing`, "run")
	p.refused(`prompt is empty`, "run", " ")
	p.refused(`prompt is empty`, "run", "-")
	p.refused(`unknown agent "asistant"; did you mean "assistant"`, "run", "--agent", "asistant", "hi")
	p.refused(`bad conversation id`, "run", "--conversation", "a/b", "hi")
	p.refused(`NAME=VALUE`, "run", "--scope", "acme", "hi")
	p.refused(`not eager`, "run", "--dispatch", "fast", "hi")
	p.refused(`--attach typo.yaml: media type`, "run", "--attach", "typo.yaml", "hi")
	p.refused(`typo.yaml:4.*"tools"`, "run", "--agents", "typo.yaml", "hi")
	p.refused(`typo.yaml:4`, "check", "--agents", "typo.yaml")
	p.refused(`missing.yaml`, "serve", "--agents", "missing.yaml")
	p.refused(`ANTHROPIC_API_KEY`, "run", "--model", "anthropic/m", "hi")
	p.refused(`ANTHROPIC_API_KEY`, "worker", "--model", "anthropic/m")
	p.refused(`STRETTO_TOKEN`, "serve", "--listen", "0.0.0.0:99999") // no port, so nothing could be opened
	p.refused(`STRETTO_TOKEN`, "serve", "--listen", ":99999")
	p.refused(`in use\n.*--listen`, "serve", "--listen", listen(t).Addr().String())
	p.refused(`--build-id`, "worker", "--deployment", "agents")
	p.refused(`--older-than`, "prune")
	p.refused(`with its unit`, "prune", "--older-than", "30")
	p.refused(`with its unit`, "prune", "--older-than", "6M") // meant as months, it must not prune by minutes
	p.refused(`ids or --scope`, "conversations", "delete")
	p.with("STRETTO_OFFLOAD_AFTER=soon").refused(`STRETTO_OFFLOAD_AFTER`, "run", "hi")
	p.with("TEMPORAL_API_KEY="+password).refused(`set TEMPORAL_ADDRESS`, "run", "hi")
	p.with("STRETTO_STORE=mysql://u:"+password+"@"+deadAddress(t)+"/x").refused(`STRETTO_STORE is neither`, "run", "hi")
	p.with("STRETTO_STORE=postgres://u:"+password+"%zz@"+deadAddress(t)+"/x").refused(`URL is malformed`, "run", "hi")
	p.with("STRETTO_STORE=postgres://u:"+password+"@"+deadAddress(t)+"/x").refused(`Check STRETTO_STORE`, "migrate")
	p.with("STRETTO_STORE_KEY="+password).refused(`STRETTO_STORE_KEY`, "run", "hi")
	require.NoError(t, os.Remove(p.path("agents.yaml")))
	p.refused(`ANTHROPIC_API_KEY`, "run", "hi")
	p.write("agents.yml", "")
	assert.Contains(t, p.run("run", "hi").stderr, "agents.yml is not read")
	assert.NoDirExists(t, p.path(".stretto"))
}

func TestEmptyAndUnprefixedVariablesAreIgnored(t *testing.T) {
	p := newProject(t, obey).with("STRETTO_TASK_QUEUE=", "STRETTO_LOG_LEVEL=", "STRETTO_STORE=", "TEMPORAL_ADDRESS=", "LOG_LEVEL=loud", "STORE_KEY=x", "STORE=x://")
	assert.Equal(t, "main heard hi\n", p.ok("run", "hi"))
}

func TestWhatCannotBeReachedIsNamed(t *testing.T) {
	p := newProject(t, obey)
	_, taken, err := net.SplitHostPort(listen(t).Addr().String())
	require.NoError(t, err)
	p.with("STRETTO_EMBEDDED_PORT="+taken).refused(`in use\n.*STRETTO_EMBEDDED_PORT`, "run", "hi")
	p.with("TEMPORAL_ADDRESS="+deadAddress(t)).refused(`cannot reach Temporal at 127.*\n.*TEMPORAL_ADDRESS`, "run", "hi")
	assert.Regexp(t, `^ok +agents.*no model was tried.*\nok +store.*\nok +Temporal.*\n$`, p.ok("check"))
	p.with("TEMPORAL_ADDRESS="+p.serve("--no-worker").temporal).refused(`no namespace "absent"\n.*namespace create`, "worker", "--namespace", "absent")

	address := deadAddress(t)
	p.write("agents.yaml", fmt.Sprintf(agents, "http://"+address))
	p.refused(address, "check")
	r := p.with("STRETTO_RETRY_FOR=1s").run("run", "hi") // a server that hangs up may be restarting
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `stretto: .*`+address, r.stderr)

	closed := listen(t)
	require.NoError(t, closed.Close())
	address = closed.Addr().String()
	p.write("agents.yaml", fmt.Sprintf(agents, "http://"+address))
	r = p.run("run", "hi")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `stretto: .*`+address, r.stderr)
	assert.NotContains(t, r.stderr, "trying again")

	p.serve()
	r = p.run("run", "hi")
	assert.Equal(t, 1, r.code, "when other workers run the turn")
	assert.Regexp(t, `stretto: .*`+address, r.stderr)
}

func TestRunShowsRetriesAndLogShowsARequest(t *testing.T) {
	p := newProject(t, func(st.Request) st.Reply { return st.Reply{st.Fail(529, "busy")} })
	r := p.with("STRETTO_RETRY_FOR=1s").run("run", "--conversation", "c", "my question")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `busy\n· trying again in \d+ms`, r.stderr)
	assert.Contains(t, p.ok("log", "c"), "failed (model_unavailable)")
	assert.Contains(t, p.ok("log", "c", "--request", "1"), "my question")
}

func TestAStoreFromANewerReleaseIsRefused(t *testing.T) {
	p := newProject(t, obey)
	p.ok("migrate")
	db, err := sql.Open("sqlite", p.path(".stretto/stretto.db"))
	require.NoError(t, err)
	_, err = db.Exec(`UPDATE stretto_meta SET value = '999' WHERE name = 'version'`)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	p.refused(`newer Stretto`, "run", "hi")
	p.refused(`newer Stretto`, "conversations")
}

func TestAnEncryptedStoreNeedsItsKey(t *testing.T) {
	p := newProject(t, obey)
	key := func(letter string) *project {
		return p.with("STRETTO_STORE_KEY=" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32))))
	}
	key("a").ok("run", "--conversation", "c", "my private words")
	files, err := filepath.Glob(p.path(".stretto/stretto.db*"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		assert.False(t, strings.Contains(p.read(filepath.Join(".stretto", filepath.Base(file))), "private words"), file)
	}
	assert.Contains(t, key("a").ok("log", "c"), "my private words")
	key("b").refused(`STRETTO_STORE_KEY`, "run", "hi")
	p.refused(`STRETTO_STORE_KEY`, "log", "c")
}
