package worker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

func TestAWorkerKeepsTheIdentityThatTemporalWouldGiveIt(t *testing.T) {
	temporal, err := client.NewLazyClient(client.Options{HostPort: "never-dialled.invalid:1", Identity: "team"})
	require.NoError(t, err)
	defer temporal.Close()
	assert.Equal(t, "own", identity("own", temporal, "default"))
	assert.Equal(t, "team", identity("", temporal, "default"))
	assert.Equal(t, "default", identity("", struct{ client.Client }{temporal}, "default"))
}
