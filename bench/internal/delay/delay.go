// Package delay puts a server at a distance, with a TCP proxy on loopback.
package delay

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// inFlight is how many reads may be on their way in one direction: enough that the delay limits no throughput.
const inFlight = 1 << 12

// Proxy delays each direction by half of a round trip.
type Proxy struct {
	Address string

	oneWay time.Duration
	open   context.Context
	close  context.CancelFunc

	mu        sync.Mutex
	exchanges []exchange // in the order of their answers
}

// exchange runs from a client's first bytes until the first of the server's reach it.
type exchange struct{ asked, answered time.Time }

// Start listens on a free port.
func Start(target string, roundTrip time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), oneWay: roundTrip / 2}
	p.open, p.close = context.WithCancel(context.Background())
	context.AfterFunc(p.open, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return p, nil
}

// Close drops all connections.
func (p *Proxy) Close() { p.close() }

// RoundTrips is the longest chain of exchanges since an instant in which each
// was asked after the one before was answered. Exchanges that overlap count as
// one, so it is an upper bound on what anybody has waited for in that time. It
// suits a protocol whose clients wait for their answers.
func (p *Proxy) RoundTrips(since time.Time) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, _ := slices.BinarySearchFunc(p.exchanges, since, func(e exchange, t time.Time) int { return e.answered.Compare(t) })
	for _, e := range p.exchanges[first:] {
		if !e.asked.Before(since) {
			n, since = n+1, e.answered
		}
	}
	return n
}

func (p *Proxy) serve(client net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	defer context.AfterFunc(p.open, func() { _, _ = client.Close(), server.Close() })()
	var asked time.Time // under p.mu
	go p.relay(client, server, func(sent time.Time) {
		if asked.IsZero() {
			asked = sent
		}
	})
	p.relay(server, client, func(time.Time) {
		if !asked.IsZero() {
			p.exchanges, asked = append(p.exchanges, exchange{asked, time.Now()}), time.Time{}
		}
	})
}

// relay calls arriving, under p.mu, just before each write.
func (p *Proxy) relay(from, to net.Conn, arriving func(sent time.Time)) {
	type packet struct {
		data []byte
		sent time.Time
	}
	wire := make(chan packet, inFlight)
	go func() {
		defer close(wire)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{bytes.Clone(buffer[:n]), time.Now()}
		}
	}()
	defer to.Close()
	for next := range wire {
		time.Sleep(time.Until(next.sent.Add(p.oneWay)))
		p.mu.Lock()
		arriving(next.sent)
		p.mu.Unlock()
		_, _ = to.Write(next.data) // the other direction's read fails too, and ends both
	}
}
