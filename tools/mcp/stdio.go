package mcp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stretto/stretto/internal/proc"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// maxStrayLines is how many lines that are not messages one connection logs.
const maxStrayLines = 100

// start runs the server's command. The SDK's own CommandTransport would leave
// its descendants running, as npx's are.
func (p *peer) start(link context.Context, stderr io.Writer, maxMessage int) (sdk.Transport, error) {
	// Not StdoutPipe, which Wait closes with the last messages unread.
	stdout, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd := proc.Command(secret.With(link, secret.From(p.life)), p.server.opts.Command, p.server.opts.Dir, p.server.opts.Env)
	cmd.Stdout, cmd.Stderr = w, stderr
	stdin, err := cmd.StdinPipe()
	var exited <-chan error
	if err == nil {
		exited, err = proc.Start(cmd)
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	p.wg.Go(func() { <-exited })
	context.AfterFunc(link, func() { stdout.Close() })
	strays := 0
	messages := &messageReader{lines: bufio.NewReader(stdout), limit: maxMessage, skip: func(line []byte) {
		said := text.Clip(secret.From(p.life).Scrub(string(line)), 1<<10)
		fmt.Fprintln(stderr, said)
		if strays++; strays <= maxStrayLines {
			p.warn("Skipping output of the MCP server that is not a message", errors.New(said))
		}
	}}
	conn, err := (&sdk.IOTransport{Reader: io.NopCloser(messages), Writer: stdin, MaxLineLength: maxMessage}).Connect(link)
	return stdioConnection{conn, exited, &sync.Map{}}, err
}

// stdioConnection is its own transport.
type stdioConnection struct {
	sdk.Connection
	exited  <-chan error
	waiting *sync.Map // deliveries, by their request's id
}

func (c stdioConnection) Connect(context.Context) (sdk.Connection, error) { return c, nil }

func (c stdioConnection) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	if resp, ok := msg.(*jsonrpc.Response); ok {
		if d, ok := c.waiting.LoadAndDelete(resp.ID); ok {
			d.(*delivery).receive(resp)
		}
	}
	return msg, err
}

// Write gives up with ctx even if the server has stopped reading.
func (c stdioConnection) Write(ctx context.Context, msg jsonrpc.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	d := deliveryOf(ctx)
	d.sent.Store(true)
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		c.waiting.Store(req.ID, d)
		context.AfterFunc(ctx, func() { c.waiting.Delete(req.ID) })
	}
	written := make(chan error, 1)
	go func() { written <- c.Connection.Write(ctx, msg) }()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close closes the server's input, which asks it to exit.
func (c stdioConnection) Close() error {
	err := c.Connection.Close()
	select {
	case <-c.exited:
	case <-time.After(closeWait):
	}
	return err
}
