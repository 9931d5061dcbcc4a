package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/protocol"
)

// actingFor returns ctx with the propagated values of one message, and of no other.
// It changes only the headers of commands, which replay does not compare.
func actingFor(ctx workflow.Context, header protocol.Header) workflow.Context {
	//workflowcheck:ignore it reads the header in order of name
	ctx, err := propagation.IntoWorkflow(ctx, header)
	if err != nil {
		workflow.GetLogger(ctx).Error("Going on without the sender's context", "error", err)
	}
	return ctx
}

// deletes reports whether a wake tells a run to end, and so to free its workflow
// id, whatever it is waiting for.
func deletes(wake protocol.Wake, ref protocol.Ref, version protocol.Version) bool {
	return version >= protocol.Version2 && wake.Deleted != 0 && wake.Deleted == ref.Key
}
