package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/stretto/stretto/internal/routine"
)

const (
	host         = "127.0.0.1"
	readyTimeout = 20 * time.Second

	// systemWorkersDelay keeps Temporal's own workers, which run schedules and
	// batch operations, out of the way of a short command. A request that needs
	// them starts them sooner.
	systemWorkersDelay = 2 * time.Second
)

// instance is a server that runs in this process.
type instance struct {
	opts  Options
	ports ports
	// history and matching are the ports of the internal services.
	history, matching int

	main, visibility *database
	closers          []func() error // of what has been started, in order

	stopping  context.Context
	beginStop context.CancelFunc

	needWorkers context.CancelFunc
	workersDone sync.WaitGroup
}

// start must be followed by stop, even if it fails.
func (in *instance) start(dir string) (err error) {
	in.stopping, in.beginStop = context.WithCancel(context.Background())
	if err = in.openStorage(dir); err != nil {
		return err
	}
	var ui net.Listener
	if !in.opts.NoUI {
		if ui, err = listen(in.opts.UIPort, in.opts.PreferPorts); err != nil {
			return fmt.Errorf("web UI: %w", err)
		}
		in.ports.UI = portOf(ui)
		in.closers = append(in.closers, func() error { _ = ui.Close(); return nil }) // its server may have closed it
	}
	var workersDue context.Context
	workersDue, in.needWorkers = context.WithTimeout(in.stopping, systemWorkersDelay)

	// Temporal binds its own ports, so another process may get one first.
	for range 3 {
		if err = in.pickPorts(); err != nil {
			return err
		}
		err = in.run(string(primitives.FrontendService), string(primitives.HistoryService), string(primitives.MatchingService))
		if _, unbound := errors.AsType[*fatalError](err); !unbound {
			break
		}
	}
	if err == nil {
		err = in.awaitReady()
	}
	if err != nil {
		return err
	}
	if ui != nil {
		in.closers = append(in.closers, serveUI(ui, loopback(in.ports.Frontend), in.opts.Logger).Close)
	}
	in.workersDone.Go(func() {
		<-workersDue.Done()
		if in.stopping.Err() != nil {
			return
		}
		if err := in.run(string(primitives.WorkerService)); err != nil {
			in.opts.Logger.Error("Temporal's system workers did not start, so schedules will not run", "error", err)
		}
	})
	return nil
}

// awaitReady is needed because the frontend refuses requests for a moment after it has started.
func (in *instance) awaitReady() error {
	conn, err := grpc.NewClient("passthrough:///"+loopback(in.ports.Frontend), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), readyTimeout)
	defer cancel()
	for {
		_, err := workflowservice.NewWorkflowServiceClient(conn).GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{})
		if err == nil {
			return nil
		}
		if routine.Sleep(ctx, time.Millisecond) != nil {
			return fmt.Errorf("it did not become ready: %w", err)
		}
	}
}

func (in *instance) pickPorts() error {
	in.ports.Frontend, in.history, in.matching = in.opts.Port, 0, 0
	for _, port := range []*int{&in.ports.Frontend, &in.history, &in.matching} {
		l, err := listen(*port, in.opts.PreferPorts)
		if err != nil {
			return err
		}
		defer l.Close() // held until all are picked, so that they differ
		*port = portOf(l)
	}
	return nil
}

func (in *instance) run(services ...string) (err error) {
	defer catchFatal(&err)
	cfg, hosts := in.config()
	server, err := temporal.NewServer(
		temporal.ForServices(services),
		temporal.WithConfig(cfg),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(dynamicConfig(in.opts.DynamicConfig)),
		temporal.WithLogger(logger{in.opts.Logger, in.stopping}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
		temporal.WithChainedFrontendGrpcInterceptors(in.intercept),
	)
	if err != nil {
		return err
	}
	in.closers = append(in.closers, server.Stop)
	return server.Start()
}

// intercept starts the system workers on demand, and ends long polls when the
// server stops, which would otherwise wait for them.
func (in *instance) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	if strings.Contains(method, "Schedule") || strings.Contains(method, "Batch") || strings.Contains(method, "Deployment") {
		in.needWorkers()
	}
	if !strings.HasPrefix(method, "Poll") && method != "GetWorkflowExecutionHistory" {
		return handle(ctx, req)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(in.stopping, cancel)()
	resp, err := handle(ctx, req)
	if err != nil && in.stopping.Err() != nil {
		// Clients retry this error, and so reach whoever takes over.
		return nil, serviceerror.NewUnavailable("the embedded Temporal server is stopping")
	}
	return resp, err
}

func (in *instance) stop() error {
	in.beginStop()
	in.workersDone.Wait()
	var errs []error
	for _, closer := range slices.Backward(in.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

func listen(port int, orFree bool) (net.Listener, error) {
	if port < 0 || port > 65535 {
		return nil, fmt.Errorf("port %d is not between 0 and 65535", port)
	}
	l, err := net.Listen("tcp", loopback(port))
	if err != nil && orFree {
		return net.Listen("tcp", loopback(0))
	}
	return l, err
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func loopback(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
