package modelstep

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATranscriptThatIsTooLargeToCacheLeavesTheOthers(t *testing.T) {
	var cache transcripts
	cache.put(history{key: 1, bytes: 10})
	cache.put(history{key: 2, bytes: cacheBytes + 1})
	assert.Equal(t, 10, cache.take(1).bytes)
	assert.Zero(t, cache.take(2).bytes)
}
