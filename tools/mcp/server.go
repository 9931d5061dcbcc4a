// Package mcp supplies the tools of a Model Context Protocol server, over
// standard input and output or streamable HTTP.
//
//	files, err := mcp.New(mcp.Options{Name: "files", Command: []string{"mcp-server-filesystem", "."}})
//	defer files.Close()
//	agent.Toolsets = []stretto.Toolset{files.Select("read_*", "list_*")}
//
// A server that hangs or dies costs only its own calls: its last known tools
// stay on offer while it is reconnected in the background.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/tools/internal/wire"
)

// Options describes a [Server]. Set Name, and either Command or URL.
type Options struct {
	// Name prefixes the tools' names: the tool read of the server files reaches
	// the model as files_read.
	Name string

	// Command is a program and its arguments, to speak to over standard input
	// and output. It runs in Dir, with the worker's environment less Stretto's
	// credentials, plus Env.
	Command []string
	Dir     string
	Env     map[string]string

	// URL is a streamable HTTP endpoint. Headers go with each request to it.
	URL     string
	Headers map[string]string

	// TrustHints believes the server's read-only and idempotent annotations.
	// Otherwise all its tools are writes.
	TrustHints bool
	// Policy, if set, may change each tool's options. It is given the server's
	// own name for the tool.
	Policy func(tool string, opts *stretto.ToolOptions)
	// Taken holds patterns of the names that other tools have. A tool of this
	// server that would get such a name is given a suffix.
	Taken []string

	// StartupWait is how long after the first use [Server.Tools] waits for the
	// first list of tools. Zero means 5 s.
	StartupWait time.Duration
	// ConnectTimeout bounds connecting and listing the tools. Zero means 1 min.
	ConnectTimeout time.Duration
	// MaxResultBytes bounds a result. Zero means 32 MiB.
	MaxResultBytes int
	// Logger is told of lost connections, unusable tools and stray output.
	// Nil means slog.Default.
	Logger *slog.Logger
}

// Server is a [stretto.Toolset] of all of one MCP server's tools. It connects
// when first used, and may be shared by agents.
type Server struct {
	opts    Options
	secrets *secret.Set
	life    context.Context
	end     context.CancelFunc
	demand  chan struct{} // a call is waiting: reconnect without the back-off
	wg      sync.WaitGroup

	mu      sync.Mutex
	started time.Time
	state   state
}

// state is replaced whole each time that the server is listed or fails.
type state struct {
	conn  *connection // nil while there is none
	tools []listed    // the last known; nil until the first list
	err   error       // why the last attempt failed
	next  chan struct{}
}

// New checks opts and returns a Server, without connecting.
func New(opts Options) (*Server, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("MCP server %q: %w", opts.Name, err)
	}
	opts.StartupWait = cmp.Or(opts.StartupWait, 5*time.Second)
	opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, time.Minute)
	opts.MaxResultBytes = cmp.Or(opts.MaxResultBytes, stretto.DefaultLimits().MaxResultBytes)
	s := &Server{opts: opts, demand: make(chan struct{}, 1), state: state{next: make(chan struct{})}}
	s.secrets = secret.New(slices.Concat(secret.Among(opts.Headers), secret.Among(opts.Env), wire.URLSecrets(opts.URL))...)
	s.life, s.end = context.WithCancel(secret.Use(context.Background(), s.secrets))
	return s, nil
}

func (o Options) validate() error {
	switch {
	case !serverName.MatchString(o.Name):
		return errors.New("a name is 1 to 32 letters, digits, _ or -, and starts with a letter or _")
	case (len(o.Command) == 0) == (o.URL == ""):
		return errors.New("give it either a command or a URL")
	case o.StartupWait < 0 || o.ConnectTimeout < 0 || o.MaxResultBytes < 0:
		return errors.New("a limit is negative")
	case o.URL == "":
		return nil
	}
	if u, err := url.Parse(o.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the URL must start with http:// or https://")
	}
	return nil
}

// Tools returns the last known tools, ordered by name. It waits only at first
// use, and then for StartupWait at most. The first one's description ends with
// the server's instructions, as it does in a selection.
func (s *Server) Tools(ctx context.Context) ([]stretto.Tool, error) { return s.Select("*").Tools(ctx) }

// Select returns the toolset of those tools whose name on the server matches
// one of the patterns; see [Match].
func (s *Server) Select(patterns ...string) stretto.Toolset { return selection{s, patterns} }

type selection struct {
	server   *Server
	patterns []string
}

func (sel selection) Tools(ctx context.Context) ([]stretto.Tool, error) {
	s := sel.server
	secret.Use(ctx, s.secrets)
	now, started := s.use()
	if now.tools == nil && now.err == nil {
		ctx, cancel := context.WithDeadline(ctx, started.Add(s.opts.StartupWait))
		defer cancel()
		_ = s.await(ctx, now) // the state says how it went
		now, _ = s.use()
	}
	if now.tools == nil {
		return nil, s.wrap(cmp.Or(now.err, ctx.Err(), errors.New("it has not answered yet")))
	}
	var tools []stretto.Tool
	for _, t := range now.tools {
		if !matchAny(sel.patterns, t.remote) {
			continue
		}
		if tools == nil { // once, and in a part of the request that changes only with the list
			t.Description = strings.TrimSpace(t.Description + t.instructions)
		}
		tools = append(tools, t.Tool)
	}
	return tools, nil
}

// Check waits for a connection, and returns the server's own names for its tools.
func (s *Server) Check(ctx context.Context) ([]string, error) {
	now, err := s.connected(ctx)
	if err != nil {
		return nil, s.wrap(err)
	}
	var names []string
	for _, t := range now.tools {
		names = append(names, t.remote)
	}
	slices.Sort(names)
	return names, nil
}

// Close ends the calls in flight, the connection and the server's process.
func (s *Server) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.wg.Wait()
	s.secrets.Release()
	return nil
}

var errClosed = errors.New("it has been closed")

// use returns the current state and the time of first use, which starts the supervisor.
func (s *Server) use() (state, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return state{err: errClosed}, s.started
	}
	if s.started.IsZero() {
		s.started = time.Now()
		s.wg.Go(s.supervise)
	}
	return s.state, s.started
}

// await returns once old has been replaced.
func (s *Server) await(ctx context.Context, old state) error {
	select {
	case <-old.next:
		return nil
	case <-s.life.Done():
		return errClosed
	case <-ctx.Done():
		return fmt.Errorf("it has not answered: %w", ctx.Err())
	}
}

// connected returns a state with a live connection, or the error of the next
// attempt to make one.
func (s *Server) connected(ctx context.Context) (state, error) {
	for waits := 0; ; waits++ {
		now, _ := s.use()
		if now.conn != nil && now.conn.usable.Err() == nil {
			return now, nil
		}
		if waits > 0 && now.err != nil || waits == 3 {
			return now, cmp.Or(now.err, errors.New("it keeps closing the connection"))
		}
		signal(s.demand)
		if err := s.await(ctx, now); err != nil {
			return now, err
		}
	}
}

func (s *Server) publish(conn *connection, tools []listed, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		tools = s.state.tools
	}
	close(s.state.next)
	s.state = state{conn: conn, tools: tools, err: err, next: make(chan struct{})}
}

func (s *Server) wrap(err error) error {
	return s.secrets.Hide(fmt.Errorf("MCP server %q: %w", s.opts.Name, err))
}

func (s *Server) warn(message string, err error) {
	cmp.Or(s.opts.Logger, slog.Default()).Warn(message, "server", s.opts.Name, "error", secret.From(s.life).Scrub(err.Error()))
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
