package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/pgtest"
)

func TestBehindAPoolerATurnRunsAndCheckSaysWhetherNotificationsArrive(t *testing.T) {
	server := pgtest.Require(t)
	direct, err := server.NewDatabase(t.Context())
	require.NoError(t, err)
	p := newProject(t, obey).with("STRETTO_STORE=" + server.Pooled(t, direct, "transaction"))

	r := p.run("check")
	assert.Zero(t, r.code)
	assert.Contains(t, r.stdout, "notifications do not arrive")
	assert.Contains(t, r.stderr, "STRETTO_STORE_LISTEN_URL")
	assert.NotContains(t, p.with("STRETTO_STORE_LISTEN_URL="+direct).ok("check"), "notifications")
	assert.Equal(t, "main heard hi\n", p.ok("run", "hi"))
}
