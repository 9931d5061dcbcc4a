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
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/pool"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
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
	// OAuth, if set, has each request carry an access token.
	OAuth *OAuth

	// Per names keys of a conversation's scope. Each combination of their values has
	// its own connection or process, tools and login; a scope that lacks one has none.
	Per []string
	// HeadersFor, if set, gives a scope headers to lay over Headers. It is asked at
	// each step and call, with the pairs that Per names. Without Per it is given
	// them all, and only equal scopes share a connection.
	HeadersFor func(ctx context.Context, scope stretto.Scope) (map[string]string, error)
	// MaxConnections is how many scopes' connections are kept. The longest idle is
	// closed to make room, and none that is in use. Zero means 256.
	MaxConnections int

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
	opts Options
	// secrets are those that all scopes share.
	secrets   *secret.Set
	life      context.Context
	end       context.CancelFunc
	peers     pool.Pool[*peer]
	store     atomic.Pointer[sqlstore.Store]
	claimLife time.Duration
}

// maxIdle is how long a scope's connection is kept without being used.
const maxIdle = 30 * time.Minute

// New checks opts and returns a Server, without connecting.
func New(opts Options) (*Server, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("MCP server %q: %w", opts.Name, err)
	}
	opts.StartupWait = cmp.Or(opts.StartupWait, 5*time.Second)
	opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, time.Minute)
	opts.MaxResultBytes = cmp.Or(opts.MaxResultBytes, stretto.DefaultLimits().MaxResultBytes)
	secrets := slices.Concat(secret.Among(opts.Headers), secret.Among(opts.Env), wire.URLSecrets(opts.URL))
	if opts.OAuth != nil {
		opts.OAuth = new(*opts.OAuth)
		secrets = append(secrets, opts.OAuth.ClientSecret, opts.OAuth.PrivateKey)
	}
	s := &Server{opts: opts, secrets: secret.New(secrets...), claimLife: claimLife}
	s.life, s.end = context.WithCancel(context.Background())
	s.peers.Max, s.peers.End = cmp.Or(opts.MaxConnections, 256), (*peer).close
	if s.scoped() {
		s.peers.MaxIdle = maxIdle
	}
	return s, nil
}

func (o Options) validate() error {
	switch {
	case !serverName.MatchString(o.Name):
		return errors.New("a name is 1 to 32 letters, digits, _ or -, and starts with a letter or _")
	case (len(o.Command) == 0) == (o.URL == ""):
		return errors.New("give it either a command or a URL")
	case o.StartupWait < 0 || o.ConnectTimeout < 0 || o.MaxResultBytes < 0 || o.MaxConnections < 0:
		return errors.New("a limit is negative")
	case slices.Contains(o.Per, ""):
		return errors.New("a key in per is empty")
	case o.URL == "" && (o.OAuth != nil || o.HeadersFor != nil):
		return errors.New("OAuth and headers are for a server with a URL")
	case o.URL != "" && !isHTTP(o.URL):
		return errors.New("the URL must start with http:// or https://")
	case o.OAuth == nil:
		return nil
	}
	for name := range o.Headers {
		if strings.EqualFold(name, "Authorization") {
			return errors.New("give it either OAuth or an Authorization header")
		}
	}
	return o.OAuth.validate()
}

func isHTTP(raw string) bool {
	u, err := url.Parse(raw)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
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
	p, release, err := s.peerFor(ctx)
	if err != nil {
		return nil, s.wrap(err)
	}
	defer release()
	known, err := p.tools(ctx)
	if err != nil {
		return nil, p.wrap(err)
	}
	var tools []stretto.Tool
	for _, t := range known {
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

// Check waits for a connection, and returns the server's own names for its
// tools. As for Tools, the scope is that of [stretto.CallerFrom].
func (s *Server) Check(ctx context.Context) ([]string, error) {
	p, release, err := s.peerFor(ctx)
	if err != nil {
		return nil, s.wrap(err)
	}
	defer release()
	now, err := p.connected(ctx)
	if err != nil {
		return nil, p.wrap(err)
	}
	var names []string
	for _, t := range now.tools {
		names = append(names, t.remote)
	}
	slices.Sort(names)
	return names, nil
}

// Close ends the calls in flight, the connections and the server's processes.
func (s *Server) Close() error {
	s.end()
	s.peers.Close()
	s.secrets.Release()
	return nil
}

func (s *Server) wrap(err error) error {
	return s.secrets.Hide(fmt.Errorf("MCP server %q: %w", s.opts.Name, err))
}
