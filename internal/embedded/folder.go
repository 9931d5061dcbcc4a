package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	portsFile   = "temporal.ports"
	gateTimeout = 30 * time.Second
)

type lockMode int

const (
	exclusive lockMode = iota
	shared
)

// folder is a data folder with the locks through which processes agree who
// serves it. The system drops a process's locks however it ends.
type folder struct {
	dir string
	// gate is held to start, stop or join. So whoever holds it and finds an
	// owner knows that the ports file is that owner's, and complete.
	gate *os.File
	// owner is held by the process that serves.
	owner *os.File
	// joiners is shared by those who rely on the ports file staying true.
	joiners *os.File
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
	f := &folder{dir: dir}
	for name, file := range map[string]**os.File{"gate": &f.gate, "owner": &f.owner, "joiners": &f.joiners} {
		if *file, err = os.OpenFile(filepath.Join(dir, "temporal."+name+".lock"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			f.close()
			return nil, err
		}
	}
	return f, nil
}

// close releases the gate last, so that the next to enter finds no owner.
func (f *folder) close() {
	for _, file := range []*os.File{f.owner, f.joiners, f.gate} {
		if file != nil {
			_ = unlock(file) // closing alone leaves it to a child that is being forked
			_ = file.Close()
		}
	}
}

func (f *folder) enterGate(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, gateTimeout, errors.New("another process has been starting or stopping it for too long"))
	defer cancel()
	for ctx.Err() == nil {
		if entered, err := tryLock(f.gate, exclusive); entered || err != nil {
			return err
		}
		sleep(ctx, 5*time.Millisecond)
	}
	return context.Cause(ctx)
}

// withGate runs fn inside the gate. If fn fails, this process is not the owner.
func (f *folder) withGate(ctx context.Context, fn func() error) error {
	if err := f.enterGate(ctx); err != nil {
		return err
	}
	defer unlock(f.gate) //nolint:errcheck // it fails only for a closed file
	err := fn()
	if err != nil {
		_ = unlock(f.owner) // it may not be held
	}
	return err
}

func (f *folder) hasJoiners() (bool, error) {
	alone, err := tryLock(f.joiners, exclusive)
	if !alone {
		return true, err
	}
	return false, unlock(f.joiners)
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
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	path := filepath.Join(f.dir, portsFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
