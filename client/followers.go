package client

import (
	"context"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// FollowerStatus is how a webhook, a chat channel or another follower of package follow is doing.
type FollowerStatus struct {
	Name string `json:"name"`
	// Owner is the process that runs it, if any does. Seen is when one last did.
	Owner string    `json:"owner,omitempty"`
	Seen  time.Time `json:"seen,omitzero"`
	// Its filter.
	Events    []stretto.EventType `json:"events,omitempty"`
	Scope     stretto.Scope       `json:"scope,omitempty"`
	Subagents bool                `json:"subagents,omitempty"`

	Pending int64 `json:"pending"` // events that are yet to be delivered
	LagMS   int64 `json:"lag_ms"`  // how long the oldest of those has waited
	Failing int64 `json:"failing"` // conversations whose next event is being retried
	Parked  int64 `json:"parked"`  // events that wait for [Client.Replay]

	// Delivered events and failed attempts in all, and the latest failure.
	Delivered int64     `json:"delivered"`
	Failures  int64     `json:"failures"`
	Error     string    `json:"error,omitempty"`
	ErrorTime time.Time `json:"error_time,omitzero"`
}

// Followers lists the store's followers by name.
func (c *Client) Followers(ctx context.Context) ([]FollowerStatus, error) {
	if err := c.requireWhole(); err != nil {
		return nil, err
	}
	found, err := c.db.Followers(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]FollowerStatus, len(found))
	for i, f := range found {
		all[i] = FollowerStatus{
			Name: f.Name, Owner: f.Owner, Seen: f.Seen, Events: f.Events, Scope: f.Scope, Subagents: f.Subagents,
			Pending: f.Pending, LagMS: f.Lag.Milliseconds(), Failing: f.Failing, Parked: f.Parked,
			Delivered: f.Delivered, Failures: f.Failures, Error: f.Error, ErrorTime: f.Time,
		}
	}
	return all, nil
}

// ParkedEvent is an event that a follower has given up on.
type ParkedEvent struct {
	// ID is the one that it is delivered under.
	ID           string            `json:"id"`
	Conversation string            `json:"conversation"`
	Task         string            `json:"task,omitempty"` // the subagent whose log has it
	Seq          int64             `json:"seq"`
	Type         stretto.EventType `json:"type"`
	// Error and Time are those of the last attempt.
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
}

// ParkedList is a page of parked events, the first to be parked first.
type ParkedList struct {
	Parked []ParkedEvent `json:"parked"`
	Next   string        `json:"next,omitempty"`
}

// Parked lists the events that a follower has given up on.
func (c *Client) Parked(ctx context.Context, follower string, p Page) (ParkedList, error) {
	if err := c.requireWhole(); err != nil {
		return ParkedList{}, err
	}
	cursor, limit, err := p.parse()
	if err != nil {
		return ParkedList{}, err
	}
	found, err := c.db.Parked(ctx, follower, cursor, limit+1)
	if err != nil {
		return ParkedList{}, err
	}
	list := ParkedList{Parked: []ParkedEvent{}}
	if len(found) > limit {
		found, list.Next = found[:limit], cursorOf(found[limit-1].Place)
	}
	for _, e := range found {
		root := protocol.Root(e.Conversation)
		list.Parked = append(list.Parked, ParkedEvent{
			ID: e.ID, Conversation: root, Task: protocol.Path(root, e.Conversation), Seq: e.Seq, Type: e.Type, Error: e.Error, Time: e.Time,
		})
	}
	return list, nil
}

// Replay has a follower deliver parked events again, and returns their number.
// With no ids it replays all, and whatever waits to be retried is tried now.
// If one of the ids is not parked, none is replayed.
func (c *Client) Replay(ctx context.Context, follower string, ids ...string) (int64, error) {
	if err := c.requireWhole(); err != nil {
		return 0, err
	}
	if len(ids) > maxPage {
		return 0, engine.Errorf(stretto.ErrInvalid, "name at most %d events, or none for all", maxPage)
	}
	return c.db.Replay(ctx, follower, slices.Compact(slices.Sorted(slices.Values(ids))))
}

// RemoveFollower forgets a follower that nobody runs any more, with its pending
// and parked events. Until then the store keeps track of what is due to it. One
// that has an owner gives [stretto.ErrConflict].
func (c *Client) RemoveFollower(ctx context.Context, follower string) error {
	if err := c.requireWhole(); err != nil {
		return err
	}
	return c.db.RemoveFollower(ctx, follower)
}
