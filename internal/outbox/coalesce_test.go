package outbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestAnOverloadIsRefusedUntilASenderLeaves(t *testing.T) {
	var (
		c     Coalescer
		leave func()
		err   error
	)
	for range maxSenders {
		leave, err = c.Admit()
		require.NoError(t, err)
	}
	_, err = c.Admit()
	assert.ErrorIs(t, err, stretto.ErrQueueFull)
	leave()
	_, err = c.Admit()
	assert.NoError(t, err)
}
