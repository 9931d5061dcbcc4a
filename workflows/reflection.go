package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// reflectionWorkflow distils a settled conversation into notes. Nothing waits
// for it, and if it fails, the next one covers its messages too.
func reflectionWorkflow(ctx workflow.Context, in protocol.Reflection) error {
	if _, err := begin(ctx, func() status { return status{Conversation: in.Conversation, State: "reflecting"} }); err != nil {
		return err
	}
	workflow.SetCurrentDetails(ctx, "Distilling notes")
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 10 * time.Minute, HeartbeatTimeout: time.Minute,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 2 * time.Second, MaximumAttempts: 4},
	})
	return unlessGone(workflow.ExecuteActivity(ctx, protocol.ActivityReflect, in).Get(ctx, nil))
}
