package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	schedulePrefix = protocol.SchedulePrefix
	// A schedule's message is kept in Temporal, not in the store.
	maxScheduleText = 64 << 10
)

// Schedule sends one message to a conversation at each firing. It is a Temporal
// Schedule. Set exactly one of Cron, Every and At.
//
// It belongs to one conversation, and takes that one's scope. If the conversation is
// deleted, the next firing creates it anew with that scope; but if another has taken
// the id, the schedule is paused.
type Schedule struct {
	ID           string        `json:"id"`
	Conversation string        `json:"conversation"`
	Text         string        `json:"text"`
	Agent        string        `json:"agent,omitempty"`
	Scope        stretto.Scope `json:"scope,omitempty"`

	// Cron has five fields, or is a shorthand such as @daily. It is read in
	// TimeZone, an IANA name; the default is UTC. As in cron, a day and a weekday
	// mean either, and a fixed time fires once on the night of a clock change.
	Cron     string        `json:"cron,omitempty"`
	TimeZone string        `json:"time_zone,omitempty"`
	Every    time.Duration `json:"every,omitempty"`
	At       time.Time     `json:"at,omitzero"`

	Paused bool `json:"paused,omitempty"`
	// Next, Fired and Problem are set by [Client.Schedules].
	Next  time.Time `json:"next,omitzero"`
	Fired int       `json:"fired,omitempty"`
	// Problem says why a firing has paused it.
	Problem string `json:"problem,omitempty"`
}

// CreateSchedule creates a schedule. An id that is taken is a [stretto.ErrConflict].
func (c *Client) CreateSchedule(ctx context.Context, s Schedule) error {
	spec, err := s.spec()
	if err != nil {
		return err
	}
	if err := engine.CheckID("schedule", s.ID); err != nil {
		return err
	}
	if len(s.Text) > maxScheduleText {
		return engine.Errorf(stretto.ErrTooLarge, "a schedule's text has at most %d bytes", maxScheduleText)
	}
	if s.Scope, err = c.narrowGiven(s.Scope); err != nil {
		return err
	}
	found, err := sqlstore.Apply(ctx, c.db, engine.Vet{
		Ref: c.db.Ref(s.Conversation), Queue: c.queue, Agent: s.Agent, Scope: s.Scope,
		Parts: []stretto.Part{{Type: stretto.PartText, Text: s.Text}},
	})
	if err != nil {
		return err
	}
	request := protocol.Request{
		Store: c.db.ID(), Conversation: s.Conversation, Agent: s.Agent, Text: s.Text, Scope: s.Scope,
		Firing: &protocol.Firing{Life: found.Key, Scoped: true},
	}
	if found.Key != 0 {
		request.Scope = found.Scope
	}
	if len(c.within) > 0 {
		s.Scope, _ = c.narrow(request.Scope) // it has passed once
		request.Scope = s.Scope
	}
	_, err = c.temporal.ScheduleClient().Create(ctx, sdkclient.ScheduleOptions{
		ID: schedulePrefix + s.ID, Spec: spec, Paused: s.Paused,
		// A firing only stores a message. With no worker up, one waits and the rest are skipped.
		Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE,
		Action: &sdkclient.ScheduleWorkflowAction{
			ID: schedulePrefix + s.ID, Workflow: protocol.WorkflowSend, TaskQueue: c.queue,
			Args: []any{request},
		},
	})
	if err != nil {
		return scheduleError(s.ID, err)
	}
	return c.db.PutSchedule(ctx, s.ID, s)
}

func (s Schedule) spec() (spec sdkclient.ScheduleSpec, err error) {
	invalid := func(format string, args ...any) (sdkclient.ScheduleSpec, error) {
		return spec, engine.Errorf(stretto.ErrInvalid, format, args...)
	}
	if set := slices.DeleteFunc([]bool{s.Cron != "", s.Every != 0, !s.At.IsZero()}, func(b bool) bool { return !b }); len(set) != 1 {
		return invalid("a schedule needs exactly one of a cron expression, an interval and a time")
	}
	if _, err := loadZone(s.TimeZone); err != nil {
		return invalid("%v", err)
	}
	switch {
	case s.Cron != "":
		if spec, err = cronSpec(s.Cron, s.TimeZone, time.Now()); err != nil {
			return invalid("%v", err)
		}
	case s.Every != 0:
		if s.Every < time.Second || s.Every%time.Second != 0 {
			return invalid("a schedule's interval is a whole number of seconds, not %s", s.Every)
		}
		// Temporal counts intervals from the epoch; the offset makes them count from now.
		offset := time.Duration(time.Now().Unix()) * time.Second % s.Every
		spec.Intervals = []sdkclient.ScheduleIntervalSpec{{Every: s.Every, Offset: offset}}
	default:
		if s.At.Before(time.Now()) {
			return invalid("the time %s has passed", s.At.Format(time.RFC3339))
		}
		at := s.At.UTC().Add(time.Second - 1).Truncate(time.Second)
		spec.Calendars = []sdkclient.ScheduleCalendarSpec{calendarAt(at)}
	}
	return spec, nil
}

// Schedules lists the schedules that were created on this store, in order of id.
func (c *Client) Schedules(ctx context.Context) ([]Schedule, error) {
	// The store knows each as it was written; Temporal knows whether it still exists, and how it is doing.
	stored, err := sqlstore.Schedules[Schedule](ctx, c.db)
	if err != nil {
		return nil, err
	}
	all := []Schedule{}
	for _, s := range stored {
		if !engine.Within(s.Scope, c.within) {
			continue
		}
		d, err := c.schedule(ctx, s.ID).Describe(ctx)
		if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
			continue
		}
		if err != nil {
			return nil, scheduleError(s.ID, err)
		}
		s.Paused, s.Fired, s.Next, s.Problem = d.Schedule.State.Paused, d.Info.NumActions, time.Time{}, ""
		if why, stray := strings.CutPrefix(d.Schedule.State.Note, protocol.StrayNote); stray {
			s.Problem = why
		}
		if len(d.Info.NextActionTimes) > 0 && !s.Paused {
			s.Next = d.Info.NextActionTimes[0]
		}
		all = append(all, s)
	}
	return all, nil
}

// PauseSchedule stops a schedule from firing.
func (c *Client) PauseSchedule(ctx context.Context, id string) error {
	if err := c.ownSchedule(ctx, id); err != nil {
		return err
	}
	return scheduleError(id, c.schedule(ctx, id).Pause(ctx, sdkclient.SchedulePauseOptions{}))
}

// ResumeSchedule lets a paused schedule fire again.
func (c *Client) ResumeSchedule(ctx context.Context, id string) error {
	if err := c.ownSchedule(ctx, id); err != nil {
		return err
	}
	return scheduleError(id, c.schedule(ctx, id).Unpause(ctx, sdkclient.ScheduleUnpauseOptions{}))
}

// DeleteSchedule removes a schedule. Its conversation stays.
func (c *Client) DeleteSchedule(ctx context.Context, id string) error {
	if err := c.ownSchedule(ctx, id); err != nil {
		return err
	}
	err := scheduleError(id, c.schedule(ctx, id).Delete(ctx))
	if err != nil && !errors.Is(err, stretto.ErrNotFound) {
		return err
	}
	return errors.Join(err, c.db.DeleteSchedule(ctx, id))
}

// ownSchedule refuses one that is outside the client's scope.
func (c *Client) ownSchedule(ctx context.Context, id string) error {
	if len(c.within) == 0 {
		return nil
	}
	stored, err := sqlstore.Schedules[Schedule](ctx, c.db)
	if err == nil && !slices.ContainsFunc(stored, func(s Schedule) bool { return s.ID == id && engine.Within(s.Scope, c.within) }) {
		err = scheduleError(id, &serviceerror.NotFound{})
	}
	return err
}

func (c *Client) schedule(ctx context.Context, id string) sdkclient.ScheduleHandle {
	return c.temporal.ScheduleClient().GetHandle(ctx, schedulePrefix+id)
}

func scheduleError(id string, err error) error {
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	_, invalid := errors.AsType[*serviceerror.InvalidArgument](err)
	switch {
	case err == nil:
		return nil
	case missing:
		return engine.Errorf(stretto.ErrNotFound, "there is no schedule %q", id)
	case invalid:
		return engine.Errorf(stretto.ErrInvalid, "schedule %q: %v", id, err)
	case errors.Is(err, temporal.ErrScheduleAlreadyRunning):
		return engine.Errorf(stretto.ErrConflict, "schedule %q already exists", id)
	}
	return fmt.Errorf("schedule %q: %w", id, temporalDown(err))
}
