package mcp

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
)

// reference returns the command for one of the MCP project's own servers.
func reference(t *testing.T, name string, arguments ...string) []string {
	t.Helper()
	main, err := filepath.Abs(filepath.Join("..", "..", "tests", "node", "node_modules", "@modelcontextprotocol", name, "dist", "index.js"))
	require.NoError(t, err)
	if _, err = os.Stat(main); err == nil {
		_, err = exec.LookPath("node")
	}
	if err != nil {
		stop := t.Skipf
		if os.Getenv("STRETTO_TEST_STRICT") == "1" {
			stop = t.Fatalf
		}
		stop("%s needs Node, and npm ci in tests/node: %v", name, err)
	}
	return append([]string{"node", main}, arguments...)
}

func TestWorksWithTheFilesystemServer(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	tools := toolsOf(t, open(t, Options{Name: "files", Command: reference(t, "server-filesystem", "."), Dir: dir, TrustHints: true}))
	read, write := tools["files_read_text_file"], tools["files_write_file"]
	assert.Equal(t, stretto.Read, read.Effect)
	assert.Equal(t, stretto.Write, tools["files_edit_file"].Effect)
	assert.Error(t, schema.Validate(write.Schema, noArguments))

	path := filepath.Join(dir, "note.txt")
	run(t, write, fmt.Sprintf(`{"path":%q,"content":"hello"}`, path))
	assert.Equal(t, "hello", run(t, read, fmt.Sprintf(`{"path":%q}`, path)).Text)
	_, err = read.Run(t.Context(), fmt.Appendf(nil, `{"path":%q}`, path+".missing"))
	assert.ErrorContains(t, err, "ENOENT")

	require.NoError(t, os.WriteFile(path+".png", []byte(png), 0o666))
	assert.Equal(t, "[image/png, 16 bytes]", run(t, tools["files_read_media_file"], fmt.Sprintf(`{"path":%q}`, path+".png")).Text)
}

func TestWorksWithTheEverythingServer(t *testing.T) {
	tools := toolsOf(t, open(t, Options{Name: "all", Command: reference(t, "server-everything", "stdio")}))
	assert.Equal(t, "Echo: hi", run(t, tools["all_echo"], `{"message":"hi"}`).Text)
	assert.Contains(t, tools["all_echo"].Description, "Server Instructions")
	assert.NotContains(t, tools, "all_simulate-research-query")
	assert.Equal(t, 1, strings.Count(run(t, tools["all_get-structured-content"], `{"location":"Chicago"}`).Text, "humidity"))
	image := run(t, tools["all_get-tiny-image"], "{}")
	require.Len(t, image.Media, 1)
	assert.Equal(t, "image/png", image.Media[0].MediaType)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var progress []string
	ctx = stretto.WithCall(ctx, stretto.Call{OnProgress: func(text string) { progress = append(progress, text); cancel() }})
	_, err := tools["all_trigger-long-running-operation"].Run(ctx, []byte(`{"duration":60,"steps":600}`))
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "1/600", progress[0])
	assert.Contains(t, run(t, tools["all_get-sum"], `{"a":2,"b":3}`).Text, "5")
}

func TestAServerThatLogsOnStandardOutputKeepsItsToolsAndItsAnswers(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	logger := filepath.Join(dir, "log.cjs")
	require.NoError(t, os.WriteFile(logger, []byte(`
		const write = process.stdout.write.bind(process.stdout)
		write("Starting\n")
		process.stdout.write = message => write("sending a reply\n" + message)`), 0o666))
	command := slices.Insert(reference(t, "server-filesystem", "."), 1, "--require", logger)
	tools := toolsOf(t, open(t, Options{Command: command, Dir: dir}))
	assert.Contains(t, run(t, tools["s_write_file"], `{"path":"a","content":"b"}`).Text, "Successfully wrote")
}
