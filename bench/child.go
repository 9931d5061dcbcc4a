package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/embedded"
)

const (
	childServer = "child-server"
	childWorker = "child-worker"
)

// envelope is a line of JSON to or from a child. Replies may come in any order.
type envelope struct {
	ID    int             `json:"id"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error string          `json:"error,omitempty"`
}

// child is a process that answers requests, and exits when its input ends.
type child struct {
	name   string
	exited chan struct{}

	mu      sync.Mutex
	in      *json.Encoder
	replies []chan envelope // by id
}

func (g *rig) startSelf(args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return g.startChild(args[0], exec.Command(self, args...))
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
	c := &child{name: name, exited: make(chan struct{}), in: json.NewEncoder(in)}
	go c.read(out)
	g.atClose(func() {
		_ = in.Close()
		kill := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		defer kill.Stop()
		_ = cmd.Wait() // a child that failed has failed a call
	})
	return c, nil
}

func (c *child) read(out io.Reader) {
	defer close(c.exited)
	for lines := json.NewDecoder(out); ; {
		var e envelope
		if lines.Decode(&e) != nil {
			return
		}
		c.mu.Lock()
		c.replies[e.ID] <- e
		c.mu.Unlock()
	}
}

func (c *child) call(ctx context.Context, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply := make(chan envelope, 1)
	c.mu.Lock()
	c.replies = append(c.replies, reply)
	err = c.in.Encode(envelope{ID: len(c.replies) - 1, Body: body})
	c.mu.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	select {
	case e := <-reply:
		if e.Error != "" {
			return fmt.Errorf("%s: %s", c.name, e.Error)
		}
		return json.Unmarshal(e.Body, response)
	case <-c.exited:
		return fmt.Errorf("%s has exited, or wrote something other than a reply", c.name)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// answerParent is the child's side of call.
func answerParent[In, Out any](handle func(In) Out) error {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var request struct {
			ID   int
			Body In
		}
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		body, err := json.Marshal(handle(request.Body))
		if err != nil {
			return err
		}
		if err := replies.Encode(envelope{ID: request.ID, Body: body}); err != nil {
			return err
		}
	}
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
		return answerParent(func(any) string { return server.Address })
	}
}
