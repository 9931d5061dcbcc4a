package delay

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoundTripsCountsOnlyExchangesThatFollowOneAnother(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	p, err := Start(listener.Addr().String(), time.Millisecond)
	require.NoError(t, err)
	defer p.Close()
	var clients, servers [2]net.Conn
	for i := range clients {
		clients[i], err = net.Dial("tcp", p.Address)
		require.NoError(t, err)
		defer clients[i].Close()
		servers[i], err = listener.Accept()
		require.NoError(t, err)
		defer servers[i].Close()
	}
	pass := func(from, to net.Conn) {
		_, err := io.WriteString(from, "hello")
		require.NoError(t, err)
		got, err := io.ReadAll(io.LimitReader(to, 5))
		require.NoError(t, err)
		require.Equal(t, "hello", string(got))
	}
	ask, answer := func(i int) { pass(clients[i], servers[i]) }, func(i int) { pass(servers[i], clients[i]) }

	ask(0)
	since := time.Now()
	answer(0)
	answer(1)
	assert.Zero(t, p.RoundTrips(since), "an answer to an earlier question, and a notification")
	ask(0)
	ask(1)
	answer(0)
	answer(1)
	assert.Equal(t, 1, p.RoundTrips(since), "two at once")
	ask(1)
	ask(1)
	answer(1)
	answer(1)
	assert.Equal(t, 2, p.RoundTrips(since), "a pipelined batch")
}
