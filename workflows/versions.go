package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// recordVersion uses a side effect because GetVersion also writes to visibility.
func recordVersion(ctx workflow.Context) (v protocol.Version) {
	err := workflow.SideEffect(ctx, func(ctx workflow.Context) any {
		if common, ok := ctx.Value(protocol.CommonVersionKey{}).(func() protocol.Version); ok {
			return common()
		}
		return protocol.LatestVersion
	}).Get(&v)
	if err != nil || v > protocol.LatestVersion {
		// This fails the workflow task, not the workflow, so a newer worker can take it.
		panic(fmt.Sprintf("stretto: this run has workflow version %d (%v), and this worker knows up to %d; upgrade the worker", v, err, protocol.LatestVersion))
	}
	return v
}
