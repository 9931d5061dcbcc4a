package storekey_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"

	"github.com/stretto/stretto/cmd/stretto/internal/storekey"
)

func key(letter string) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

func TestAValueOpensOnlyWithItsKeyAndUnchanged(t *testing.T) {
	old, err := storekey.New(key("a"))
	require.NoError(t, err)
	sealed, err := old.Encode([]*commonpb.Payload{{Data: []byte("private words")}})
	require.NoError(t, err)
	assert.NotContains(t, string(sealed[0].Data), "private")

	both, err := storekey.New(key("b") + ", " + key("a"))
	require.NoError(t, err)
	opened, err := both.Decode(sealed)
	require.NoError(t, err)
	assert.Equal(t, "private words", string(opened[0].Data))

	resealed, err := both.Encode(opened)
	require.NoError(t, err)
	_, err = old.Decode(resealed)
	assert.ErrorContains(t, err, "lacks the key")

	sealed[0].Data[len(sealed[0].Data)/2] ^= 1
	_, err = old.Decode(sealed)
	assert.Error(t, err)
}

func TestABadKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, bad := range []string{"hunter2", "c2hvcnQ=", key("a") + ","} {
		_, err := storekey.New(bad)
		require.ErrorContains(t, err, "32 bytes in base64")
		assert.NotContains(t, err.Error(), bad)
	}
}
