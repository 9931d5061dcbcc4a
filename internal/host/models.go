package host

import (
	"context"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/wrapped"
)

// A call waits this long at most to learn its scope's keys.
const learnTimeout = 10 * time.Second

// Model looks through a model's wrappers, which may choose by ctx's caller.
func (h *Host) Model(ctx context.Context, m stretto.Model) (found wrapped.Model, err error) {
	err = h.Guard("the model", func() (err error) {
		found, err = wrapped.Open(ctx, m)
		return err
	})
	return found, err
}

// LearnKeys adds to ctx's credentials those of the models that the agent has for
// its caller: a call may run on a worker that has made no request for that scope.
func (h *Host) LearnKeys(ctx context.Context, agent *stretto.Agent) {
	ctx, cancel := context.WithTimeout(ctx, learnTimeout)
	defer cancel()
	for _, m := range append([]stretto.Model{agent.Model}, agent.Fallbacks...) {
		_, _ = h.Model(ctx, m) // a model that cannot be chosen is its step's to report
	}
}
