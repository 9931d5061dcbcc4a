package store_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store/postgres"
)

// link is the network between a process and PostgreSQL.
type link struct {
	url   string
	era   atomic.Int32 // connections of an earlier one carry nothing, not even their end
	pause atomic.Int64 // after each 32 KiB
	cutAt atomic.Value // bytes at which the era ends
}

func newLink(f *fixture) *link {
	to, listener, l := must(url.Parse(f.address)), must(net.Listen("tcp", "127.0.0.1:0")), &link{}
	f.Cleanup(func() { _ = listener.Close() })
	server := to.Host
	to.Host = listener.Addr().String()
	l.url = to.String()
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far := must(net.Dial("tcp", server))
			context.AfterFunc(f.Context(), func() { _, _ = near.Close(), far.Close() })
			go l.carry(near, far, l.era.Load())
			go l.carry(far, near, l.era.Load())
		}
	}()
	return l
}

func (l *link) carry(from, to net.Conn, era int32) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if era != l.era.Load() {
			return
		}
		if cut, _ := l.cutAt.Load().(string); cut != "" && bytes.Contains(buffer[:n], []byte(cut)) {
			l.cutAt.Store("")
			l.era.Add(1)
			n = bytes.Index(buffer[:n], []byte(cut))
		}
		if _, _ = to.Write(buffer[:n]); err != nil {
			_ = to.Close()
			return
		}
		time.Sleep(time.Duration(l.pause.Load() * int64(n) / int64(len(buffer))))
	}
}

// logged keeps what a store logs.
type logged struct {
	sync.Mutex
	text strings.Builder
}

func (l *logged) Write(b []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(b)
}

func (l *logged) has(s string) bool {
	l.Lock()
	defer l.Unlock()
	return strings.Contains(l.text.String(), s)
}

func (l *logged) options() postgres.Options {
	return postgres.Options{Logger: slog.New(slog.NewTextHandler(l, nil))}
}

func onPostgres(t *testing.T) *fixture {
	t.Parallel()
	f := newFixture(t, "postgres")
	f.Store = f.open(nil)
	return f
}

func TestWhenOldConnectionsDieInSilenceEverythingHeals(t *testing.T) {
	f := onPostgres(t)
	network, log := newLink(f), &logged{}
	far, lease := f.through(network.url, log.options()), sqlstore.Lease{Worker: "w", Queue: "q"}
	together(32, func(i int) { far.send(fmt.Sprint("c", i), "fill the pool") })
	must(far.Renew(f.ctx, lease))
	require.NoError(t, far.Notifications(f.ctx))

	network.era.Add(1)
	for _, use := range []func() error{
		func() error { _, err := apply(far, far.message("c0", "more")); return err },
		func() error { _, err := far.Renew(f.ctx, lease); return err },
	} {
		if err := use(); err != nil {
			require.ErrorIs(t, err, stretto.ErrUnavailable)
		}
		require.NoError(t, use(), "one failure is enough to replace every connection")
	}
	f.until("the listener is back", func() bool { return log.has("arrive again") })
	sub := far.WatchEvents(f.life("c1").Key)
	defer sub.Close()
	for range 2 {
		f.send("c1", "more")
		require.NoError(t, sub.Notified(f.ctx))
	}
}

func TestATransactionThatIsCutOffLosesItsLock(t *testing.T) {
	// The first is in a reply, which leaves the server idle; the second is in the middle of a request.
	for _, at := range []string{"SELECT 0", "its last words"} {
		t.Run(at, func(t *testing.T) {
			f := onPostgres(t)
			network := newLink(f)
			far := f.through(network.url)
			network.cutAt.Store(at)
			_, err := apply(far, far.message("c", "its last words"))
			require.ErrorIs(t, err, stretto.ErrUnavailable)
			f.until("another process has the lock", func() bool { _, err := apply(f, f.message("c", "next")); return err == nil })
			assert.Equal(t, 1, must(f.Record(f.ctx, f.Ref("c"))).Turns)
		})
	}
}

func TestALargeValueHasTimeOnASlowLink(t *testing.T) {
	f := onPostgres(t)
	network, large := newLink(f), strings.Repeat("0123456789abcdef", 3<<16)
	far := f.through(network.url)
	turn := f.send("read", large)
	f.begin(turn, 1, 1)
	network.pause.Store(int64(70 * time.Millisecond)) // so that either way takes longer than silence may
	together(2, func(i int) {
		if i == 0 {
			far.send("written", large)
		} else {
			assert.Len(t, far.transcript(turn.Ref)[0].Text(), len(large))
		}
	})
}

func TestALeaseIsRenewedWhileThePoolIsTaken(t *testing.T) {
	f := onPostgres(t)
	pool := must(pgxpool.New(f.ctx, f.address+"&pool_max_conns=1"))
	defer pool.Close()
	s := must(postgres.New(f.ctx, pool))
	defer s.Close()
	defer must(pool.Acquire(f.ctx)).Release()
	assert.Len(t, must(sqlstore.Of(s).Renew(f.ctx, sqlstore.Lease{Worker: "w"})), 1)
}

func TestBehindAPoolerNotificationsAreMissedAloudAndReadersGoOn(t *testing.T) {
	f, log := onPostgres(t), &logged{}
	pooled := f.through(pg.Pooled(t, f.address, "transaction"), log.options())
	assert.ErrorContains(t, pooled.Notifications(f.ctx), "pooler in transaction mode")
	assert.True(t, log.has("STRETTO_STORE_LISTEN_URL"))

	reader := pooled.Follow(f.send("c", "one").Ref, 0)
	defer reader.Close()
	require.Len(t, must(reader.Next(f.ctx)), 1)
	f.send("c", "two")
	assert.Equal(t, "two", must(reader.Next(f.ctx))[0].Text)

	assert.NoError(t, f.through(pg.Pooled(t, f.address, "session")).Notifications(f.ctx))
	elsewhere := log.options()
	elsewhere.ListenURL = newDatabase(t)
	assert.ErrorContains(t, f.through(f.address, elsewhere).Notifications(f.ctx), "sent as a test was lost")
}

func TestNotificationsAreMergedAndAllSentBeforeTheStoreCloses(t *testing.T) {
	f := onPostgres(t)
	listener := must(pgx.Connect(f.ctx, f.address))
	defer listener.Close(f.ctx)
	must(listener.Exec(f.ctx, "LISTEN stretto"))
	network := newLink(f)
	far, awaited := f.through(network.url), map[string]bool{}
	keys := make([]int64, 200)
	together(len(keys), func(i int) { keys[i] = far.send(fmt.Sprint("c", i), "go").Key })
	require.NoError(t, far.Close())
	for _, key := range keys {
		awaited[engine.EventsTopic(key)] = true
	}
	notifications := 0
	for ; len(awaited) > 0; notifications++ {
		for topic := range strings.FieldsSeq(must(listener.WaitForNotification(f.ctx)).Payload) {
			delete(awaited, topic)
		}
	}
	assert.Less(t, notifications, len(keys))
}

func TestLongTopicsAreSplitByBytes(t *testing.T) {
	var topics []string
	for i := range 200 {
		topics = append(topics, fmt.Sprintf("m%0149d", i))
	}
	payloads := sqlstore.Payloads(topics)
	require.Len(t, payloads, 4)
	for _, payload := range payloads {
		assert.Less(t, len(payload)+len("origin00 "), 8000)
	}
	assert.Equal(t, topics, strings.Fields(string(bytes.Join(payloads, []byte(" ")))))
}

func TestPingFailsWhilePostgresHasNoRoom(t *testing.T) {
	f := onPostgres(t)
	// As on a full disk, a small value still finds a place.
	f.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`,
		`CREATE TRIGGER full_up BEFORE INSERT ON stretto_events FOR EACH ROW EXECUTE FUNCTION refuse()`,
		`CREATE TRIGGER full_up BEFORE INSERT ON stretto_meta FOR EACH ROW WHEN (length(NEW.value) > 8192) EXECUTE FUNCTION refuse()`)
	f.pingFailsUntil(func() { f.exec(`DROP FUNCTION refuse CASCADE`) })
}

func (f *fixture) pingFailsUntil(makeRoom func()) {
	large := f.message("c", strings.Repeat("x", 100<<10))
	_, err := apply(f, large)
	pings := []error{f.Ping(f.ctx), f.Ping(f.ctx)}
	makeRoom()
	for _, err := range append(pings, err) {
		assert.ErrorIs(f, err, stretto.ErrUnavailable)
	}
	assert.NoError(f, f.Ping(f.ctx))
	must(apply(f, large))
}
