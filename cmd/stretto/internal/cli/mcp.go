package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/tools/mcp"
)

// keepLogins gives a file's servers the store. They close before it, so that a refresh under way is saved.
func (a *app) keepLogins(file *agentsfile.File, s *store.Store) {
	file.UseStore(s)
	a.atExit(func() { _ = file.Close() })
}

// openLogins is keepLogins for a command that leaves no store behind.
func (a *app) openLogins(ctx context.Context, file *agentsfile.File) error {
	if a.storeIsNew() {
		dir, err := a.tempDir()
		if err != nil {
			return err
		}
		defer func(path string) { a.Store = path }(a.Store)
		a.Store = dir + "/empty.db"
	}
	s, err := a.openStore(ctx)
	if err == nil {
		a.keepLogins(file, s)
	}
	return err
}

func (a *app) mcpCommand() *cobra.Command {
	var (
		scope             stretto.Scope
		noBrowser, asJSON bool
	)
	server := func(name string) (*agentsfile.File, *mcp.Server, error) {
		file, err := a.loadAgents()
		if err != nil {
			return nil, nil, err
		}
		s, err := file.Server(name)
		if err != nil {
			return nil, nil, configError{err}
		}
		return file, s, engine.CheckScope(scope)
	}
	login := a.command("login SERVER", "Authorize Stretto at an MCP server, for every worker on the store",
		"stretto mcp login tracker\nstretto mcp login tracker --scope user=42",
		func(ctx context.Context, args []string) error {
			file, s, err := server(args[0])
			if err != nil {
				return err
			}
			store, err := a.openStore(ctx)
			if err != nil {
				return err
			}
			a.keepLogins(file, store)
			if err := s.Login(ctx, scope, &browser{app: a, open: !noBrowser}); err != nil {
				return loginError(err)
			}
			a.screen.Printf(screen.Dim, "Logged in to %s.", args[0])
			return nil
		})
	login.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the page's address")
	logout := a.command("logout SERVER", "Forget a login's tokens", "stretto mcp logout tracker --scope user=42",
		func(ctx context.Context, args []string) error {
			file, s, err := server(args[0])
			if err == nil {
				err = a.openLogins(ctx, file)
			}
			if err != nil {
				return err
			}
			return a.confirm(loginError(s.Logout(ctx, scope)), "Logged out of %s.", args[0])
		})
	list := a.command("logins", "List the logins, by server", "stretto mcp logins", func(ctx context.Context, _ []string) error {
		file, err := a.loadAgents()
		if err == nil {
			err = a.openLogins(ctx, file)
		}
		if err != nil {
			return err
		}
		var all []mcp.Login
		for _, name := range file.Servers() {
			s, _ := file.Server(name)
			logins, err := s.Logins(ctx)
			if err != nil {
				return loginError(err)
			}
			all = append(all, logins...)
		}
		return printList(all, asJSON, "SERVER,SCOPE,SINCE,STATE", func(l mcp.Login) []any {
			return []any{l.Server, l.Scope, l.Since, map[bool]string{false: "ok", true: "lapsed"}[l.Lapsed]}
		})
	})
	for _, cmd := range []*cobra.Command{login, logout, list} {
		cmd.Flags().StringVar(&a.Agents, "agents", "", "agents `file` (STRETTO_AGENTS; default agents.yaml)")
		if cmd != list {
			addScopeFlag(cmd, &scope, "whose login it is, for a server with per")
		}
	}
	return parent(&cobra.Command{Use: "mcp", Short: "Log in to MCP servers that use OAuth", Example: "  stretto mcp login tracker"},
		login, logout, addJSONFlag(list, &asJSON))
}

func loginError(err error) error {
	if errors.Is(err, sqlstore.ErrNoCodec) {
		return configf("%w\nMake a key with `openssl rand -base64 32`, and give it to every process on this store", err)
	}
	return err
}
