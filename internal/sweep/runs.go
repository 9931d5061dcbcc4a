package sweep

import (
	"context"
	"errors"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// resetter is the identity under which Temporal terminates a run for a reset.
const resetter = "history-resetter"

// Displaced reports whether a run was terminated because an earlier run of its
// workflow was reset. Temporal then cancels its children as after any terminate,
// though nobody has asked to stop them.
func Displaced(ctx context.Context, temporal client.Client, id, run string) (bool, error) {
	_, displaced, err := describe(ctx, temporal, id, run)
	return displaced, err
}

// describe returns a workflow's run, by default its latest, or nil if it has
// none. A reset is no terminate, so a run that one has ended counts as running.
// Nor is an eviction, whose run is [stray].
func describe(ctx context.Context, temporal client.Client, id, run string) (_ *workflowpb.WorkflowExecutionInfo, displaced bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, outbox.Timeout)
	defer cancel()
	described, err := temporal.DescribeWorkflowExecution(ctx, id, run)
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return nil, false, nil
	}
	info, reset := described.GetWorkflowExecutionInfo(), described.GetWorkflowExtendedInfo().GetResetRunId() != ""
	if !reset && info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
		closing := temporal.GetWorkflowHistory(ctx, id, info.GetExecution().GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
		if closing.HasNext() {
			event, err := closing.Next()
			if err != nil {
				return nil, false, err
			}
			terminate := event.GetWorkflowExecutionTerminatedEventAttributes()
			if displaced = terminate.GetIdentity() == resetter; terminate.GetReason() == evicted {
				return stray, false, nil
			}
		}
	}
	if reset || displaced {
		info.Status = enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	}
	return info, displaced, err
}

// Stopper returns who terminated or cancelled a run, by default the latest. It is
// only for readers, so it is blank if nobody did or Temporal is slow to say.
func Stopper(ctx context.Context, temporal client.Client, id, run string) (found protocol.Stopper) {
	const maxText = 500
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	for events := temporal.GetWorkflowHistory(ctx, id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		e, err := events.Next()
		if err != nil {
			break
		}
		if a := e.GetWorkflowExecutionTerminatedEventAttributes(); a != nil {
			found = protocol.Stopper{By: a.GetIdentity(), Reason: strings.TrimSuffix("terminated: "+a.GetReason(), ": ")}
		} else if a := e.GetWorkflowExecutionCancelRequestedEventAttributes(); a != nil {
			found = protocol.Stopper{By: a.GetIdentity(), Reason: a.GetCause()}
		}
	}
	return protocol.Stopper{By: text.Clip(found.By, maxText), Reason: text.Clip(found.Reason, maxText)}
}

func running(info *workflowpb.WorkflowExecutionInfo) bool {
	switch info.GetStatus() {
	case enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED:
		return true
	}
	return false
}
