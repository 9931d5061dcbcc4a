//go:build unix

package pgtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

const immediateShutdown = syscall.SIGQUIT

// account is the user that PostgreSQL runs as. Nil is the current user.
type account syscall.Credential

// unprivileged finds another user for root, whom PostgreSQL refuses.
func unprivileged() (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		if u, err = user.Lookup("nobody"); err != nil {
			return nil, fmt.Errorf("PostgreSQL does not run as root, and there is no user postgres: %w", err)
		}
	}
	uid, uidErr := strconv.ParseInt(u.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(u.Gid, 10, 64)
	return &account{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (a *account) runAs(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: (*syscall.Credential)(a)}
}

// makeDir makes a private folder for the account, under parent if it can get there.
func (a *account) makeDir(parent string) (string, error) {
	if a != nil && !openToAll(parent) {
		parent = os.TempDir()
	}
	dir, err := os.MkdirTemp(parent, "postgres-")
	if err != nil || a == nil {
		return dir, err
	}
	return dir, os.Chown(dir, int(a.Uid), int(a.Gid))
}

func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o001 == 0 {
		return false
	}
	return filepath.Dir(dir) == dir || openToAll(filepath.Dir(dir))
}
