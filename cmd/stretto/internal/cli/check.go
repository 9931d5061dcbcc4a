package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

func (a *app) checkCommand() *cobra.Command {
	var scope stretto.Scope
	cmd := a.command("check", "Validate the agents file and the connections, without calling a model or a tool",
		"stretto check --agents agents.yaml",
		func(ctx context.Context, _ []string) error {
			ctx, cancel := context.WithTimeout(stretto.WithCaller(ctx, stretto.Caller{Scope: scope}), time.Minute)
			defer cancel()
			var faults []string
			var file *agentsfile.File
			try := func(name string, check func(context.Context) (string, error)) {
				found, err := check(ctx)
				if err != nil {
					faults = append(faults, err.Error())
					view.Text(os.Stdout, "FAILED  "+name+": see below")
				} else {
					view.Text(os.Stdout, secret.Environment.Scrub(fmt.Sprintf("ok      %s: %s", name, found)))
				}
			}
			try("agents", func(ctx context.Context) (_ string, err error) {
				if file, err = a.loadAgents(); err != nil {
					return "", err
				}
				return a.checkAgents(ctx, file)
			})
			try("store", a.checkStoreConnection)
			try("Temporal", a.checkTemporal)
			if file != nil {
				for _, c := range file.Channels {
					try("channel "+c.Name, func(ctx context.Context) (string, error) { return checkChannel(ctx, c) })
				}
			}
			if len(faults) > 0 {
				return configf("%s", strings.Join(faults, "\nstretto: "))
			}
			return nil
		})
	a.addAgentFlags(cmd)
	addScopeFlag(cmd, &scope, "connect to MCP servers as this scope would")
	return cmd
}

func (a *app) checkAgents(ctx context.Context, file *agentsfile.File) (string, error) {
	if len(file.Servers()) > 0 {
		_ = a.openLogins(ctx, file) // the store has a check of its own
	}
	return fmt.Sprintf("the settings of %s (%s); no model was tried, so try one with `stretto run hi`", strings.Join(agentNames(file), ", "), cmp.Or(a.Agents, "built in")),
		errors.Join(file.Check(ctx), checkPrices(file))
}

func (a *app) checkStoreConnection(ctx context.Context) (string, error) {
	if a.storeIsNew() {
		return "SQLite, to be created at " + a.sqlitePath(), nil
	}
	store, err := a.openStore(ctx)
	if err != nil {
		return "", err
	}
	where := "SQLite at " + a.sqlitePath()
	if a.onPostgres() {
		where = "PostgreSQL"
	}
	if err := sqlstore.Of(store).Notifications(ctx); err != nil { // the store has logged why
		where += ", polled because its notifications do not arrive"
	}
	workers, err := sqlstore.Of(store).Leases(ctx, a.TaskQueue)
	return fmt.Sprintf("%s, id %s; workers on task queue %s: %d", where, store.ID(), a.TaskQueue, len(workers)), err
}

func (a *app) checkTemporal(ctx context.Context) (string, error) {
	options, err := a.temporalOptions()
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(a.DataDir); options.HostPort == "" && os.IsNotExist(err) {
		return "embedded, to be created in " + a.DataDir, nil
	}
	c, err := a.dial(ctx, options, dialOptions{})
	switch {
	case err != nil:
		return "", err
	case c.embedded == nil:
		return c.address + ", namespace " + c.namespace, nil
	case c.embedded.Joined:
		return "embedded, running at " + c.address + ", with its UI at " + c.embedded.UIURL, nil
	}
	return "embedded, in " + a.DataDir, nil
}
