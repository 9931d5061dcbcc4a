package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/mutate"
	"github.com/stretto/stretto/internal/secret"
)

func TestAnyOutputGivesOnlyMessagesAndHidesNoLaterOne(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":1,"result":{}}`
	for output := range mutate.Seeded([]string{
		"starting\r\n" + answer, "log " + answer + "\n[" + answer + ",1,[]]", "{\n  \"jsonrpc\": \"2.0\",\n\t\"method\": \"ping\"\n}\n", "{\n [\n\n",
	}, 3000) {
		passed, err := io.ReadAll(&messageReader{lines: bufio.NewReader(strings.NewReader(output + "\n" + answer)), limit: 1 << 10, skip: func([]byte) {}})
		require.NoError(t, err)
		require.True(t, strings.HasSuffix(string(passed), answer+"\n"), output)
		for line := range strings.Lines(string(passed)) {
			_, err := jsonrpc.DecodeMessage([]byte(line))
			require.NoError(t, err, output)
		}
	}
}

func TestAClosedServerReleasesItsCredentials(t *testing.T) {
	s, err := New(Options{Name: "a", URL: host(t, nil).URL, Headers: map[string]string{"Authorization": "Bearer servers-token"}})
	require.NoError(t, err)
	ctx := secret.Use(t.Context(), nil)
	_, _ = s.Tools(ctx)
	assert.Contains(t, secret.From(ctx).Values(), "servers-token")
	assert.NotContains(t, secret.New().Values(), "servers-token")
	require.NoError(t, s.Close())
	assert.NotContains(t, secret.From(ctx).Values(), "servers-token")
}

func TestAnAnswerOfEndlessValuesIsRefusedUndecoded(t *testing.T) {
	remote := sdk.NewServer(&sdk.Implementation{Name: "a"}, nil)
	remote.AddTool(&sdk.Tool{Name: "many", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{StructuredContent: json.RawMessage(`{"a":[` + strings.Repeat("0,", maxValues) + `0]}`)}, nil
	})
	_, err := open(t, Options{URL: host(t, remote).URL}).call(t.Context(), "many", noArguments, false)
	assert.ErrorIs(t, err, stretto.ErrTooLarge)
}
