package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

func TestEvents(t *testing.T) {
	s := start(t, stretto.Limits{IdleTimeout: time.Second})
	api := s.serve(t, gateway.Options{})

	t.Run("a reader cut off at any event resumes with no gap or repeat", func(t *testing.T) {
		c := api.in(t)
		c.say("resume", "refund")
		// While the turn runs, every connection is dropped after one event.
		var all []stretto.Event
		for e := (stretto.Event{}); e.Type != stretto.EventSettled; {
			events := c.with("Last-Event-ID", strconv.FormatInt(e.Seq, 10)).follow("resume/events?after=1")
			e = events.next()
			events.body.Close()
			all = append(all, e)
			require.EqualValues(t, len(all), e.Seq)
			if e.Type == stretto.EventApprovalRequested {
				c.want(204, "POST", "resume/approvals/c1", `{"approve":true}`)
			}
		}
		// Once the workflow has closed, another gateway gives the same from anywhere.
		workflow := get[stretto.Conversation](c, "resume").Workflow
		require.NoError(t, s.Temporal.GetWorkflow(t.Context(), workflow, "").Get(t.Context(), nil))
		other := s.serve(t, gateway.Options{})
		for i := range all {
			assert.Equal(t, all[i:], other.follow("resume/events?after="+strconv.Itoa(i)).through(stretto.EventSettled))
		}
	})

	t.Run("after a retried attempt the assembled text equals the transcript", func(t *testing.T) {
		c := api.in(t)
		events := c.run("retry", "flaky retry")
		text := events.until(stretto.EventText).Text
		require.Equal(t, "A false start", text)
		s.open("retry")
		for _, e := range events.through(stretto.EventTurnFinished) {
			switch e.Type {
			case stretto.EventText:
				text += e.Text
			case stretto.EventTextDiscarded:
				text = ""
			}
		}
		assert.Equal(t, "The second attempt.", text)
		assert.Equal(t, text, get[client.Transcript](c, "retry/messages").Messages[1].Text())
	})

	t.Run("99 readers get everything while one is stalled", func(t *testing.T) {
		c := s.serve(t, gateway.Options{StallTimeout: time.Hour}, smallBuffers)
		c.say("crowd", "flood crowd")
		stalled := stall(t, c, "crowd")
		readers := make([]stream, 99)
		for i := range readers {
			readers[i] = c.follow("crowd/events")
		}
		s.open("crowd")
		got := make([]string, len(readers))
		var wg sync.WaitGroup
		for i, r := range readers {
			wg.Go(func() { got[i] = readUntilSettled(r) })
		}
		wg.Wait()
		want := readUntilSettled(c.follow("crowd/events"))
		require.Contains(t, want, "event: settled")
		for i := range got {
			assert.True(t, got[i] == want, "reader %d got %d of %d bytes", i, len(got[i]), len(want))
		}
		stalled.Close()
	})

	t.Run("a stalled reader is dropped", func(t *testing.T) {
		api.in(t).say("stall", "flood stall")
		closed := make(chan struct{})
		c := s.serve(t, gateway.Options{StallTimeout: 100 * time.Millisecond}, smallBuffers, func(server *httptest.Server) {
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateClosed {
					close(closed)
				}
			}
		})
		stall(t, c, "stall")
		s.open("stall")
		select {
		case <-closed:
		case <-time.After(patience):
			t.Fatal("the server still holds the connection")
		}
	})

	t.Run("a quiet stream has keep-alives and outlives the server's timeouts", func(t *testing.T) {
		api.in(t).say("quiet", "hold quiet")
		const timeout = 300 * time.Millisecond
		c := s.serve(t, gateway.Options{KeepAlive: timeout}, func(server *httptest.Server) {
			server.Config.ReadTimeout, server.Config.WriteTimeout = timeout, timeout
		})
		events := c.follow("quiet/events")
		events.until(stretto.EventText)
		for comments := 0; comments < 3; {
			line, err := events.ReadString('\n')
			require.NoError(t, err)
			if strings.HasPrefix(line, ":") {
				comments++
			}
		}
		s.open("quiet")
		assert.Equal(t, stretto.StatusCompleted, events.until(stretto.EventTurnFinished).Status)
	})

	t.Run("over HTTP/2 an idle stream is not taken for a stalled one", func(t *testing.T) {
		api.in(t).say("h2", "hello")
		const timeout = 300 * time.Millisecond
		server := httptest.NewUnstartedServer(gateway.New(s.Client, gateway.Options{StallTimeout: timeout, KeepAlive: 2 * timeout}))
		server.EnableHTTP2, server.Config.WriteTimeout = true, timeout
		server.StartTLS()
		defer server.Close()
		resp, err := server.Client().Get(server.URL + "/v1/conversations/h2/events?after=1000")
		require.NoError(t, err)
		defer resp.Body.Close()
		require.Equal(t, 2, resp.ProtoMajor)
		want := strings.Repeat(": keep-alive\n\n", 2)
		got, err := io.ReadAll(io.LimitReader(resp.Body, int64(len(want))))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	})

	t.Run("a stream ends with the server, its context or its conversation", func(t *testing.T) {
		c := api.in(t)
		last := c.run("end", "hello").until(stretto.EventSettled)
		path := fmt.Sprintf("end/events?after=%d", last.Seq) // nothing follows, so the headers come alone
		ended := func(events stream) {
			rest, err := io.ReadAll(events)
			assert.NotErrorIs(t, err, context.DeadlineExceeded)
			assert.Empty(t, rest)
		}

		var host *http.Server
		events := s.serve(t, gateway.Options{KeepAlive: time.Hour}, func(server *httptest.Server) { host = server.Config }).follow(path)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		require.NoError(t, host.Shutdown(ctx))
		ended(events)

		events = s.serve(t, gateway.Options{KeepAlive: time.Hour}, func(server *httptest.Server) {
			server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
		}).follow(path)
		cancel()
		ended(events)

		events = s.serve(t, gateway.Options{KeepAlive: time.Hour}).follow(path)
		c.want(204, "DELETE", "end", "")
		ended(events)
	})
}

func readUntilSettled(s stream) string {
	var all strings.Builder
	for {
		line, err := s.ReadString('\n')
		if line != "\n" && !strings.HasPrefix(line, ":") {
			all.WriteString(line)
		}
		if err != nil || line == "event: settled\n" {
			return all.String()
		}
	}
}

// smallBuffers keeps the kernel from taking a whole flood on a stalled reader's behalf.
func smallBuffers(server *httptest.Server) {
	server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		_ = conn.(*net.TCPConn).SetWriteBuffer(64 << 10)
		return ctx
	}
}

// stall opens a stream and reads no more than its first byte.
func stall(t *testing.T, c caller, conversation string) net.Conn {
	host, prefix, _ := strings.Cut(strings.TrimPrefix(c.url, "http://"), "/")
	conn, err := net.Dial("tcp", host)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.(*net.TCPConn).SetReadBuffer(4<<10))
	_, err = fmt.Fprintf(conn, "GET /%s/v1/conversations/%s/events HTTP/1.1\r\nHost: %s\r\n\r\n", prefix, conversation, host)
	require.NoError(t, err)
	_, err = conn.Read(make([]byte, 1))
	require.NoError(t, err)
	return conn
}
