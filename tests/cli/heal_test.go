//go:build unix

package cli_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestAServerTakesBackWhatKilledCommandsLeft(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve("--model", "local/fleet")
	s.send("warm", "hello")
	p.awaitLog("warm", "settled")

	var guests []*process
	for _, at := range []struct{ id, message, shown string }{
		{"idle", "one", "guest heard one"},
		{"asking", `call pay {"amount":3}`, "needs approval"},
		{"nested", `call run_agent {"agent":"helper","task":"call pay"}`, "t1.c1 pay needs approval"},
		{"offloaded", "call build", "got .*running"},
		{"writing", "call hold", "→ c1 hold"},
	} {
		c := p.start("chat", "--model", "local/guest", "--conversation", at.id)
		c.input(at.message + "\n")
		c.await(at.shown)
		guests = append(guests, c)
	}
	p.awaitFile("held")
	for _, c := range guests {
		c.signal(os.Kill)
		c.wait()
	}

	s.send("idle", "two") // before anyone can know that its chat has gone
	s.send("writing", "two")
	p.awaitLog("idle", "fleet heard two")
	p.awaitLog("writing", `(?s)c1 hold unknown.*turn 1, completed.*fleet heard two`)
	p.write("go", "")
	p.awaitLog("offloaded", `(?s)fleet heard .*built.*settled`)
	p.ok("approve", "asking")
	p.awaitLog("asking", `(?s)got paid.*settled`)
	assert.JSONEq(t, `{"amount":3}`, p.read("paid"))
	p.ok("approve", "nested")
	p.awaitLog("nested", `(?s)got .*got paid.*settled`)
	for _, id := range []string{"idle", "asking", "nested", "offloaded", "writing"} {
		assert.NotContains(t, p.ok("log", id), "cancelled", id)
	}
}

func TestOnlyALastingWorkerTakesUpAKilledChatsTurn(t *testing.T) {
	p := newProject(t, obey).with("STRETTO_DEAD_WORKER_TIMEOUT=3s")
	chat := p.start("chat", "--conversation", "c")
	chat.input("call pay\n")
	chat.await("needs approval")
	chat.signal(os.Kill)
	chat.wait()
	p.ok("approve", "c")

	run := p.start("run", "--conversation", "other", "call hold")
	p.awaitFile("held")
	gateway := p.serve("--no-worker")
	gateway.send("c", "two")
	p.write("go", "")
	require.Zero(t, run.wait().code)
	assert.Empty(t, p.read("paid"))
	assert.NotEqual(t, stretto.ConversationSettled, p.conversation("c").State)

	p.serve()
	p.awaitLog("c", `(?s)got paid.*main heard two`)
}
