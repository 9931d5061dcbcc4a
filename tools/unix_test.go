//go:build unix

package tools

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/proc"
	"github.com/stretto/stretto/internal/secret"
)

func script(source string, arguments ...string) stretto.Tool {
	return Command("script", "", CommandOptions{Command: append([]string{"sh", "-c", source}, arguments...)})
}

func fifo(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestFileToolsDoNotWaitOnANamedPipe(t *testing.T) {
	root := filepath.Dir(fifo(t))
	assert.ErrorContains(t, fails(t, ReadFile(root), args{"path": "pipe"}), "not a regular file")
	assert.ErrorContains(t, fails(t, ListDirectory(root), args{"path": "pipe"}), "not a folder")
	assert.ErrorContains(t, fails(t, WriteFile(root), args{"path": "pipe", "content": ""}), "not a regular file")
	assert.Equal(t, "[No matches.]", succeeds(t, SearchText(root), args{"pattern": "."}))
}

func TestWritesKeepPermissionsAndLinks(t *testing.T) {
	root := tree(t, map[string]string{"run": "old", "locked": "old"})
	require.NoError(t, os.Chmod(filepath.Join(root, "run"), 0o775))
	require.NoError(t, os.Chmod(filepath.Join(root, "locked"), 0o444))
	require.NoError(t, os.Symlink("run", filepath.Join(root, "link")))
	succeeds(t, WriteFile(root), args{"path": "link", "content": "new"})
	assert.Equal(t, "new", contents(t, root, "run"))
	info, err := os.Stat(filepath.Join(root, "run"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o775), info.Mode())
	assert.ErrorContains(t, fails(t, WriteFile(root), args{"path": "locked", "content": "new"}), "read-only")
}

func TestCommandGetsItsCallAndReportsProgress(t *testing.T) {
	var progress []string
	ctx := stretto.WithCall(t.Context(), stretto.Call{
		ID: "c1", Conversation: "a b", IdempotencyKey: "key", Scope: stretto.Scope{"tenant": "acme"},
		OnProgress: func(line string) { progress = append(progress, line) },
	})
	res, err := call(ctx, script(`cat; printf 'one\r\ntwo' >&2; echo "$0|$STRETTO_CALL|$STRETTO_CONVERSATION|$STRETTO_IDEMPOTENCY_KEY|$STRETTO_SCOPE"`, "$HOME"),
		args{"text": "$(id)"})
	require.NoError(t, err)
	assert.Equal(t, `{"text":"$(id)"}`+"\n"+`$HOME|c1|a b|key|{"tenant":"acme"}`+"\n", res.Text)
	assert.Equal(t, []string{"one", "two"}, progress)
}

func TestCommandMayIgnoreItsArguments(t *testing.T) {
	assert.Equal(t, "done\n", succeeds(t, script("echo done"), args{"big": strings.Repeat("x", 1<<20)}))
}

func TestFailedCommandIsExplained(t *testing.T) {
	assert.EqualError(t, fails(t, script("echo out; echo why >&2; exit 3"), args{}), "exit status 3\nwhy\nout")
	assert.ErrorIs(t, fails(t, Command("x", "", CommandOptions{Command: []string{"stretto-no-such-program"}}), args{}), exec.ErrNotFound)
	assert.ErrorIs(t, fails(t, script("kill -s KILL $$"), args{}), stretto.ErrOutcomeUnknown)
}

func TestCommandInheritsNoCredentials(t *testing.T) {
	t.Cleanup(secret.Register("registered-credential"))
	t.Setenv("ANOTHER_AGENTS", "registered-elsewhere")
	secret.New("registered-elsewhere")
	t.Setenv("DATABASE", "user:registered-credential@db")
	t.Setenv("OPENAI_API_KEY", "never-registered")
	t.Setenv("PLAIN", "kept")
	tool := Command("env", "", CommandOptions{Command: []string{"env"}, Env: map[string]string{"OWN_TOKEN": "granted-on-purpose"}})
	out := succeeds(t, tool, args{})
	assert.False(t, strings.Contains(out, "registered"), "a credential was inherited")
	assert.True(t, strings.Contains(out, "PLAIN=kept") && strings.Contains(out, "OWN_TOKEN=granted-on-purpose"))
	assert.Equal(t, []string{"granted-on-purpose"}, tool.Secrets)
}

func TestEndlessOutputIsRefused(t *testing.T) {
	for _, source := range []string{"yes", "yes >&2", "trap '' PIPE TERM; while :; do cat /dev/zero; done 2>/dev/null"} {
		reports := 0
		ctx := stretto.WithCall(t.Context(), stretto.Call{OnProgress: func(string) { reports++ }})
		_, err := call(ctx, script(source), args{})
		require.ErrorIs(t, err, stretto.ErrTooLarge, source)
		assert.Less(t, len(err.Error()), 10<<10)
		assert.Less(t, reports, 2*progressBurst)
	}
	assert.ErrorIs(t, fails(t, RunShell(ShellOptions{MaxResultBytes: 3}), args{"command": "echo 123"}), stretto.ErrTooLarge)
	assert.Equal(t, "12\n", succeeds(t, RunShell(ShellOptions{MaxResultBytes: 3}), args{"command": "echo 12"}))
}

// A script whose child ignores SIGTERM and holds the pipe $0 open for as long as it lives.
const stubborn = `(trap '' TERM; echo up; exec sleep 600) >"$0" 2>&1 & `

// awaitChild returns once the stubborn child runs, with a function that returns once it is dead.
func awaitChild(t *testing.T, path string) (awaitDeath func()) {
	t.Helper()
	pipe, err := os.Open(path)
	require.NoError(t, err)
	r := bufio.NewReader(pipe)
	_, err = r.ReadString('\n')
	require.NoError(t, err)
	return func() {
		defer pipe.Close()
		_, err := r.ReadByte()
		require.ErrorIs(t, err, io.EOF)
	}
}

func TestCancellingEndsTheProcessGroup(t *testing.T) {
	pipe := fifo(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := call(ctx, script(stubborn+"wait", pipe), args{})
		done <- err
	}()
	awaitDeath := awaitChild(t, pipe)
	cancel()
	assert.ErrorIs(t, <-done, context.Canceled)
	awaitDeath()
}

func TestAKilledWorkerLeavesNoProcess(t *testing.T) {
	if pipe := os.Getenv("STRETTO_TEST_PIPE"); pipe != "" {
		exited, err := proc.Start(proc.Command(t.Context(), []string{"sh", "-c", stubborn + "wait", pipe}, "", nil))
		require.NoError(t, err)
		fmt.Println("started")
		<-exited
		return
	}
	pipe := fifo(t)
	worker := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	worker.Env = append(os.Environ(), "STRETTO_TEST_PIPE="+pipe)
	stdout, err := worker.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, worker.Start())
	awaitDeath := awaitChild(t, pipe)
	_, err = fmt.Fscanf(stdout, "started\n")
	require.NoError(t, err)
	require.NoError(t, worker.Process.Kill())
	require.Error(t, worker.Wait())
	awaitDeath()
}

func TestRunShellReturnsBothOutputsInOrder(t *testing.T) {
	shell := RunShell(ShellOptions{Dir: tree(t, map[string]string{"f": "1\n"})})
	assert.Equal(t, "1\n2\n3\n", succeeds(t, shell, args{"command": "cat f -; echo 2 >&2; echo 3"}))
	assert.EqualError(t, fails(t, shell, args{"command": "echo broken; false"}), "exit status 1\nbroken\n")
	assert.Equal(t, "left\n", succeeds(t, shell, args{"command": "sleep 600 & echo left"}))
}
