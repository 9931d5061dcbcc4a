// Package replay holds this release to the histories and stores of every
// release so far. Each has a folder in testdata, which is never changed.
package replay

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/worker"
	"github.com/stretto/stretto/workflows"
)

var quiet = sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))

func glob(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join("testdata", "*", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "no fixture matches %s", pattern)
	return paths
}

func unzip(t *testing.T, path string) []byte {
	f, err := os.Open(path)
	require.NoError(t, err)
	defer f.Close()
	z, err := gzip.NewReader(f)
	require.NoError(t, err)
	data, err := io.ReadAll(z)
	require.NoError(t, err)
	return data
}

type names []string

func (n *names) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*n = append(*n, strings.TrimPrefix(options.Name, "stretto."))
}

func TestRecordedHistoriesOfEveryWorkflowTypeReplayThroughThePlugin(t *testing.T) {
	replayer, err := sdkworker.NewWorkflowReplayerWithOptions(sdkworker.WorkflowReplayerOptions{Plugins: []sdkworker.Plugin{&worker.Plugin{}}})
	require.NoError(t, err)
	var types names
	workflows.Register(&types)
	for _, kind := range types {
		for _, path := range glob(t, kind+"-*.json.gz") {
			history, err := sdkclient.HistoryFromJSON(bytes.NewReader(unzip(t, path)), sdkclient.HistoryJSONOptions{})
			require.NoError(t, err, path)
			assert.NoError(t, replayer.ReplayWorkflowHistory(quiet, history), path)
		}
	}
}
