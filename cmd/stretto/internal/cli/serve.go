package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/gateway"
)

func (a *app) serveCommand() *cobra.Command {
	var noWorker bool
	cmd := a.command("serve", "Run a worker, the HTTP API and the console in one process",
		"stretto serve --agents agents.yaml\nSTRETTO_TOKEN=$(openssl rand -hex 32) stretto serve --listen :8420",
		func(ctx context.Context, _ []string) error { return a.serve(ctx, !noWorker, true) })
	a.addWorkerFlags(cmd)
	a.addListenFlag(cmd)
	cmd.Flags().BoolVar(&noWorker, "no-worker", false, "serve only the HTTP API and the console, in front of separate workers")
	return cmd
}

func (a *app) workerCommand() *cobra.Command {
	cmd := a.command("worker", "Run a worker",
		"stretto worker --agents agents.yaml --health-listen 127.0.0.1:8421\nstretto worker --deployment agents --build-id v42",
		func(ctx context.Context, _ []string) error { return a.serve(ctx, true, false) })
	cmd.Long = cmd.Short + ".\n\nOn SIGTERM or Ctrl-C it takes no more work and drains running calls for\ndrain_timeout. A second signal exits at once."
	a.addWorkerFlags(cmd)
	return cmd
}

func (a *app) addListenFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.Listen, "listen", "", "`host:port` of the HTTP API; beyond loopback it needs STRETTO_TOKEN (STRETTO_LISTEN; default 127.0.0.1:8420)")
}

func (a *app) addWorkerFlags(cmd *cobra.Command) {
	a.addAgentFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&a.HealthListen, "health-listen", "", "serve /healthz, /readyz and /metrics, with no token, at this `host:port` (STRETTO_HEALTH_LISTEN)")
	f.StringVar(&a.Deployment, "deployment", "", "Worker Versioning: the deployment's `name` (STRETTO_DEPLOYMENT)")
	f.StringVar(&a.BuildID, "build-id", "", "Worker Versioning: this version's `id` (STRETTO_BUILD_ID)")
	f.StringVar(&a.Versioning, "versioning", "", "Worker Versioning: the `behaviour`, auto-upgrade (default) or pinned (STRETTO_VERSIONING)")
}

func (s *settings) deploymentOptions() (o sdkworker.DeploymentOptions, err error) {
	if s.Deployment+s.BuildID+s.Versioning == "" {
		return o, nil
	}
	if s.Deployment == "" || s.BuildID == "" || strings.Contains(s.Deployment, ".") {
		return o, configf("Worker Versioning needs both --deployment, a name without dots, and --build-id")
	}
	o = sdkworker.DeploymentOptions{UseVersioning: true, Version: sdkworker.WorkerDeploymentVersion{DeploymentName: s.Deployment, BuildID: s.BuildID}}
	switch s.Versioning {
	case "", "auto-upgrade":
		o.DefaultVersioningBehavior = workflow.VersioningBehaviorAutoUpgrade
	case "pinned":
		o.DefaultVersioningBehavior = workflow.VersioningBehaviorPinned
	default:
		return o, configf("--versioning is %q, not auto-upgrade or pinned", s.Versioning)
	}
	return o, nil
}

func (a *app) serve(ctx context.Context, withWorker, withAPI bool) error {
	options, err := a.temporalOptions()
	if err != nil {
		return err
	}
	n := &node{app: a, logger: a.logger(slog.LevelInfo)}
	if err := n.listen(withAPI); err != nil {
		return err
	}
	if withWorker {
		if n.file, err = a.loadAgents(); err != nil {
			return err
		}
		if n.followers, err = n.file.Webhooks(); err != nil {
			return configError{err}
		}
		for _, name := range agentNames(n.file) {
			if err := checkAgent(n.file, name); err != nil {
				return err
			}
		}
	}
	if err := n.start(ctx, options); err != nil {
		return err
	}
	return n.wait(ctx)
}

// node is a lasting process: a worker, the HTTP API, or both.
type node struct {
	*app
	logger      *slog.Logger
	file        *agentsfile.File // nil for no worker
	followers   []follow.Follower
	api, health net.Listener // nil for none

	client   *client.Client
	worker   *runningWorker
	draining atomic.Bool
	failed   chan error
}

// listen takes the ports before anything slow is started.
func (n *node) listen(withAPI bool) (err error) {
	if withAPI {
		host, _, err := net.SplitHostPort(n.Listen)
		if addr, _ := netip.ParseAddr(host); err == nil && n.Token == "" && host != "localhost" && !addr.IsLoopback() {
			return configf("%s is reachable from other machines, so it needs a token; set STRETTO_TOKEN, or listen on 127.0.0.1", n.Listen)
		}
		if n.api, err = listenOn(n.Listen, "--listen"); err != nil {
			return err
		}
	}
	if n.HealthListen != "" {
		n.health, err = listenOn(n.HealthListen, "--health-listen")
	}
	return err
}

func listenOn(address, flag string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, configf("cannot listen on %s: %w\nChoose another HOST:PORT with %s; port 0 picks a free one", address, failure.Err, flag)
	}
	return l, err
}

func (n *node) start(ctx context.Context, options sdkclient.Options) error {
	deployment, err := n.deploymentOptions()
	if err != nil {
		return err
	}
	telemetry, err := n.startTelemetry(ctx, n.logger, true)
	if err != nil {
		return err
	}
	store, err := n.openStore(ctx)
	if err != nil {
		return err
	}
	temporal, err := n.dial(ctx, options, dialOptions{verbose: true, identity: processName() + n.agentsMark, metrics: telemetry.temporal})
	if err != nil {
		return err
	}
	if n.client, err = client.New(client.Options{Temporal: temporal.Client, Store: store, TaskQueue: n.TaskQueue}); err != nil {
		return err
	}
	n.failed = make(chan error, 2)
	if n.file != nil {
		n.keepLogins(n.file, store)
		n.followers = append(n.followers, n.channels(store)...)
		n.worker, err = n.startWorker(workerSetup{
			temporal: temporal, store: store, queue: n.TaskQueue, agents: n.file.Agents, limits: n.file.Limits,
			logger: n.logger, telemetry: telemetry, deployment: deployment, followers: n.followers,
			prices: n.file.Prices, quotas: n.file.Quotas,
		})
		if err != nil {
			return err
		}
		n.warnOfAbandoned(ctx, n.followers)
	}

	var rows [][]any
	ui := n.TemporalUI
	if temporal.embedded != nil {
		ui = cmp.Or(ui, temporal.embedded.UIURL)
	}
	if n.api != nil {
		n.serveHTTP(n.api, gateway.New(n.client, gateway.Options{
			Token: n.Token, AllowedHosts: commaList(n.AllowedHosts), AllowedOrigins: commaList(n.AllowedOrigins),
			Metrics: telemetry.handler, TemporalUI: ui, Namespace: temporal.namespace, Logger: n.logger,
		}))
		rows = append(rows, []any{"Console and API", urlOf(n.api)})
	}
	if n.health != nil {
		n.serveHTTP(n.health, n.probes(telemetry.handler))
		rows = append(rows, []any{"Health", urlOf(n.health) + "/readyz"})
	}
	if ui != "" {
		rows = append(rows, []any{"Temporal UI", ui})
	}
	rows = append(rows, []any{"Temporal", temporal.address + ", namespace " + temporal.namespace}, []any{"Task queue", n.TaskQueue})
	if n.file != nil {
		rows = append(rows, []any{"Agents", strings.Join(agentNames(n.file), ", ")})
	}
	return view.Table(os.Stdout, "", rows)
}

// wait returns at a signal, once the worker has drained. Until then HTTP is
// still served, so that readers see their calls finish.
func (n *node) wait(ctx context.Context) error {
	var fatal chan error
	if n.worker != nil {
		fatal = n.worker.fatal
	}
	select {
	case err := <-fatal:
		return fmt.Errorf("the worker has stopped: %w", err)
	case err := <-n.failed:
		return err
	case <-ctx.Done():
	}
	n.draining.Store(true)
	if n.worker != nil {
		n.logger.Info("draining; a second signal exits at once")
		n.worker.stop()
	}
	return nil
}

func (n *node) serveHTTP(l net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelWarn),
	}
	go func() { n.failed <- server.Serve(l) }()
	n.atExit(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // the gateway ends its event streams
		_ = server.Close()
	})
}

// probes answers /healthz while the process lives, and /readyz while it can take work.
func (n *node) probes(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if n.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		err := n.client.Health(r.Context())
		if err == nil && n.worker != nil {
			err = n.worker.ready(r.Context())
		}
		if err != nil {
			n.logger.Warn("not ready", "error", err)
			http.Error(w, "not ready; the log says why", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func urlOf(l net.Listener) string {
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}

func commaList(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }
