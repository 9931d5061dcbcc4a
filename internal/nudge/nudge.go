// Package nudge tells Temporal what a store transaction has recorded.
package nudge

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
)

const (
	// Timeout bounds one request, so that a caller learns of an outage quickly.
	Timeout = 5 * time.Second
	// So many requests of one Deliver are in flight at once.
	width = 8
)

// Send delivers one nudge. A workflow that has closed, and is not to be
// started, needs none.
func Send(ctx context.Context, temporal client.Client, n protocol.Nudge) error {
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

// Deliver sends nudges from the outbox and removes those that arrived. The
// sweep sends the others later, so the error is only for a log.
func Deliver(ctx context.Context, temporal client.Client, store *db.DB, nudges []protocol.Nudge) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var (
		wg    sync.WaitGroup
		mu    sync.Mutex
		sent  []int64
		slots = make(chan struct{}, width)
	)
	for _, n := range nudges {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			err := Send(ctx, temporal, n)
			if _, down := errors.AsType[*serviceerror.Unavailable](err); down || errors.Is(err, context.DeadlineExceeded) {
				stop(err)
			}
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				sent = append(sent, n.ID)
			}
		})
	}
	wg.Wait()
	if len(sent) == 0 {
		return context.Cause(ctx)
	}
	ack, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	return errors.Join(context.Cause(ctx), store.Sent(ack, sent))
}
