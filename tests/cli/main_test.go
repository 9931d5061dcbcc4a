//go:build unix

// Package cli_test tests the built command, as its users run it.
package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

// patience only bounds a test that has already failed.
const patience = 90 * time.Second

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "stretto-cli-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "stretto")
	code := 1
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "../../cmd/stretto").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building the command: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// project is a working directory with an agents file and a scripted model.
type project struct {
	t     *testing.T
	dir   string
	env   []string
	model *st.Server
}

const agents = `
providers:
  local: {api: openai-chat, base_url: "%s"}
tools:
  pay: {command: [sh, -c, "cat >> paid; echo paid"], approval: true}
  build: {command: [sh, -c, "until [ -e go ]; do sleep 0.05; done; echo built"], effect: read, offload_after: 100ms}
  hold: {command: [sh, -c, "touch held; until [ -e go ]; do sleep 0.05; done; echo released"], offload_after: never}
  sign: {external: true}
  edit_file: {approval: true}
agents:
  assistant: {model: local/main, tools: [read_file, pay, build, hold, sign, edit_file], subagents: [helper]}
  helper: {model: local/helper, description: Helps., tools: [pay]}
  diarist: {model: local/main, reflect: true}
limits: {sweep_period: 1s}
`

// obey calls the tool that a message such as `call pay {"amount":5}` names, and
// otherwise says who heard what.
func obey(r st.Request) st.Reply {
	if results := r.Results(); len(results) > 0 {
		return st.Reply{st.Text("got " + results[0].Text)}
	}
	if rest, ok := strings.CutPrefix(r.LastUserText(), "call "); ok {
		tool, args, _ := strings.Cut(rest+" ", " ")
		if strings.TrimSpace(args) == "" {
			args = "{}"
		}
		return st.Reply{st.Text("Calling."), st.Call(tool, args)}
	}
	return st.Reply{st.Text(r.Model + " heard " + r.LastUserText())}
}

func newProject(t *testing.T, script st.Script) *project {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir(), model: st.NewServer(script)}
	t.Cleanup(p.model.Close)
	// Nothing of the developer's own keys or Temporal settings comes along.
	p.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TERM=xterm", "NO_COLOR=1",
		"STRETTO_EMBEDDED_PORT=0", "STRETTO_EMBEDDED_UI_PORT=0", "STRETTO_LISTEN=127.0.0.1:0"}
	p.write("agents.yaml", fmt.Sprintf(agents, p.model.BaseURL(st.OpenAIChat)))
	return p
}

// with returns the project under more variables.
func (p *project) with(env ...string) *project {
	other := *p
	other.env = append(append([]string{}, p.env...), env...)
	return &other
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) {
	require.NoError(p.t, os.WriteFile(p.path(name), []byte(content), 0o600))
}

func (p *project) read(name string) string {
	data, _ := os.ReadFile(p.path(name))
	return string(data)
}

func (p *project) eventually(what string, ok func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(20 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "still waiting for %s", what)
	}
}

func (p *project) awaitFile(name string) {
	p.t.Helper()
	p.eventually(name, func() bool { _, err := os.Stat(p.path(name)); return err == nil })
}

type output struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.String()
}

type process struct {
	*project
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	exited         chan struct{}
}

type result struct {
	code           int
	stdout, stderr string
}

func (p *project) start(args ...string) *process {
	return p.launch(args, func(c *process) {
		var err error
		c.stdin, err = c.cmd.StdinPipe()
		require.NoError(p.t, err)
		c.cmd.Stdout, c.cmd.Stderr = &c.stdout, &c.stderr
	})
}

func (p *project) launch(args []string, connect func(*process)) *process {
	c := &process{project: p, cmd: exec.Command(binary, args...), exited: make(chan struct{})}
	c.cmd.Dir, c.cmd.Env, c.cmd.WaitDelay = p.dir, p.env, time.Second
	connect(c)
	require.NoError(p.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	p.t.Cleanup(func() {
		_ = c.cmd.Process.Kill()
		<-c.exited
		if p.t.Failed() {
			p.t.Logf("stretto %q\nstdout: %s\nstderr: %s", args, &c.stdout, &c.stderr)
		}
	})
	return c
}

func (c *process) input(s string) {
	_, err := io.WriteString(c.stdin, s)
	require.NoError(c.t, err)
}

func (c *process) signal(s os.Signal) { require.NoError(c.t, c.cmd.Process.Signal(s)) }

// await returns the last group of a pattern, once either output matches it.
func (c *process) await(pattern string) (group string) {
	c.t.Helper()
	re := regexp.MustCompile(pattern)
	var exited time.Time
	c.eventually(pattern, func() bool {
		if m := re.FindStringSubmatch(c.stdout.String() + c.stderr.String()); m != nil {
			group = m[len(m)-1]
			return true
		}
		select {
		case <-c.exited:
			if exited.IsZero() {
				exited = time.Now()
			}
			require.Less(c.t, time.Since(exited), 3*time.Second, "it exited without printing %s", pattern)
		default:
		}
		return false
	})
	return group
}

func (c *process) wait() result {
	c.t.Helper()
	select {
	case <-c.exited:
	case <-time.After(patience):
		require.Fail(c.t, "the command did not exit")
	}
	return result{c.cmd.ProcessState.ExitCode(), c.stdout.String(), c.stderr.String()}
}

func (p *project) run(args ...string) result {
	p.t.Helper()
	c := p.start(args...)
	_ = c.stdin.Close()
	return c.wait()
}

// ok runs a command that must succeed, and returns its stdout.
func (p *project) ok(args ...string) string {
	p.t.Helper()
	r := p.run(args...)
	require.Zero(p.t, r.code, "stretto %q: %s", args, r.stderr)
	return r.stdout
}

// server is a running `stretto serve`.
type server struct {
	*process
	url, temporal string
}

func (p *project) serve(args ...string) server {
	p.t.Helper()
	c := p.start(append([]string{"serve"}, args...)...)
	return server{c, c.await(`Console and API +(\S+)\n`), c.await(`Temporal +(\S+), namespace`)}
}

func (p *project) http(method, url, body string, header ...string) (int, string) {
	p.t.Helper()
	req, err := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	require.NoError(p.t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	require.NoError(p.t, err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	require.NoError(p.t, err)
	return res.StatusCode, string(data)
}

func (s server) send(conversation, text string) {
	s.t.Helper()
	status, body := s.http(http.MethodPost, s.url+"/v1/conversations/"+conversation+"/messages", fmt.Sprintf(`{"text":%q}`, text))
	require.Equal(s.t, http.StatusAccepted, status, body)
}

// awaitLog follows a conversation's log until it matches.
func (p *project) awaitLog(conversation, pattern string) {
	p.t.Helper()
	log := p.start("log", "--follow", conversation)
	log.await(pattern)
	log.signal(os.Interrupt)
	require.Zero(p.t, log.wait().code)
}

func decode[T any](t *testing.T, lines string) (all []T) {
	for line := range strings.Lines(lines) {
		var v T
		require.NoError(t, json.Unmarshal([]byte(line), &v), line)
		all = append(all, v)
	}
	return all
}

func (p *project) conversation(id string) stretto.Conversation {
	return decode[stretto.Conversation](p.t, p.ok("conversations", "show", id, "--json"))[0]
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// deadAddress is held for the test, and drops whoever connects.
func deadAddress(t *testing.T) string {
	l := listen(t)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.Close()
		}
	}()
	return l.Addr().String()
}
