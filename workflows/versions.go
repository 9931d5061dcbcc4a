package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// version numbers the workflow logic. Each run records the latest when it starts
// and keeps it, so a run that continues as new moves up. To change the commands
// that any workflow issues, add a version here, keep the old path behind a
// comparison with what recordVersion returned, and record new histories beside
// the old ones in tests/replay.
type version int

const (
	versionFirst version = iota + 1
	versionSecond

	versionLatest = versionSecond
)

// recordVersion uses a side effect because GetVersion also writes to visibility.
func recordVersion(ctx workflow.Context) version {
	var v version
	err := workflow.SideEffect(ctx, func(workflow.Context) any { return versionLatest }).Get(&v)
	if err != nil || v > versionLatest {
		// This fails the workflow task, not the workflow, so a newer worker can take it.
		panic(fmt.Sprintf("stretto: this run has workflow version %d (%v), and this worker knows up to %d; upgrade the worker", v, err, versionLatest))
	}
	return v
}
