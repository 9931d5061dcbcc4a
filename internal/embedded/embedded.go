// Package embedded runs the real Temporal server and its web UI in this
// process, on loopback, with their data in SQLite files in one folder.
//
// One process at a time serves a folder. Others may join it, and one of them
// takes over at the same address when it exits.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/routine"
)

// Namespace is the server's one namespace.
const Namespace = "default"

// ErrInUse is returned by [Start] for a folder that another server is using.
var ErrInUse = errors.New("another process is using it")

// takeOverPoll is how often a joiner looks whether the owner has gone.
const takeOverPoll = 50 * time.Millisecond

// Options configure a [Server].
type Options struct {
	// Dir holds the data. It is created if need be.
	Dir string
	// Port and UIPort are on 127.0.0.1. Zero picks a free one.
	Port, UIPort int
	// PreferPorts picks a free port in place of one that is taken.
	PreferPorts bool
	NoUI        bool
	// Logger gets the server's log. Nil discards it.
	Logger *slog.Logger
	// DynamicConfig overrides Temporal's dynamic configuration, by key.
	DynamicConfig map[string]any
}

// Server is a running Temporal server, in this process or in one that it joined.
type Server struct {
	Address string // the frontend's host and port
	UIURL   string // empty if there is no UI
	Joined  bool   // another process was serving the folder when it was opened

	folder      *folder
	stopStandBy func()
	instance    *instance // nil while another process serves
	close       func() error
}

// Start serves a folder, and returns once the server takes requests. The context
// bounds only the wait for another process that is starting or stopping there.
func Start(ctx context.Context, opts Options) (*Server, error) { return open(ctx, opts, false) }

// Open serves a folder, or joins the process that does; the address and the UI
// are then that process's. If it exits, the address is unreachable for a moment
// until a joiner has taken over, so clients should retry.
func Open(ctx context.Context, opts Options) (*Server, error) { return open(ctx, opts, true) }

// Close stops the server if it runs in this process.
func (s *Server) Close() error { return s.close() }

func open(ctx context.Context, opts Options, mayJoin bool) (*Server, error) {
	if opts.Dir == "" {
		return nil, errors.New("embedded Temporal server: no data folder given")
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	f, err := openFolder(opts.Dir)
	if err == nil {
		s := &Server{folder: f, stopStandBy: func() {}}
		s.close = sync.OnceValue(s.shutDown)
		if err = f.withGate(ctx, func() error { return s.serveOrJoin(opts, mayJoin) }); err == nil {
			if s.Joined {
				s.standBy(opts)
			}
			return s, nil
		}
		f.close()
	}
	return nil, fmt.Errorf("embedded Temporal server in %s: %w", opts.Dir, err)
}

func (s *Server) serveOrJoin(opts Options, mayJoin bool) error {
	owner, err := s.folder.owner.TryLock()
	if err != nil {
		return err
	}
	awaited, err := s.folder.hasJoiners()
	if err != nil {
		return err
	}
	var at ports
	if !owner || awaited {
		if !mayJoin {
			return ErrInUse
		}
		if at, err = s.folder.readPorts(); err != nil {
			return err
		}
		opts = opts.at(at)
	}
	if owner {
		at, err = s.serve(opts)
	} else {
		s.Joined = true
		_, err = s.folder.joiners.TryRLock()
	}
	s.Address = loopback(at.Frontend)
	if at.UI != 0 {
		s.UIURL = "http://" + loopback(at.UI)
	}
	return err
}

// at returns the options for serving where joiners expect the server.
func (o Options) at(p ports) Options {
	o.Port, o.UIPort, o.NoUI, o.PreferPorts = p.Frontend, p.UI, p.UI == 0, false
	return o
}

// serve needs the gate and the owner's lock.
func (s *Server) serve(opts Options) (ports, error) {
	in := &instance{opts: opts}
	err := in.start(s.folder.dir)
	if err == nil {
		err = s.folder.writePorts(in.ports)
	}
	if err != nil {
		return ports{}, errors.Join(err, in.stop())
	}
	s.instance = in
	return in.ports, nil
}

func (s *Server) standBy(opts Options) {
	s.stopStandBy = routine.Start(context.Background(), func(ctx context.Context) {
		for wait := takeOverPoll; s.instance == nil && routine.Sleep(ctx, wait) == nil; {
			wait = takeOverPoll
			if err := s.folder.withGate(ctx, func() error { return s.takeOver(opts) }); err != nil && ctx.Err() == nil {
				opts.Logger.Warn("cannot take over the embedded Temporal server yet", "error", err)
				wait = time.Second
			}
		}
	})
}

func (s *Server) takeOver(opts Options) error {
	if owner, err := s.folder.owner.TryLock(); !owner {
		return err
	}
	at, err := s.folder.readPorts()
	if err == nil {
		_, err = s.serve(opts.at(at))
	}
	if err != nil {
		return err
	}
	return s.folder.joiners.Unlock()
}

func (s *Server) shutDown() error {
	s.stopStandBy()
	defer s.folder.close()
	if s.instance == nil {
		return nil
	}
	// The gate keeps a newcomer from joining a server that is going away. It is
	// a courtesy: a frozen process that holds it must not keep this one alive.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.folder.enterGate(ctx)
	return s.instance.stop()
}
