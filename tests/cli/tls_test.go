//go:build unix

package cli_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// certificate writes NAME.pem and NAME.key: a certificate for loopback that is its own authority.
func (p *project) certificate(name string) (tls.Certificate, *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(p.t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(p.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(p.t, err)
	p.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	p.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	pool := x509.NewCertPool()
	require.True(p.t, pool.AppendCertsFromPEM([]byte(p.read(name+".pem"))))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, pool
}

// behindTLS puts a proxy in front of Temporal that wants an API key, if one is given.
func (p *project) behindTLS(temporal string, config *tls.Config, key string) *project {
	upstream, err := grpc.NewClient(temporal, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(p.t, err)
	proxy, err := sdkclient.NewWorkflowServiceProxyServer(sdkclient.WorkflowServiceProxyOptions{Client: workflowservice.NewWorkflowServiceClient(upstream)})
	require.NoError(p.t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.UnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if given := metadata.ValueFromIncomingContext(ctx, "authorization"); key != "" && !slices.Contains(given, "Bearer "+key) {
				return nil, status.Errorf(codes.Unauthenticated, "%v is not the key", given)
			}
			return handle(ctx, req)
		}))
	workflowservice.RegisterWorkflowServiceServer(server, proxy)
	l := listen(p.t)
	go func() { _ = server.Serve(l) }()
	p.t.Cleanup(func() {
		server.Stop()
		_ = upstream.Close()
	})
	return p.with("TEMPORAL_ADDRESS=" + l.Addr().String())
}

func TestTemporalIsReachedByTLSMutualTLSOrAnAPIKey(t *testing.T) {
	p, temporal := newProject(t, obey).external()
	serverCert, _ := p.certificate("server")
	_, clients := p.certificate("client")
	const trust = "TEMPORAL_TLS_SERVER_CA_CERT_PATH=server.pem"
	config := &tls.Config{Certificates: []tls.Certificate{serverCert}}

	plain := p.behindTLS(temporal, config, "")
	assert.Equal(t, "main heard tls\n", plain.with(trust).ok("run", "tls"))
	plain.with("TEMPORAL_TLS=true").refused(`unknown authority`, "worker")

	keyed := p.behindTLS(temporal, config, "the-right-key").with(trust)
	assert.Equal(t, "main heard key\n", keyed.with("TEMPORAL_API_KEY=the-right-key").ok("run", "key"))
	keyed.with("TEMPORAL_API_KEY="+password).refused(`refused the credentials`, "worker")

	mutual := p.behindTLS(temporal, &tls.Config{Certificates: config.Certificates, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, "").with(trust)
	assert.Equal(t, "main heard mtls\n", mutual.with("TEMPORAL_TLS_CLIENT_CERT_PATH=client.pem", "TEMPORAL_TLS_CLIENT_KEY_PATH=client.key").ok("run", "mtls"))
	mutual.refused(`TEMPORAL_TLS`, "worker")
}
