package tools

import (
	"compress/gzip"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

// fakeNetwork resolves names from a table and connects every address to one
// loopback server, so no test traffic goes to the address that it names.
type fakeNetwork struct {
	server string
	mu     sync.Mutex
	dialed []string
}

func fakeFetch(t *testing.T, opts FetchOptions, handler http.HandlerFunc) (stretto.Tool, *fakeNetwork) {
	n := &fakeNetwork{server: serve(t, handler).Listener.Addr().String()}
	return fetchURL(opts, n.lookup, n.dial), n
}

func (*fakeNetwork) lookup(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	table := map[string]string{"public.test": "11.0.0.1", "inner.test": "10.0.0.1", "both.test": "10.0.0.1 11.0.0.1"}
	for s := range strings.FieldsSeq(table[host]) {
		addrs = append(addrs, netip.MustParseAddr(s))
	}
	return addrs, nil
}

func (n *fakeNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialed = append(n.dialed, address)
	return (&net.Dialer{}).DialContext(ctx, network, n.server)
}

func redirecting(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
	}
	fmt.Fprint(w, "reached")
}

func TestOnlyPublicAddressesArePublic(t *testing.T) {
	for s := range strings.FieldsSeq(`0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 192.168.0.1 198.18.0.1
		224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1
		fc00::1 fe80::1 fe80::1%eth0 2600::1%eth0 fec0::1 ff02::1`) {
		assert.False(t, isPublic(netip.MustParseAddr(s)), s)
	}
	for s := range strings.FieldsSeq("11.0.0.1 172.32.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2600::1") {
		assert.True(t, isPublic(netip.MustParseAddr(s)), s)
	}
}

func TestFetchNeverDialsAPrivateAddress(t *testing.T) {
	fetch, network := fakeFetch(t, FetchOptions{}, redirecting)
	for _, url := range []string{"http://10.0.0.1/", "http://[::ffff:10.0.0.1]/", "http://inner.test/", "http://public.test@inner.test/"} {
		assert.ErrorContains(t, fails(t, fetch, args{"url": url}), "not at a public address")
		assert.ErrorContains(t, fails(t, fetch, args{"url": "http://public.test/?to=" + url}), "not at a public address")
	}
	assert.ErrorContains(t, fails(t, fetch, args{"url": "file:///f"}), "must start with http")
	assert.Equal(t, "reached", succeeds(t, fetch, args{"url": "http://both.test/"}))
	require.NotEmpty(t, network.dialed)
	for _, address := range network.dialed {
		assert.Equal(t, "11.0.0.1:80", address)
	}
}

func TestFetchReachesWhatIsAllowed(t *testing.T) {
	for _, entry := range []string{"Inner.test", "10.0.0.1", "10.0.0.0/24"} {
		fetch, _ := fakeFetch(t, FetchOptions{Allow: []string{entry}}, redirecting)
		assert.Equal(t, "reached", succeeds(t, fetch, args{"url": "http://inner.test/"}))
		assert.ErrorContains(t, fails(t, fetch, args{"url": "http://inner.test/?to=http://10.9.9.9/"}), "not at a public address")
	}
	fetch, _ := fakeFetch(t, FetchOptions{AllowPrivate: true}, redirecting)
	assert.Equal(t, "reached", succeeds(t, fetch, args{"url": "http://inner.test/"}))
}

func TestFetchReadsEachKindOfResponse(t *testing.T) {
	fetch, _ := fakeFetch(t, FetchOptions{MaxResultBytes: 4096}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/page":
			w.Header().Set("Content-Type", "text/html; charset=iso-8859-1")
			fmt.Fprint(w, "<title>Caf\xe9</title><script>x()</script><p>See\n <a href='/menu'>the <b>m</b>enu</a> &amp; go.<pre>a\n  b</pre>")
		case "/image":
			fmt.Fprint(w, png)
		case "/binary":
			fmt.Fprint(w, "\x00\x01")
		case "/bomb":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, strings.Repeat("x", 1<<20))
			z.Close()
		default:
			http.NotFound(w, r)
		}
	})
	assert.Equal(t, "Café\nSee the menu (/menu) & go.\na\n  b", succeeds(t, fetch, args{"url": "http://public.test/page"}))
	assert.Contains(t, succeeds(t, fetch, args{"url": "http://public.test/page", "raw": true}), "<script>")
	res, err := call(t.Context(), fetch, args{"url": "http://public.test/image"})
	require.NoError(t, err)
	assert.Equal(t, []stretto.Part{stretto.Media("image/png", []byte(png))}, res.Media)
	assert.ErrorContains(t, fails(t, fetch, args{"url": "http://public.test/binary"}), "binary")
	assert.ErrorIs(t, fails(t, fetch, args{"url": "http://public.test/bomb"}), stretto.ErrTooLarge)
	assert.ErrorContains(t, fails(t, fetch, args{"url": "http://public.test/gone"}), "HTTP 404")
}
