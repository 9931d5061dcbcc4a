package worker

import (
	"log/slog"
	"sync/atomic"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
)

// slots lends a worker's activity slots to work that runs ahead. It is also all
// that the SDK tells a slot supplier of a reservation.
type slots struct {
	supplier sdkworker.SlotSupplier
	queue    string
	logger   *slog.Logger
	lent     atomic.Int64
}

// shareSlots gives the worker the tuner that the SDK would make for it, since the SDK keeps its own to itself.
func shareSlots(options *sdkworker.Options, queue string, logger *slog.Logger) (_ *slots, err error) {
	if options.Tuner == nil {
		options.Tuner, err = sdkworker.NewFixedSizeTuner(sdkworker.FixedSizeTunerOptions{
			NumWorkflowSlots: options.MaxConcurrentWorkflowTaskExecutionSize, NumActivitySlots: options.MaxConcurrentActivityExecutionSize,
			NumLocalActivitySlots: options.MaxConcurrentLocalActivityExecutionSize, NumNexusSlots: options.MaxConcurrentNexusTaskExecutionSize,
		})
		if err != nil {
			return nil, err
		}
		options.MaxConcurrentWorkflowTaskExecutionSize, options.MaxConcurrentActivityExecutionSize = 0, 0
		options.MaxConcurrentLocalActivityExecutionSize, options.MaxConcurrentNexusTaskExecutionSize = 0, 0
	}
	return &slots{supplier: options.Tuner.GetActivityTaskSlotSupplier(), queue: queue, logger: logger}, nil
}

func (s *slots) take() (giveBack func(), ok bool) {
	permit := s.supplier.TryReserveSlot(s)
	if permit == nil {
		return nil, false
	}
	s.lent.Add(1)
	s.supplier.MarkSlotUsed(slot{s, permit})
	return func() {
		s.lent.Add(-1)
		s.supplier.ReleaseSlot(released(slot{s, permit}, sdkworker.SlotReleaseInfo.Reason))
	}, true
}

func (s *slots) TaskQueue() string                   { return s.queue }
func (*slots) TaskQueueKind() enumspb.TaskQueueKind  { return enumspb.TASK_QUEUE_KIND_NORMAL }
func (*slots) WorkerBuildId() string                 { return "" } //nolint:revive // the SDK's name
func (*slots) WorkerIdentity() string                { return "" }
func (s *slots) NumIssuedSlots() int                 { return int(s.lent.Load()) }
func (s *slots) Logger() log.Logger                  { return log.NewStructuredLogger(s.logger) }
func (*slots) MetricsHandler() client.MetricsHandler { return client.MetricsNopHandler }

type slot struct {
	*slots
	permit *sdkworker.SlotPermit
}

func (s slot) Permit() *sdkworker.SlotPermit { return s.permit }

// release is generic only because the SDK does not export the type of a reason. Its zero value means "processed".
type release[Reason any] struct{ slot }

func released[Reason any](s slot, _ func(sdkworker.SlotReleaseInfo) Reason) release[Reason] {
	return release[Reason]{s}
}

func (release[Reason]) Reason() (processed Reason) { return processed }
