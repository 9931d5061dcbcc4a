package outbox

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// cancel cancels a run, never a workflow id, which may have passed to a later
// conversation. Unless the entry names the run, it looks that up first and asks
// the store second: a run that existed then is of the life that answers or of a
// deleted one.
func cancel(ctx context.Context, temporal client.Client, store *sqlstore.Store, n protocol.OutboxEntry) error {
	ctx, done := context.WithTimeout(ctx, Timeout)
	defer done()
	target := client.CancelWorkflowOptions{WorkflowID: n.Workflow, RunID: n.Run}
	if n.Run == "" {
		described, err := temporal.DescribeWorkflowExecution(ctx, n.Workflow, "")
		if err != nil {
			return unlessClosed(err)
		}
		conversation, turn, call := protocol.ParseWorkflow(n.Workflow)
		spared, err := sqlstore.Read(ctx, store, engine.Spared{Ref: store.Ref(conversation), Turn: turn, Call: call})
		switch {
		case spared && n.Wake.Deleted != 0:
			return Send(ctx, temporal, n) // in case the deleted life's run still holds the id
		case spared, err != nil && !errors.Is(err, stretto.ErrNotFound):
			return err
		}
		info := described.GetWorkflowExecutionInfo()
		target.RunID, target.FirstExecutionRunID = info.GetExecution().GetRunId(), info.GetFirstRunId() // it may continue as new
	}
	return unlessClosed(temporal.CancelWorkflowWithOptions(ctx, target))
}

func unlessClosed(err error) error {
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return nil
	}
	return err
}
