//go:build unix

package cli_test

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/pgtest"
	st "github.com/stretto/stretto/strettotest"
)

func TestTheFilesPricesAndQuotasReachTheCommandAndTheAPI(t *testing.T) {
	p := newProject(t, func(st.Request) st.Reply {
		return st.Reply{st.Usage(stretto.Usage{Input: 1000, Output: 100}), st.Text("ok")}
	})
	p.write("agents.yaml", p.read("agents.yaml")+"\nprices: {local/main: {input: 3, output: 15}, local/helper: {input: 0, output: 0}}\nquotas: [{per: [tenant], max_cost: 0.004, window: 30d}]\n")
	p.ok("check")
	p.ok("run", "--conversation", "a1", "--scope", "tenant=a", "hello")

	s := p.serve()
	status, _ := p.http("POST", s.url+"/v1/conversations/a2/messages", `{"text":"hello","scope":{"tenant":"a"}}`)
	assert.Equal(t, http.StatusAccepted, status)
	p.awaitLog("a2", "within 30d")
	s.send("b1", "hello")
	p.awaitLog("b1", "turn_finished")
	p.ok("conversations", "delete", "a1")

	assert.NotContains(t, p.ok("usage", "--group-by", "tenant"), "tenant=a")
	assert.Regexp(t, `COST\n\(none\) .* 0\.004500\ntenant=a .* 0\.004500\n\(all\) .* 0\.009000\n`, p.ok("usage", "--group-by", "tenant", "--include-deleted"))
	assert.Regexp(t, `^No conversation .* "tennant" .*did you mean "tenant"\?\n$`, p.run("usage", "--group-by", "tennant,tenant", "--include-deleted").stderr)
	_, body := p.http("GET", s.url+"/v1/usage?scope.tenant=a&group_by=tenant,user&include_deleted=true", "")
	assert.Regexp(t, `"groups":\[\{"scope":\{"tenant":"a"\},"total":\{"input_tokens":1000,.*"cost":0.0045\}\}\]`, body)
	for _, query := range []string{"group_by=", "group_by=a&group_by=a", "include_deleted=perhaps"} {
		status, _ := p.http("GET", s.url+"/v1/usage?"+query, "")
		assert.Equal(t, http.StatusBadRequest, status, query)
	}
}

func TestAModelThatMaxCostWouldNotCountIsNamed(t *testing.T) {
	p := newProject(t, obey)
	p.write("agents.yaml", p.read("agents.yaml")+"prices: {main: {input: 3, output: 15}}\nquotas: [{max_cost: 1}]\n")
	const want = "max_cost does not count local/helper, local/main: prices has only main"
	p.refused(want, "check")
	assert.Contains(t, p.run("run", "hi").stderr, want)
	c := p.start("chat")
	require.NoError(t, c.stdin.Close())
	assert.Contains(t, c.wait().stderr, want)
}

func TestTurnsThatWaitForAPlaceOutliveAKilledWorkerOnPostgres(t *testing.T) {
	var requests atomic.Int32
	p, _ := newProject(t, func(r st.Request) st.Reply {
		if requests.Add(1) == 1 {
			return st.Reply{st.Wait(nil)}
		}
		return obey(r)
	}).external()
	url, err := pgtest.Require(t).NewDatabase(t.Context())
	require.NoError(t, err)
	p = p.with("STRETTO_STORE="+url, "STRETTO_DEAD_WORKER_TIMEOUT=2s")
	p.write("agents.yaml", p.read("agents.yaml")+"quotas: [{max_running_turns: 1}]\n")
	gateway := p.serve("--no-worker")
	first, _ := p.worker()
	conversations := []string{"c1", "c2", "c3"}
	for _, id := range conversations {
		gateway.send(id, id)
	}
	p.eventually("the first has its place", func() bool { return requests.Load() > 0 })
	first.signal(syscall.SIGKILL)
	assert.Equal(t, stretto.ConversationQueued, p.conversation("c2").State)

	p.worker()
	for _, id := range conversations {
		p.awaitLog(id, "main heard "+id)
	}
	var order []string
	for _, r := range p.model.Requests() {
		order = append(order, r.LastUserText())
	}
	assert.Equal(t, []string{"c1", "c1", "c2", "c3"}, order)
}
