// Package outbox tells Temporal what a store transaction has recorded.
package outbox

import (
	"context"
	"errors"
	"slices"
	"strings"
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

// Send delivers a wake. A workflow that has closed, and is not to be started, needs none.
//
// None of ctx's values go with it: a workflow serves every sender, and so must
// not be opened with the propagated context of one.
func Send(ctx context.Context, temporal client.Client, n protocol.OutboxEntry) error {
	if n.Workflow == "" { // the opener of a turn that waits in the line
		return nil
	}
	ctx, done := context.WithTimeout(valueless{ctx}, Timeout)
	defer done()
	var err error
	if n.Start == "" {
		err = unlessClosed(temporal.SignalWorkflow(ctx, n.Workflow, "", protocol.SignalWake, n.Wake))
	} else {
		options := client.StartWorkflowOptions{TaskQueue: n.Queue}
		_, err = temporal.SignalWithStartWorkflow(ctx, n.Workflow, protocol.SignalWake, n.Wake, options, n.Start, n.Input)
	}
	// A run that takes no more signals has wakes that it has yet to read, or else is
	// due to continue as new. Either way it will look at the store.
	if e, ok := errors.AsType[*serviceerror.InvalidArgument](err); ok && strings.Contains(e.Message, "limit for signal events") {
		return nil
	}
	return err
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }

// Deliver sends entries and removes those that arrived. The
// sweep sends the others later, so the error is only for a log.
func Deliver(ctx context.Context, temporal client.Client, store *sqlstore.Store, entries []protocol.OutboxEntry) error {
	group, live := errgroup.WithContext(ctx)
	group.SetLimit(width)
	sent := make([]int64, len(entries))
	for i, e := range entries {
		group.Go(func() error {
			var err error
			if e.Cancel {
				err = cancel(live, temporal, store, e)
			} else {
				err = Send(live, temporal, e)
			}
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
	ack, done := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer done()
	return errors.Join(err, store.Sent(ack, sent))
}
