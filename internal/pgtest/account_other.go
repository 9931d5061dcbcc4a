//go:build !unix

package pgtest

import (
	"os"
	"os/exec"
)

var immediateShutdown = os.Kill

// account is the user that PostgreSQL runs as: here always the current one.
type account struct{}

func unprivileged() (*account, error) { return nil, nil }

func (*account) runAs(*exec.Cmd) {}

func (*account) makeDir(parent string) (string, error) { return os.MkdirTemp(parent, "postgres-") }
