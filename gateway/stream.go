package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

const (
	// The stall timeout holds for this much at a time, so that a reader who is
	// slow but moving gets through an event of any size.
	chunkBytes = 32 << 10
	readAhead  = 64
)

func (x *exchange) events() error {
	if _, err := x.agents.Conversation(x.ctx(), x.id()); err != nil {
		return err
	}
	return x.stream(func(ctx context.Context, after int64) iter.Seq2[stretto.Event, error] {
		return x.agents.Events(ctx, x.id(), after)
	})
}

func (x *exchange) taskEvents() error {
	if _, err := x.agents.Task(x.ctx(), x.id(), x.path["task"]); err != nil {
		return err
	}
	return x.stream(func(ctx context.Context, after int64) iter.Seq2[stretto.Event, error] {
		return x.agents.TaskEvents(ctx, x.id(), x.path["task"], after)
	})
}

// stream sends events until they end, the reader goes or stalls, or the server shuts down.
func (x *exchange) stream(open func(context.Context, int64) iter.Seq2[stretto.Event, error]) error {
	// A browser reconnects to the same URL, so its header is newer than the query.
	from := cmp.Or(x.r.Header.Get("Last-Event-ID"), x.query.Get("after"), "0")
	after, err := strconv.ParseInt(from, 10, 64)
	if err != nil || after < 0 {
		return invalid("cannot resume after %q: give an event's seq", text.Clip(from, 40))
	}
	ctx, cancel := context.WithCancel(x.ctx())
	defer cancel()
	defer context.AfterFunc(x.shutdown(), cancel)()

	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	x.w.WriteHeader(http.StatusOK)
	if x.r.Method == http.MethodHead || !x.push(ctx, nil) {
		return nil
	}

	events := x.pump(ctx, open(ctx, after))
	keepAlive := time.NewTicker(x.opts.KeepAlive)
	defer keepAlive.Stop()
	for {
		var out bytes.Buffer
		select {
		case <-keepAlive.C:
			out.WriteString(": keep-alive\n\n")
		case frame, ok := <-events:
			if !ok {
				return nil
			}
			for out.Write(frame); len(events) > 0 && out.Len() < chunkBytes; {
				out.Write(<-events)
			}
		}
		if !x.push(ctx, out.Bytes()) {
			return nil
		}
	}
}

// pump frames events on a channel, which it closes when they or ctx end. An
// error only ends the stream: the reader's next request gets it as a status.
func (x *exchange) pump(ctx context.Context, events iter.Seq2[stretto.Event, error]) <-chan []byte {
	frames := make(chan []byte, readAhead)
	go func() {
		defer close(frames)
		for e, err := range events {
			var data []byte
			if err == nil {
				data, err = json.Marshal(x.public(e))
			}
			if err != nil {
				if ctx.Err() == nil && statusOf(err) != http.StatusNotFound {
					x.log("an event stream failed", err)
				}
				return
			}
			select {
			case frames <- fmt.Appendf(nil, "id: %d\nevent: %s\ndata: %s\n\n", e.Seq, e.Type, data):
			case <-ctx.Done():
				return
			}
		}
	}()
	return frames
}

// push writes and flushes under deadlines of its own, which replace the server's
// WriteTimeout, and reports whether the reader took it all.
func (x *exchange) push(ctx context.Context, data []byte) bool {
	if ctx.Err() != nil {
		return false
	}
	// A wrapped writer may not take deadlines; the stream works without them.
	control := http.NewResponseController(x.w)
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = control.SetWriteDeadline(time.Now())
	})
	defer func() {
		if !stop() {
			<-interrupted // the writer must not be touched once the handler has returned
		}
	}()
	for more := true; more; more = len(data) > 0 {
		n := min(len(data), chunkBytes)
		_ = control.SetWriteDeadline(time.Now().Add(x.opts.StallTimeout))
		if ctx.Err() != nil {
			return false
		}
		if _, err := x.w.Write(data[:n]); err != nil {
			return false
		}
		data = data[n:]
	}
	if err := control.Flush(); err != nil {
		if errors.Is(err, http.ErrNotSupported) {
			x.log("a middleware's ResponseWriter cannot stream; give it an Unwrap method", err)
		}
		return false
	}
	_ = control.SetWriteDeadline(time.Time{}) // HTTP/2 would reset an idle stream at the deadline
	return true
}

// shutdown returns a context that ends when the request's server shuts down.
// http.Server.Shutdown cancels no request, and would wait for every stream.
func (x *exchange) shutdown() context.Context {
	server, ok := x.ctx().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	ctx, cancel := context.WithCancel(context.Background())
	if known, loaded := x.shutdowns.LoadOrStore(server, ctx); loaded {
		cancel()
		return known.(context.Context)
	}
	server.RegisterOnShutdown(cancel)
	return ctx
}
