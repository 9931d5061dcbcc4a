package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/grpc/codes"

	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/secret"
)

const dialTimeout = 5 * time.Second

// connection is a client of Temporal, and what is known of its server.
type connection struct {
	sdkclient.Client
	address, namespace string
	embedded           *embedded.Server // nil for a server that was configured
}

// dialOptions are what differs between commands.
type dialOptions struct {
	verbose  bool // log Temporal's warnings
	identity string
	metrics  sdkclient.MetricsHandler
}

// temporalOptions reads the settings as the temporal CLI does. An empty
// HostPort means the embedded server.
func (a *app) temporalOptions() (sdkclient.Options, error) {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err != nil {
		return sdkclient.Options{}, configf("reading Temporal's settings: %w", err)
	}
	secret.Register(profile.APIKey)
	for name, value := range profile.GRPCMeta {
		if strings.Contains(name, "auth") || strings.Contains(name, "key") || strings.Contains(name, "token") {
			secret.Register(value)
		}
	}
	if profile.Codec != nil {
		secret.Register(profile.Codec.Auth)
	}
	if profile.TLS != nil {
		secret.Register(string(profile.TLS.ClientKeyData))
	}
	profile.Address = cmp.Or(a.address, profile.Address)
	profile.Namespace = cmp.Or(a.namespace, profile.Namespace, embedded.Namespace)
	if profile.Address == "" {
		// Going on would put the work somewhere other than where it was meant to go.
		if profile.APIKey != "" || profile.Namespace != embedded.Namespace || profile.TLS != nil && !profile.TLS.Disabled {
			return sdkclient.Options{}, configf("a Temporal namespace, API key or TLS setting is given, but no address; set TEMPORAL_ADDRESS, or unset them to use the embedded server")
		}
	} else if strings.HasPrefix(profile.Address, "http") && strings.Contains(profile.Address, "://") || !strings.Contains(profile.Address, ":") {
		return sdkclient.Options{}, configf("TEMPORAL_ADDRESS is not HOST:PORT, as in localhost:7233")
	}
	options, err := profile.ToClientOptions(envconfig.ToClientOptionsRequest{IncludeRemoteCodec: true})
	if err != nil {
		return options, configf("Temporal's settings: %w", err)
	}
	options.Logger = sdklog.NewStructuredLogger(a.chattyLogger(quiet))
	return options, nil
}

// dial connects until the command exits, starting or joining the embedded server if no other is configured.
func (a *app) dial(ctx context.Context, options sdkclient.Options, o dialOptions) (c *connection, err error) {
	c = &connection{namespace: options.Namespace}
	sdkLevel, serverLevel := quiet, quiet
	if o.verbose {
		sdkLevel, serverLevel = slog.LevelWarn, slog.LevelError
	}
	if options.HostPort == "" {
		if c.embedded, err = a.embed(ctx, a.chattyLogger(serverLevel)); err != nil {
			return nil, err
		}
		options.HostPort, options.ConnectionOptions = c.embedded.Address, embedded.Connection()
	}
	c.address = options.HostPort
	options.Logger = sdklog.NewStructuredLogger(a.chattyLogger(sdkLevel))
	options.Identity, options.MetricsHandler = o.identity, o.metrics

	timed, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if c.Client, err = sdkclient.DialContext(timed, options); err == nil {
		a.atExit(c.Close)
		_, err = c.WorkflowService().DescribeNamespace(timed, &workflowservice.DescribeNamespaceRequest{Namespace: c.namespace})
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), c.explain(err))
	}
	return c, nil
}

func (c *connection) explain(err error) error {
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	switch serviceerror.ToStatus(cause).Code() {
	case codes.NotFound:
		return configf("Temporal at %s has no namespace %q\nSet TEMPORAL_NAMESPACE, or create it with `temporal operator namespace create --namespace %s`",
			c.address, c.namespace, c.namespace)
	case codes.PermissionDenied, codes.Unauthenticated:
		return configf("Temporal at %s refused the credentials: %w\nCheck TEMPORAL_API_KEY, the client certificate and TEMPORAL_NAMESPACE", c.address, cause)
	}
	return configf("cannot reach Temporal at %s: %w\nCheck TEMPORAL_ADDRESS and the TEMPORAL_TLS settings, or unset them to use the embedded server", c.address, cause)
}

func (a *app) embed(ctx context.Context, logger *slog.Logger) (server *embedded.Server, err error) {
	options := embedded.Options{Dir: a.DataDir, Logger: logger}
	options.PreferPorts = strings.Trim(a.EmbeddedPort+a.EmbeddedUIPort, "0") == ""
	if options.Port, err = port("STRETTO_EMBEDDED_PORT", a.EmbeddedPort, 7233); err != nil {
		return nil, err
	}
	if options.UIPort, err = port("STRETTO_EMBEDDED_UI_PORT", a.EmbeddedUIPort, 8233); err != nil {
		return nil, err
	}
	if err := a.makeDataDir(); err != nil {
		return nil, err
	}
	server, err = embedded.Open(ctx, options)
	if _, taken := errors.AsType[*net.OpError](err); taken {
		return nil, configf("%w\nChoose other ports with STRETTO_EMBEDDED_PORT and STRETTO_EMBEDDED_UI_PORT; 0 picks a free one", err)
	}
	if err != nil {
		return nil, configError{err}
	}
	a.atExit(func() { _ = server.Close() })
	return server, nil
}

// port reads a port's variable. Unset, it is the usual port if that is free.
func port(name, value string, usual int) (int, error) {
	if value == "" {
		l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(usual)))
		if err != nil {
			return 0, nil
		}
		return usual, l.Close()
	}
	n, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return 0, configf("%s is %q, not a port from 0 to 65535", name, value)
	}
	return int(n), nil
}
