package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/internal/wrapped"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/worker"
)

// loadAgents reads the agents file, or makes the built-in agent if there is none.
func (a *app) loadAgents() (file *agentsfile.File, err error) {
	if _, err := os.Stat("agents.yaml"); a.Agents == "" && err == nil {
		a.Agents = "agents.yaml"
	}
	if options := (agentsfile.Options{Model: a.model}); a.Agents == "" {
		for _, name := range []string{"agents.yml", "agents.json"} {
			if _, err := os.Stat(name); err == nil {
				a.screen.Printf(screen.Yellow, "%s is not read, so the built-in agent is used. Rename it agents.yaml, or pass --agents %[1]s.", name)
			}
		}
		file, err = agentsfile.Default(options)
	} else {
		file, err = agentsfile.Load(a.Agents, options)
	}
	if err != nil {
		return nil, configError{err}
	}
	a.atExit(func() { _ = file.Close() })
	for i, agent := range file.Agents {
		file.Agents[i].Dispatch = cmp.Or(stretto.Dispatch(a.dispatch), agent.Dispatch)
	}
	file.Limits = a.Limits.Or(file.Limits).Or(stretto.Limits{RunAhead: new(true)})

	content, _ := os.ReadFile(a.Agents)
	dir, _ := os.Getwd()
	host, _ := os.Hostname()
	path, _ := filepath.Abs(a.Agents)
	limits, _ := json.Marshal(file.Limits)
	digest := sha256.Sum256(fmt.Append(content, []any{path, dir, host, a.model, a.dispatch, limits}))
	a.agentsMark = fmt.Sprintf("#%x", digest[:4])
	return file, nil
}

func processName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%d@%s", os.Getpid(), host)
}

func agentNames(file *agentsfile.File) (names []string) {
	for _, agent := range file.Agents {
		names = append(names, agent.Name)
	}
	return names
}

// checkAgent reports whether the agent exists and has its keys. The empty name is the default.
func checkAgent(file *agentsfile.File, name string) error {
	if names := agentNames(file); name != "" && !slices.Contains(names, name) {
		return configf("unknown agent %q%s", text.Clip(name, 64), text.Hint(name, names))
	}
	if err := file.CheckKeys(name); err != nil {
		return configError{err}
	}
	return nil
}

// checkPrices reports the models whose spending a max_cost would not count.
func checkPrices(file *agentsfile.File) error {
	unpriced := map[string]bool{}
	for _, agent := range file.Agents {
		for _, model := range append([]stretto.Model{agent.Model}, agent.Fallbacks...) {
			if _, priced := file.Prices[wrapped.Name(model)]; !priced {
				unpriced[wrapped.Name(model)] = true
			}
		}
	}
	if len(unpriced) == 0 || !slices.ContainsFunc(file.Quotas, func(q stretto.Quota) bool { return q.MaxCost > 0 }) {
		return nil
	}
	return fmt.Errorf("max_cost does not count %s: prices has only %s. Price each model under its whole name, at 0 if it is free",
		strings.Join(slices.Sorted(maps.Keys(unpriced)), ", "), strings.Join(slices.Sorted(maps.Keys(file.Prices)), ", "))
}

// workerSetup is a worker to start.
type workerSetup struct {
	temporal   *connection
	store      *store.Store
	queue      string
	agents     []stretto.Agent
	limits     stretto.Limits
	prices     map[string]stretto.Price
	quotas     []stretto.Quota
	followers  []follow.Follower
	logger     *slog.Logger
	telemetry  *telemetry
	deployment sdkworker.DeploymentOptions
}

type runningWorker struct {
	ready func(context.Context) error
	stop  func() // drains; it may be called again
	fatal chan error
}

// startWorker runs a worker until it is stopped or the command exits.
func (a *app) startWorker(s workerSetup) (*runningWorker, error) {
	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: s.temporal.Client, Store: s.store, Agents: s.agents, Limits: s.limits, Logger: s.logger,
		Prices: s.prices, Quotas: s.quotas,
		SearchAttributes: a.SearchAttributes || s.temporal.embedded != nil,
		TracerProvider:   s.telemetry.traces, MeterProvider: s.telemetry.meters,
		Followers: s.followers,
	})
	if err != nil {
		return nil, configError{err}
	}
	fatal := make(chan error, 1)
	w := sdkworker.New(s.temporal.Client, s.queue, sdkworker.Options{
		Plugins: []sdkworker.Plugin{plugin}, DeploymentOptions: s.deployment,
		OnFatalError: func(err error) {
			select {
			case fatal <- err:
			default:
			}
		},
	})
	if err := w.Start(); err != nil {
		return nil, fmt.Errorf("starting the worker: %w", err)
	}
	running := &runningWorker{ready: plugin.Ready, stop: sync.OnceFunc(w.Stop), fatal: fatal}
	a.atExit(running.stop)
	return running, nil
}
