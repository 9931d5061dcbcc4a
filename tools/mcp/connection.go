package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/proc"
	"github.com/stretto/stretto/internal/text"
)

// connection is one session with the server.
type connection struct {
	session *sdk.ClientSession
	// usable ends, through retire, when the connection is to take no new calls.
	// It is closed once those in flight have finished.
	usable context.Context
	retire context.CancelCauseFunc
	relist chan struct{}
	stderr proc.Tail
	pages  map[string]json.RawMessage // of the list of tools, by cursor; the supervisor's alone

	mu     sync.Mutex
	serial int
	calls  map[string]stretto.Call // in flight, by progress token
}

// connect gives c a session, and arranges for its end.
func (p *peer) connect(ctx context.Context, c *connection) error {
	// Ending link cuts the transport, which the SDK cannot do to a hung peer.
	link, cut := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, cut)
	transport, err := p.transport(link, c)
	if err != nil {
		cut()
		return err
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "stretto", Version: "1"}, &sdk.ClientOptions{
		Capabilities:                &sdk.ClientCapabilities{},                  // no roots, sampling or elicitation
		MultiRoundTrip:              &sdk.MultiRoundTripOptions{Disabled: true}, // it would send a call again
		ToolListChangedHandler:      func(context.Context, *sdk.ToolListChangedRequest) { signal(c.relist) },
		ProgressNotificationHandler: c.progress,
	})

	connected := make(chan error, 1)
	go func() {
		defer cut()
		session, err := client.Connect(ctx, transport, nil)
		c.session = session
		stop()
		connected <- err
		if err != nil {
			return
		}
		go func() { c.retire(errors.Join(errors.New("the connection was lost"), session.Wait())) }()
		<-c.usable.Done()
		defer context.AfterFunc(p.life, func() { time.AfterFunc(closeWait, cut) })()
		session.Close()
	}()
	select {
	case err = <-connected:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// call sends a call, which is in flight until it returns.
func (c *connection) call(ctx context.Context, tool string, arguments json.RawMessage) error {
	call := stretto.CallFrom(ctx)
	c.mu.Lock()
	c.serial++
	token := strconv.Itoa(c.serial)
	c.calls[token] = call
	c.mu.Unlock()
	params := &sdk.CallToolParams{Name: tool, Arguments: arguments, Meta: sdk.Meta{"progressToken": token}}
	if call.IdempotencyKey != "" {
		params.Meta["stretto/idempotency-key"] = call.IdempotencyKey
	}
	_, err := c.session.CallTool(ctx, params)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, token)
	return err
}

func (c *connection) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.calls) == 0
}

func (c *connection) progress(_ context.Context, req *sdk.ProgressNotificationClientRequest) {
	p := req.Params
	report := cmp.Or(text.Clip(p.Message, 1<<10), fmt.Sprint(p.Progress))
	if p.Total > 0 && p.Message != "" {
		report += fmt.Sprintf(" (%g/%g)", p.Progress, p.Total)
	} else if p.Total > 0 {
		report += fmt.Sprintf("/%g", p.Total)
	}
	c.mu.Lock()
	defer c.mu.Unlock() // held, so that nothing is reported after the call has returned
	c.calls[fmt.Sprint(p.ProgressToken)].Progress(report)
}

// explain puts a connection's failure in one line, with the server's last words.
func (c *connection) explain(err error) error {
	if unauthorized, ok := errors.AsType[authError](err); ok {
		return unauthorized
	}
	reason := err.Error()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		reason = "it did not answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.EPIPE):
		reason = "it closed the connection"
	}
	if said := c.stderr.String(); said != "" {
		reason += "; it last printed: " + strings.ToValidUTF8(said[max(0, len(said)-500):], "")
	}
	return errors.New(strings.Join(strings.Fields(reason), " "))
}
