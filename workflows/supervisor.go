package workflows

import (
	"cmp"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// How often a Turn workflow may fail, for a reason not its turn's, and be started again.
const maxTurnRestarts = 3

// supervisor is what a Conversation and a Subagent share: it looks at the store
// whenever it is woken, and runs the turn that it finds there. It keeps nothing
// that the store does not have, so it can close or continue as new at any
// moment between turns.
type supervisor struct {
	ref   protocol.Ref
	view  protocol.View
	looks int
	shown label
	// sender is the store of the latest wake that named one.
	sender string
	read   int // how many wakes
	woken  []protocol.Woken

	wakes     workflow.ReceiveChannel
	stale     bool // something has happened since the last look began
	looking   bool
	working   bool // a coroutine is at work on a turn
	cancelled bool
	alarmAt   time.Time
	failure   error
	restarts  int
}

// run calls react after each look, until react says that the workflow may close.
func (s *supervisor) run(ctx workflow.Context, kind string, react func(workflow.Context) (done bool)) error {
	s.wakes = workflow.GetSignalChannel(ctx, protocol.SignalWake)
	detached := detach(ctx)
	for {
		if err := s.look(ctx); err != nil {
			return err
		}
		settled := s.view.State == stretto.ConversationSettled
		// A workflow can be cancelled only once, so a message after a cancel gets a new run.
		renew := s.cancelled && !s.view.Closing || workflow.GetInfo(ctx).GetContinueAsNewSuggested()
		// Unread wakes may be dropped here, since the new run begins with a look.
		if renew && !settled && !s.working && s.failure == nil && (s.cancelled || ctx.Err() == nil) {
			return workflow.NewContinueAsNewError(ctx, kind, s.ref)
		}
		if done := react(detached); settled && (done || renew) && !s.working && !s.news(ctx) {
			return ctx.Err()
		}
		if err := workflow.Await(detached, func() bool { return s.news(ctx) }); err != nil {
			return err
		}
	}
}

func (s *supervisor) news(ctx workflow.Context) bool {
	return s.stale || s.wakes.Len() > 0 || ctx.Err() != nil && !s.cancelled
}

func (s *supervisor) look(ctx workflow.Context) error {
	if s.failure != nil {
		return s.failure
	}
	s.looking = true
	defer func() { s.looking = false }()
	if ctx.Err() != nil && !s.cancelled {
		s.cancelled = true
		s.readWakes()
		if err := unlessGone(toStore(ctx, protocol.ActivityCancelConversation, protocol.Cancel{Ref: s.ref, Woken: s.woken})); err != nil {
			return err
		}
	}
	s.stale = false
	s.readWakes()
	if s.view.State == stretto.ConversationSettled { // it has no work left in the old store, if that was another
		s.ref.Store = cmp.Or(s.sender, s.ref.Store)
	}
	view, err := fromStore[protocol.View](ctx, protocol.ActivityLook, s.ref)
	if errorType(err) == protocol.ErrorWrongStore {
		switch {
		case s.working: // failing would cancel a turn that other workers may be running well
			workflow.GetLogger(ctx).Warn("Stretto cannot look at this conversation", "error", rootCause(err))
			s.alarm(detach(ctx), 10*time.Second)
			return nil
		case s.sender != "" && s.sender != s.ref.Store: // left over from a store that was replaced
			s.ref.Store = s.sender
			view, err = fromStore[protocol.View](ctx, protocol.ActivityLook, s.ref)
		}
	}
	s.view = view
	s.looks++
	return err
}

// readWakes notes which store and which life each wake was for.
func (s *supervisor) readWakes() {
	for wake := (protocol.Wake{}); s.wakes.ReceiveAsync(&wake); wake = (protocol.Wake{}) {
		s.read, s.sender = s.read+1, cmp.Or(wake.Store, s.sender)
		if wake.Store != "" && (len(s.woken) == 0 || s.woken[len(s.woken)-1].Key != wake.Key) {
			s.woken = append(s.woken, protocol.Woken{Wake: s.read, Key: wake.Key})
		}
	}
}

// alarm has the supervisor look again within d. A timer that would fire sooner
// is left to, which spares each turn a new one.
func (s *supervisor) alarm(ctx workflow.Context, d time.Duration) {
	at := workflow.Now(ctx).Add(d)
	if !s.alarmAt.IsZero() && !s.alarmAt.After(at.Add(time.Second)) {
		return
	}
	s.alarmAt = at
	workflow.Go(ctx, func(ctx workflow.Context) {
		if workflow.Sleep(ctx, d) == nil && s.alarmAt.Equal(at) {
			s.alarmAt, s.stale = time.Time{}, true
		}
	})
}

// runTurn runs the view's turn as a child, and makes sure that it ends.
func (s *supervisor) runTurn(ctx workflow.Context) {
	in := protocol.TurnInput{TurnRef: protocol.TurnRef{Ref: s.ref, Turn: s.view.Turn}, Agent: s.view.Agent, Settings: s.view.Settings}
	in.Key = s.view.Key
	options := s.label(stateRunning).child(protocol.TurnWorkflow(in.Conversation, in.Turn), fmt.Sprintf("Turn %d", in.Turn), in.Settings)
	options.ParentClosePolicy = enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL // so terminating the parent cancels it at once
	options.WorkflowTaskTimeout = 5 * time.Second                          // which is how long a frozen worker can hold a task
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(actingFor(ctx, s.view.Header), options), protocol.WorkflowTurn, in)
	over := func() bool { return s.view.Turn != in.Turn || s.view.Key != in.Key }
	if workflow.Await(ctx, func() bool { return child.IsReady() || over() }) != nil || over() {
		s.restarts = 0
		return
	}

	request := protocol.CloseTurn{TurnRef: in.TurnRef, Status: stretto.StatusCancelled}
	switch err := child.Get(ctx, nil); {
	case err == nil, errorType(err) == protocol.ErrorTurn:
		s.restarts = 0
		return
	case temporal.IsTerminatedError(err), temporal.IsCanceledError(err):
	case alreadyStarted(err), s.restarts < maxTurnRestarts:
		// An earlier run of this workflow started it, and will not hear of its
		// end. Or it failed, and can resume from the store.
		s.restarts++
		_, _ = workflow.AwaitWithTimeout(ctx, backoff(s.restarts, 10*time.Second), over)
		return
	default:
		request.Status, request.Error = stretto.StatusFailed, rootCause(err)
	}
	s.restarts, s.failure = 0, unlessGone(toStore(ctx, protocol.ActivityCloseTurn, request))
}

func (s *supervisor) label(state string) label { return label{s.ref.Conversation, s.view.Agent, state} }

func (s *supervisor) status(state string) status {
	return status{
		Conversation: s.ref.Conversation, Agent: s.view.Agent, State: state,
		Turn: s.view.Turn, LiveTasks: s.view.Tasks, Continuations: s.view.Continuations,
	}
}

func (s *supervisor) show(ctx workflow.Context, state string) {
	s.shown.show(ctx, s.label(state), s.view.Settings)
	details := fmt.Sprintf("%s, with %d live tasks", state, s.view.Tasks)
	if s.view.Turn != 0 {
		details += fmt.Sprintf(", at turn %d", s.view.Turn)
	}
	workflow.SetCurrentDetails(ctx, details)
}
