package sqlite

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/sqlstore"
)

// SQLite cannot notify other processes. So each one that listens keeps a
// loopback UDP port in a table, and a writer sends its topics there after the
// commit. A datagram only prompts a read: a lost one costs a delay, and a
// forged one nothing.

const (
	renewEvery = 30 * time.Second
	// A listener sends itself this, to see that datagrams arrive.
	probe     = "?"
	probeWait = 3 * time.Second
)

var loopback = net.IPv4(127, 0, 0, 1)

type peers struct {
	mu       sync.Mutex
	socket   *net.UDPConn
	listened bool
}

// open returns this process's socket, or nil where it may have none.
func (p *peers) open() *net.UDPConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket == nil {
		p.socket, _ = net.ListenUDP("udp4", &net.UDPAddr{IP: loopback})
	}
	return p.socket
}

func portOf(socket *net.UDPConn) int { return socket.LocalAddr().(*net.UDPAddr).Port }

// ports lists the listeners for a batch that has topics.
func (p *peers) ports(c *conn) (ports []int) {
	if len(c.topics) == 0 {
		return nil
	}
	// The table is absent until someone has listened.
	_ = c.query(func(r sqlstore.Row) error {
		var port int
		err := r.Scan(&port)
		ports = append(ports, port)
		return err
	}, `SELECT port FROM stretto_listeners`)
	return ports
}

func (p *peers) tell(ports []int, topics []string) {
	for _, port := range ports {
		socket := p.open()
		if socket == nil || port == portOf(socket) {
			continue
		}
		for _, payload := range sqlstore.Payloads(topics) {
			_, _ = socket.WriteToUDP(payload, &net.UDPAddr{IP: loopback, Port: port})
		}
	}
}

func (d *driver) Listen(deliver func(topics []string), arriving func(error)) {
	socket := d.peers.open()
	if socket == nil {
		arriving(errors.New("this process may not open a UDP port on 127.0.0.1"))
		return
	}
	d.peers.mu.Lock()
	d.peers.listened = true
	d.peers.mu.Unlock()
	probed := make(chan struct{}, 1)
	go func() {
		buffer := make([]byte, 16<<10)
		for {
			n, _, err := socket.ReadFromUDP(buffer)
			select {
			case <-d.closed:
				return
			default:
			}
			if string(buffer[:max(n, 0)]) == probe {
				select {
				case probed <- struct{}{}:
				default:
				}
			} else if err == nil && n > 0 {
				deliver(strings.Split(string(buffer[:n]), " "))
			}
		}
	}()
	go func() {
		for {
			err, again := d.register(portOf(socket)), renewEvery
			if err == nil {
				_, _ = socket.WriteTo([]byte(probe), socket.LocalAddr())
				select {
				case <-probed:
				case <-time.After(probeWait):
					err = errors.New("UDP datagrams to 127.0.0.1 are dropped")
				}
			}
			select {
			case <-d.closed:
				return
			default:
			}
			if arriving(err); err != nil {
				again = probeWait
			}
			select {
			case <-d.closed:
				return
			case <-time.After(again):
			}
		}
	}()
}

// register also removes the ports of processes that died without a word.
func (d *driver) register(port int) error {
	return d.Write(context.Background(), func(tx sqlstore.Tx) error {
		now := time.Now()
		tx.Exec(`CREATE TABLE IF NOT EXISTS stretto_listeners (port INTEGER PRIMARY KEY, seen INTEGER NOT NULL)`)
		tx.Exec(`DELETE FROM stretto_listeners WHERE seen < ?`, now.Add(-3*renewEvery).Unix())
		tx.Exec(`INSERT OR REPLACE INTO stretto_listeners (port, seen) VALUES (?, ?)`, port, now.Unix())
		return nil
	})
}

func (d *driver) stopListening() {
	d.peers.mu.Lock()
	socket, listened := d.peers.socket, d.peers.listened
	d.peers.mu.Unlock()
	if listened {
		_ = d.Write(context.Background(), func(tx sqlstore.Tx) error {
			tx.Exec(`DELETE FROM stretto_listeners WHERE port = ?`, portOf(socket))
			return nil
		})
	}
}

func (p *peers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.socket != nil {
		_ = p.socket.Close()
	}
}
