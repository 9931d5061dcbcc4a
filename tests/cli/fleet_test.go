//go:build unix

package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"

	"github.com/stretto/stretto/internal/pgtest"
)

// external returns the project set to use a Temporal server in another process.
func (p *project) external() (_ *project, address string) {
	address = p.serve("--no-worker", "--data-dir", "temporal").temporal
	return p.with("TEMPORAL_ADDRESS=" + address), address
}

func (p *project) worker(args ...string) (c *process, probes string) {
	c = p.start(append([]string{"worker", "--health-listen", "127.0.0.1:0"}, args...)...)
	probes = c.await(`Health +(\S+)/readyz`)
	p.awaitStatus(probes+"/readyz", http.StatusOK)
	return c, probes
}

func (p *project) awaitStatus(url string, want int) {
	p.t.Helper()
	p.eventually(url, func() bool { status, _ := p.http(http.MethodGet, url, ""); return status == want })
}

func TestAFleetOnPostgresDrainsOneWorkerAndGoesOnWithAnother(t *testing.T) {
	p, _ := newProject(t, obey).external()
	url, err := pgtest.Require(t).NewDatabase(t.Context())
	require.NoError(t, err)
	p = p.with("STRETTO_STORE=" + url)
	gateway := p.serve("--no-worker")
	first, probes := p.worker()
	gateway.send("c", "call hold")
	p.awaitFile("held")
	p.worker()

	first.signal(syscall.SIGTERM)
	p.awaitStatus(probes+"/readyz", http.StatusServiceUnavailable)
	p.awaitStatus(probes+"/healthz", http.StatusOK)
	p.write("go", "")
	assert.Zero(t, first.wait().code)
	p.awaitLog("c", "got released")
	assert.Equal(t, "main heard hi\n", p.ok("run", "hi"))
	assert.NoDirExists(t, p.path(".stretto"))
}

func TestASecondSignalExitsWithoutDraining(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve()
	s.send("c", "call hold")
	p.awaitFile("held")
	s.signal(syscall.SIGTERM)
	s.await("draining")
	s.signal(syscall.SIGTERM)
	assert.Equal(t, 1, s.wait().code)
	p.write("go", "")
}

type traces struct {
	collector.UnimplementedTraceServiceServer
	output
}

func (t *traces) Export(_ context.Context, r *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	fmt.Fprintln(&t.output, r)
	return &collector.ExportTraceServiceResponse{}, nil
}

func TestServeNeedsItsTokenAndReportsMetricsAndTraces(t *testing.T) {
	p := newProject(t, obey)
	received, l, server := &traces{}, listen(t), grpc.NewServer()
	collector.RegisterTraceServiceServer(server, received)
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	s := p.with("STRETTO_TOKEN="+password, "STRETTO_LOG_FORMAT=json", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+l.Addr().String()).serve()
	p.awaitStatus(s.url+"/healthz", http.StatusOK)
	p.awaitStatus(s.await(`Temporal UI +(\S+)`), http.StatusOK)
	status, _ := p.http(http.MethodGet, s.url+"/v1/conversations", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	bearer := []string{"Authorization", "Bearer " + password}
	status, _ = p.http(http.MethodPost, s.url+"/v1/conversations/c/messages", `{"text":"call read_file {\"path\":\"agents.yaml\"}"}`, bearer...)
	require.Equal(t, http.StatusAccepted, status)
	p.awaitLog("c", "settled")
	for _, name := range []string{"stretto_tokens_total", "stretto_seal_to_start_seconds_bucket", "temporal_request_total", "go_goroutines"} {
		p.eventually(name, func() bool {
			_, metrics := p.http(http.MethodGet, s.url+"/metrics", "", bearer...)
			return strings.Contains(metrics, "\n"+name)
		})
	}

	s.signal(syscall.SIGTERM)
	r := s.wait()
	assert.Zero(t, r.code)
	assert.NotContains(t, r.stdout+r.stderr, password)
	assert.NotEmpty(t, decode[map[string]any](t, r.stderr), "the log is JSON")
	assert.Contains(t, received.String(), "read_file", "spans are flushed at exit")
}

func TestAVersionedWorkerServesOnceItsVersionIsCurrent(t *testing.T) {
	p, address := newProject(t, obey).external()
	p.worker("--deployment", "agents", "--build-id", "v1")
	temporal, err := sdkclient.DialContext(t.Context(), sdkclient.Options{HostPort: address})
	require.NoError(t, err)
	defer temporal.Close()
	p.eventually("the version to be known", func() bool {
		_, err := temporal.WorkflowService().SetWorkerDeploymentCurrentVersion(t.Context(), &workflowservice.SetWorkerDeploymentCurrentVersionRequest{
			Namespace: "default", DeploymentName: "agents", BuildId: "v1", Identity: "test",
		})
		return err == nil
	})
	assert.Equal(t, "main heard hi\n", p.ok("run", "--conversation", "c", "hi"))
	described, err := temporal.DescribeWorkflowExecution(t.Context(), "stretto/c", "")
	require.NoError(t, err)
	assert.Equal(t, "v1", described.GetWorkflowExecutionInfo().GetVersioningInfo().GetDeploymentVersion().GetBuildId())
}

func TestPayloadsPassThroughACodecServer(t *testing.T) {
	p, address := newProject(t, obey).external()
	codec := httptest.NewServer(converter.NewPayloadCodecHTTPHandler(converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})))
	defer codec.Close()
	assert.Equal(t, "main heard hi\n", p.with("TEMPORAL_CODEC_ENDPOINT="+codec.URL).ok("run", "--conversation", "c", "hi"))
	temporal, err := sdkclient.DialContext(t.Context(), sdkclient.Options{HostPort: address})
	require.NoError(t, err)
	defer temporal.Close()
	first, err := temporal.GetWorkflowHistory(t.Context(), "stretto/c/turn/1", "", false, 0).Next()
	require.NoError(t, err)
	assert.Equal(t, "binary/zlib", string(first.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()[0].GetMetadata()["encoding"]))
}
