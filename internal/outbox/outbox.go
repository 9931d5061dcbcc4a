// Package outbox tells Temporal what a store transaction has recorded.
package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// Timeout bounds one request, so that a caller learns of an outage quickly.
	Timeout = 5 * time.Second
	// So many requests of one Deliver are in flight at once.
	width = 8
)

// Send delivers one entry. A workflow that has closed, and is not to be
// started, needs none.
func Send(ctx context.Context, temporal client.Client, n protocol.OutboxEntry) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var err error
	switch {
	case n.Start != "":
		options := client.StartWorkflowOptions{TaskQueue: n.Queue}
		_, err = temporal.SignalWithStartWorkflow(ctx, n.Workflow, protocol.SignalWake, n.Wake, options, n.Start, n.Input)
	case n.Cancel:
		err = temporal.CancelWorkflow(ctx, n.Workflow, "")
	default:
		err = temporal.SignalWorkflow(ctx, n.Workflow, "", protocol.SignalWake, n.Wake)
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed && n.Start == "" {
		return nil
	}
	return err
}

// Deliver sends entries and removes those that arrived. The
// sweep sends the others later, so the error is only for a log.
func Deliver(ctx context.Context, temporal client.Client, store *sqlstore.Store, entries []protocol.OutboxEntry) error {
	group, live := errgroup.WithContext(ctx)
	group.SetLimit(width)
	sent := make([]int64, len(entries))
	for i, e := range entries {
		group.Go(func() error {
			err := Send(live, temporal, e)
			if _, down := errors.AsType[*serviceerror.Unavailable](err); down || errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			if err == nil {
				sent[i] = e.ID
			}
			return nil
		})
	}
	err := group.Wait()
	if sent = slices.DeleteFunc(sent, func(id int64) bool { return id == 0 }); len(sent) == 0 {
		return err
	}
	ack, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	return errors.Join(err, store.Sent(ack, sent))
}
