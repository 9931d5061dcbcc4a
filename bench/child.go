package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"time"

	"github.com/stretto/stretto/internal/embedded"
)

const (
	childServer  = "child-server"
	childWorker  = "child-worker"
	childSleeper = "child-sleeper"
)

// child is a process that answers JSON-RPC, and exits when its input ends.
type child struct {
	name    string
	rpc     *rpc.Client
	process *os.Process
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

func (g *rig) startSelf(args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return g.startChild(args[0], exec.Command(self, args...))
}

// startWorker starts a child that joins this deployment with [rigOfParent].
func (g *rig) startWorker(args ...string) (*child, error) {
	return g.startSelf(append(args, "-address", g.address, "-store", g.kind, "-source", g.source, "-queue", g.queue)...)
}

func rigOfParent(flags *flag.FlagSet) *rig {
	g := &rig{}
	flags.StringVar(&g.address, "address", "", "Temporal's")
	flags.StringVar(&g.kind, "store", "", "the kind of store")
	flags.StringVar(&g.source, "source", "", "the store's path or URL")
	flags.StringVar(&g.queue, "queue", "", "the task queue")
	return g
}

func (g *rig) startChild(name string, cmd *exec.Cmd) (*child, error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	g.atClose(func() {
		_ = in.Close()
		kill := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		_ = cmd.Wait() // a child that failed has failed a call
	})
	return &child{name, jsonrpc.NewClient(pipes{out, in}), cmd.Process}, nil
}

func (c *child) call(ctx context.Context, request, response any) error {
	select {
	case call := <-c.rpc.Go("child.Call", request, response, nil).Done:
		if call.Error != nil {
			return fmt.Errorf("%s: %w", c.name, call.Error)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask has another runtime play a turn, and returns its milliseconds by that runtime's clock.
func (c *child) ask(ctx context.Context, text string) (float64, error) {
	var reply struct {
		MS   float64
		Text string
	}
	if err := c.call(ctx, text, &reply); err != nil {
		return 0, err
	}
	return reply.MS, checkAnswer(reply.Text)
}

// handler is the child's side of call.
type handler[In any] func(In) any

func (h handler[In]) Call(request In, response *any) error {
	*response = h(request)
	return nil
}

func answerParent[In any](h handler[In]) error {
	if err := rpc.RegisterName("child", h); err != nil {
		return err
	}
	jsonrpc.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// serveTemporal is the server in a process of its own. It answers with its address.
func serveTemporal(flags *flag.FlagSet) func(context.Context) error {
	dir := flags.String("dir", "", "the data folder")
	return func(ctx context.Context) error {
		server, err := embedded.Start(ctx, embedded.Options{Dir: *dir, NoUI: true})
		if err != nil {
			return err
		}
		defer server.Close()
		return answerParent(func(any) any { return server.Address })
	}
}
