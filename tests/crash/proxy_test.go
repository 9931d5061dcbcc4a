//go:build unix

package crash

import (
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// proxy stands between the cluster and its PostgreSQL, as a NAT or a load balancer does.
type proxy struct {
	url      string // the store's, through the proxy
	listener net.Listener
	links    sync.Map // of *link
}

// link is one connection. Once it is silent, neither end hears of the other again, nor of its closing.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

func newProxy(t testing.TB, storeURL string) *proxy {
	u, err := url.Parse(storeURL)
	require.NoError(t, err)
	p, target := &proxy{}, u.Host
	p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(p.close)
	u.Host = p.listener.Addr().String()
	p.url = u.String()
	go func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return p
}

// serve closes the server's end once the client gives up, or a long run would use up PostgreSQL's connections.
func (p *proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client: client, server: server}
	p.links.Store(l, true)
	defer p.links.Delete(l)
	go func() {
		if _, _ = io.Copy(unlessSilent{l, client}, server); !l.silent.Load() {
			_ = client.Close()
		}
	}()
	_, _ = io.Copy(unlessSilent{l, server}, client)
}

type unlessSilent struct {
	link *link
	to   net.Conn
}

func (w unlessSilent) Write(data []byte) (int, error) {
	if w.link.silent.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}

// silence drops the connections that there are, and returns how many. New ones work.
func (p *proxy) silence() (n int) {
	for l := range p.links.Range {
		if !l.(*link).silent.Swap(true) {
			n++
		}
	}
	return n
}

func (p *proxy) close() {
	_ = p.listener.Close()
	for l := range p.links.Range {
		_ = l.(*link).client.Close()
	}
}
