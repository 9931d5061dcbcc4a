//go:build unix

package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
)

func TestApprovalsAreListedEditedAndRemembered(t *testing.T) {
	p := newProject(t, obey)
	assert.Empty(t, p.ok("approvals", "--json"))
	s := p.serve()
	for _, id := range []string{"old", "new"} {
		s.send(id, `call pay {"amount":500}`)
		p.awaitLog(id, "approval_requested")
	}
	assert.Regexp(t, `old +c1 +pay .*\{"amount":500\}\nnew +c1`, p.ok("approvals"))
	assert.Len(t, decode[stretto.PendingCall](t, p.ok("approvals", "--limit", "1", "--json")), 1)
	assert.Empty(t, p.ok("approvals", "--scope", "tenant=a", "--json"))

	for _, bad := range []string{"", "200"} {
		assert.NotZero(t, p.run("approve", "old", "--arguments", bad).code)
	}
	p.ok("approve", "old", "--arguments", `{"amount": 200}`, "--remember")
	s.send("old", `call pay {"amount":1}`)
	p.awaitLog("old", `(?s)turn_finished.*turn_finished`)
	assert.Equal(t, "{\"amount\":200}\n{\"amount\":1}\n", p.read("paid"))
}
