// Package nodejs skips a test whose scripts cannot run here. With STRETTO_TEST_STRICT=1 it
// fails it instead. The test runs in a folder beside tests/node.
package nodejs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("STRETTO_TEST_STRICT") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// RequireClients needs the published chat clients, and a Node that they run on.
func RequireClients(t testing.TB) {
	t.Helper()
	if exec.CommandContext(t.Context(), "node", "-e", "process.exit(+(parseInt(process.versions.node) < 22))").Run() != nil {
		missing(t, "Node 22 or later is not on PATH")
	}
	RequirePackages(t, "../node", "ai", "@ag-ui/client")
}

// RequirePackages needs them to be installed in a folder.
func RequirePackages(t testing.TB, folder string, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(folder, "node_modules", name)); err != nil {
			missing(t, name+" is not installed: run npm ci in "+folder)
		}
	}
}

// RequireChromium returns the browser's path.
func RequireChromium(t testing.TB) string {
	t.Helper()
	RequirePackages(t, "../node", "playwright-core")
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing(t, "chromium is not on PATH")
	return ""
}
