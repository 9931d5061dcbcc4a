package embedded

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	portsFile   = "temporal.ports"
	gateTimeout = 30 * time.Second
)

// folder is a data folder with the locks through which processes agree who
// serves it. The system drops a process's locks however it ends.
type folder struct {
	dir string
	// gate is held to start, stop or join. So whoever holds it and finds an
	// owner knows that the ports file is that owner's, and complete.
	gate *flock.Flock
	// owner is held by the process that serves.
	owner *flock.Flock
	// joiners is shared by those who rely on the ports file staying true.
	joiners *flock.Flock
}

// ports is where a server listens.
type ports struct {
	Frontend int `json:"frontend"`
	UI       int `json:"ui,omitempty"`
}

func openFolder(dir string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := func(name string) *flock.Flock { // NFS locks only a file that is open for writing
		return flock.New(filepath.Join(dir, "temporal."+name+".lock"), flock.SetFlag(os.O_RDWR|os.O_CREATE))
	}
	return &folder{dir: dir, gate: lock("gate"), owner: lock("owner"), joiners: lock("joiners")}, nil
}

// close releases the gate last, so that the next to enter finds no owner.
func (f *folder) close() { _, _, _ = f.owner.Unlock(), f.joiners.Unlock(), f.gate.Unlock() }

func (f *folder) enterGate(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, gateTimeout, errors.New("another process has been starting or stopping it for too long"))
	defer cancel()
	if _, err := f.gate.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// withGate runs fn inside the gate. If fn fails, this process is not the owner.
func (f *folder) withGate(ctx context.Context, fn func() error) error {
	if err := f.enterGate(ctx); err != nil {
		return err
	}
	defer f.gate.Unlock() //nolint:errcheck // it fails only for a closed file
	err := fn()
	if err != nil {
		_ = f.owner.Unlock() // it may not be held
	}
	return err
}

func (f *folder) hasJoiners() (bool, error) {
	alone, err := f.joiners.TryLock()
	if !alone {
		return true, err
	}
	return false, f.joiners.Unlock()
}

func (f *folder) readPorts() (p ports, err error) {
	data, err := os.ReadFile(filepath.Join(f.dir, portsFile))
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	if err != nil {
		return p, fmt.Errorf("find the process that serves it: %w", err)
	}
	return p, nil
}

// writePorts renames, so that joiners keep their address if this process is killed.
func (f *folder) writePorts(p ports) error {
	data, _ := json.Marshal(p) // numbers always marshal
	path := filepath.Join(f.dir, portsFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
