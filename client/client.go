// Package client starts, follows and controls conversations.
//
// A client needs Temporal and the store that the workers use. It runs no
// agents itself, and a message that it has acknowledged is kept even if no
// worker is up. Its errors wrap those of package stretto, such as
// [stretto.ErrNotFound].
//
// Tasks and calls are named as the events name them: t1 and c3, or t1.t2 and
// t1.c3 for those of a subagent.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
)

// Options configures [New].
type Options struct {
	Temporal sdkclient.Client
	Store    *store.Store
	// TaskQueue is where new conversations run. The default is "stretto".
	TaskQueue string
	// ContextPropagators are by default those that Temporal was dialled with. Set
	// them only if it is a wrapper around the SDK's client. A pointer keeps Options comparable.
	ContextPropagators *[]workflow.ContextPropagator
}

// Client is safe for concurrent use. It holds nothing that needs closing.
type Client struct {
	temporal sdkclient.Client
	db       *sqlstore.Store
	queue    string
	wakes    *outbox.Coalescer
	within   stretto.Scope

	propagators propagation.Propagators
}

// New returns a client.
func New(opts Options) (*Client, error) {
	if opts.Temporal == nil || opts.Store == nil {
		return nil, errors.New("stretto: client.Options needs Temporal and Store")
	}
	c := &Client{temporal: opts.Temporal, queue: cmp.Or(opts.TaskQueue, protocol.DefaultTaskQueue), wakes: &outbox.Coalescer{}}
	c.propagators = propagation.Of(opts.Temporal, *cmp.Or(opts.ContextPropagators, new([]workflow.ContextPropagator)))
	plain := sqlstore.Of(opts.Store)
	c.db = plain.Relaying(func(entries []protocol.OutboxEntry) {
		// The request is recorded, and a worker's sweep delivers what this cannot.
		_ = outbox.Deliver(context.Background(), c.temporal, plain, entries)
	})
	return c, nil
}

// Health reports whether the store and Temporal can take a message.
func (c *Client) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, outbox.Timeout)
	defer cancel()
	if err := c.db.Ping(ctx); err != nil {
		return err
	}
	if _, err := c.temporal.WorkflowService().GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{}); err != nil {
		return temporalDown(err)
	}
	return nil
}

// Agents lists the agents that workers have announced on the task queue, the default
// first. It leaves out those that are internal.
func (c *Client) Agents(ctx context.Context) ([]string, error) {
	catalog, err := c.db.Catalog(ctx, c.queue)
	return catalog.Names(), err
}

// Agent returns the agent that a message with that name would get: for an alias its
// current name, and for none the default. An unknown or internal one is a [stretto.ErrInvalid].
func (c *Client) Agent(ctx context.Context, name string) (string, error) {
	catalog, err := c.db.Catalog(ctx, c.queue)
	if err != nil {
		return "", err
	}
	return catalog.Resolve(c.queue, name)
}

// Limits returns the deployment's limits, as its workers have announced them.
// MaxMessageBytes is an agent's if that is higher, so that it bounds every message.
func (c *Client) Limits(ctx context.Context) (stretto.Limits, error) {
	catalog, err := c.db.Catalog(ctx, c.queue)
	catalog.Limits.MaxMessageBytes = catalog.LargestMessage()
	return catalog.Limits, err
}

func temporalDown(err error) error {
	return fmt.Errorf("the Temporal service is %w: %w", stretto.ErrUnavailable, err)
}

// read and do check an id from the caller. A subagent's conversation, whose id
// has a slash, is only reached through its root.
func read[R any](ctx context.Context, c *Client, q engine.Query[R]) (result R, _ error) {
	if err := engine.CheckID("conversation", q.Target().Conversation); err != nil {
		return result, err
	}
	return sqlstore.Read(ctx, c.db, q)
}

func do[R any](ctx context.Context, c *Client, cmd engine.Command[R]) error {
	err := engine.CheckID("conversation", cmd.Target().Conversation)
	if err == nil {
		_, err = sqlstore.Apply(ctx, c.db, cmd)
	}
	return err
}

func (c *Client) record(ctx context.Context, conversation string) (engine.Conversation, error) {
	return read(ctx, c, engine.GetRecord{Ref: c.db.Ref(conversation)})
}
