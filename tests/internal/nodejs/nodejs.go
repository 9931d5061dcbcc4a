// Package nodejs finds out whether the published clients can run here.
package nodejs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RequireClients skips a test that drives the chat clients if it cannot. With STRETTO_TEST_STRICT=1 it fails it.
// The test runs in a folder beside tests/node.
func RequireClients(t testing.TB) {
	t.Helper()
	give := t.Skip
	if os.Getenv("STRETTO_TEST_STRICT") == "1" {
		give = t.Fatal
	}
	if exec.CommandContext(t.Context(), "node", "-e", "process.exit(+(parseInt(process.versions.node) < 22))").Run() != nil {
		give("Node 22 or later is not on PATH")
	}
	for _, module := range []string{"ai", "@ag-ui/client"} {
		if _, err := os.Stat(filepath.Join("../node/node_modules", module)); err != nil {
			give(module + " is not installed: run npm ci in tests/node")
		}
	}
}
