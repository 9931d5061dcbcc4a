package toolrun

import (
	"context"

	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
)

// Expect readies an execution for a call that is about to be claimed ahead under
// token. Start must be called once, with nil if it was not; done is called when
// the execution is over. It returns nil if this worker cannot take the call.
func (r *Runner) Expect(ref protocol.CallRef, token string, from host.From, tool string, done func()) (start func(*engine.CallView)) {
	e := r.newExecution(protocol.ToolInput{CallRef: ref})
	e.token, e.agent, e.tools = token, from.Agent, from.Tools
	r.mu.Lock()
	defer r.mu.Unlock()
	if !e.pickTool(tool) || r.executions[ref] != nil {
		return nil
	}
	claimed, changes := make(chan *engine.CallView, 1), r.Store.WatchCall(ref.Key, ref.Call)
	err := r.launch(r.Life, e, func(ctx context.Context) error {
		defer done()
		defer changes.Close()
		call := <-claimed
		if call == nil {
			return nil
		}
		ctx, err := r.Propagators.Into(ctx, call.Header)
		if err != nil {
			return err // its activity finds the claim without an execution, and starts one
		}
		e.call = *call
		return e.watching(observe.Extract(ctx, call.Trace), changes, e.runClaimed)
	})
	if err != nil {
		changes.Close()
		return nil
	}
	return func(call *engine.CallView) { claimed <- call }
}
