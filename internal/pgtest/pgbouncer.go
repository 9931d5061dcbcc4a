package pgtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Pooled starts PgBouncer in a mode, transaction or session, for the length of a
// test, and returns a database's URL through it. Where it is not installed it
// skips the test, or fails it if STRETTO_TEST_STRICT is 1.
func (s *Server) Pooled(t testing.TB, url, mode string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian's, which is not in a user's PATH
	}
	if err != nil && os.Getenv("STRETTO_TEST_STRICT") != "1" {
		t.Skip("PgBouncer is not installed")
	}
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal("start PgBouncer: ", err)
		}
	}
	check(err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	check(l.Close())
	port := l.Addr().(*net.TCPAddr).Port
	config := filepath.Join(s.dir, "pgbouncer-"+strconv.Itoa(port))
	check(os.WriteFile(config, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d user=postgres password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = %s
`, s.port, s.password, port, mode), 0o644)) // the folder is private

	var log strings.Builder
	cmd := exec.Command(program, config)
	cmd.Dir, cmd.Stderr = s.dir, &log
	s.owner.runAs(cmd)
	exited, err := startChild(cmd)
	check(err)
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-exited })
	for deadline := time.After(startTimeout); ; {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err == nil {
			_ = conn.Close()
			return strings.Replace(url, fmt.Sprintf(":%d/", s.port), fmt.Sprintf(":%d/", port), 1)
		}
		select {
		case <-exited:
			t.Fatal("PgBouncer exited: ", log.String())
		case <-deadline:
			check(err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
