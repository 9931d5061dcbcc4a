package e2e

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
)

// What the tests see of Temporal, as an operator would.

// workflowID is that of the rig's conversation, or of something under it such as "/turn/1".
func (r *rig) workflowID(suffix string) string { return "stretto/" + r.id + suffix }

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		require.NoError(r, r.ctx.Err(), "waiting until %s", what)
		time.Sleep(50 * time.Millisecond)
	}
}

func (r *rig) describe(suffix string) *workflowpb.WorkflowExecutionInfo {
	described, _ := r.temporal.DescribeWorkflowExecution(r.ctx, r.workflowID(suffix), "")
	return described.GetWorkflowExecutionInfo()
}

// awaitWorkflow is for a test that has seen work begin, which with run_ahead may be before its workflow.
func (r *rig) awaitWorkflow(suffix string) {
	r.Helper()
	r.eventually(r.workflowID(suffix)+" has had a task", func() bool { return r.describe(suffix).GetHistoryLength() >= 4 })
}

func (r *rig) awaitStatus(suffix string, status enumspb.WorkflowExecutionStatus) {
	r.Helper()
	r.eventually(fmt.Sprintf("%s is %s", r.workflowID(suffix), status), func() bool { return r.describe(suffix).GetStatus() == status })
}

func (r *rig) list(condition string) (all []*workflowpb.WorkflowExecutionInfo) {
	r.Helper()
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = %q AND %s", r.id, condition)}
	for {
		page, err := r.temporal.ListWorkflow(r.ctx, request)
		require.NoError(r, err)
		if all, request.NextPageToken = append(all, page.Executions...), page.NextPageToken; len(page.NextPageToken) == 0 {
			return all
		}
	}
}

func (r *rig) awaitNothingRunning() {
	r.Helper()
	r.eventually("no workflow is running", func() bool { return len(r.list(`ExecutionStatus = "Running"`)) == 0 })
}

func (r *rig) history(id, run string) (events []*historypb.HistoryEvent) {
	r.Helper()
	for it := r.temporal.GetWorkflowHistory(r.ctx, id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); it.HasNext(); {
		e, err := it.Next()
		require.NoError(r, err)
		events = append(events, e)
	}
	return events
}

func (r *rig) status(suffix string) (status map[string]any) {
	r.Helper()
	r.awaitWorkflow(suffix)
	value, err := r.temporal.QueryWorkflow(r.ctx, r.workflowID(suffix), "", "status")
	require.NoError(r, err)
	require.NoError(r, value.Get(&status))
	return status
}

// reset takes a workflow back to its first task.
func (r *rig) reset(suffix string) {
	r.Helper()
	r.resetRun(suffix, "")
}

func (r *rig) resetRun(suffix, run string) {
	r.Helper()
	for _, e := range r.history(r.workflowID(suffix), run) {
		if e.EventType == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			_, err := r.temporal.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
				Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.workflowID(suffix), RunId: run},
				WorkflowTaskFinishEventId: e.EventId, RequestId: fmt.Sprintf("00000000-0000-4000-8000-%012d", serial.Add(1)), Reason: "test",
			})
			require.NoError(r, err)
			return
		}
	}
	r.Fatal("no workflow task has completed")
}
