package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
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

	storage *storage
	ui      *http.Server
	core    temporal.Server

	stopping  context.Context
	beginStop context.CancelFunc

	needWorkers context.CancelFunc
	workersDone sync.WaitGroup
	workers     temporal.Server
}

func startInstance(dir string, opts Options) (*instance, error) {
	in := &instance{opts: opts}
	in.stopping, in.beginStop = context.WithCancel(context.Background())
	if err := in.start(dir); err != nil {
		return nil, errors.Join(err, in.stop())
	}
	return in, nil
}

func (in *instance) start(dir string) (err error) {
	if in.storage, err = openStorage(dir); err != nil {
		return err
	}
	var ui net.Listener
	if !in.opts.NoUI {
		if ui, err = listen(in.opts.UIPort, in.opts.PreferPorts); err != nil {
			return fmt.Errorf("web UI: %w", err)
		}
		in.ports.UI = portOf(ui)
		defer func() {
			if in.ui == nil {
				_ = ui.Close()
			}
		}()
	}
	var workersDue context.Context
	workersDue, in.needWorkers = context.WithTimeout(in.stopping, systemWorkersDelay)

	// Temporal binds its own ports, so another process may get one first.
	for range 3 {
		if err = in.pickPorts(); err != nil {
			return err
		}
		in.core, err = in.run(primitives.FrontendService, primitives.HistoryService, primitives.MatchingService)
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
		in.ui = serveUI(ui, loopback(in.ports.Frontend), in.opts.Logger)
	}
	in.workersDone.Go(func() {
		<-workersDue.Done()
		if in.stopping.Err() != nil {
			return
		}
		var err error
		if in.workers, err = in.run(primitives.WorkerService); err != nil {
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

func (in *instance) run(services ...primitives.ServiceName) (temporal.Server, error) {
	names := make([]string, len(services))
	for i, service := range services {
		names[i] = string(service)
	}
	var server temporal.Server
	err := catchFatal(func() (err error) {
		server, err = temporal.NewServer(
			temporal.ForServices(names),
			temporal.WithConfig(in.config()),
			temporal.WithStaticHosts(in.hosts()),
			temporal.WithDynamicConfigClient(dynamicConfig(in.opts.DynamicConfig)),
			temporal.WithLogger(newLogger(in.stopping, in.opts.Logger)),
			temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
			temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
			temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
			temporal.WithChainedFrontendGrpcInterceptors(in.intercept),
		)
		return err
	})
	if err != nil {
		return nil, err
	}
	return server, server.Start()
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
	if in.ui != nil {
		errs = append(errs, in.ui.Close())
	}
	for _, server := range []temporal.Server{in.workers, in.core} {
		if server != nil {
			errs = append(errs, server.Stop())
		}
	}
	if in.storage != nil {
		errs = append(errs, in.storage.close())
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
