package client

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
)

const (
	defaultPage = 100
	maxPage     = 1000
	maxQuery    = 1000
)

// Page selects part of a list.
type Page struct {
	// Cursor is the Next of the page before, or empty for the first.
	Cursor string
	// Limit is 100 by default, and at most 1000.
	Limit int
	// Backward, for a transcript or tasks, begins with the last page and goes to earlier ones.
	Backward bool
}

func (p Page) parse() (cursor int64, limit int, err error) {
	if p.Limit < 0 || p.Limit > maxPage {
		return 0, 0, engine.Errorf(stretto.ErrInvalid, "a page's limit is between 1 and %d", maxPage)
	}
	if p.Cursor != "" {
		if cursor, err = strconv.ParseInt(p.Cursor, 10, 64); err != nil || cursor < 0 {
			return 0, 0, engine.Errorf(stretto.ErrInvalid, "bad cursor %q", text.Clip(p.Cursor, 40))
		}
	}
	if p.Limit == 0 {
		p.Limit = defaultPage
	}
	return cursor, p.Limit, nil
}

func cursorOf(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// Filter selects conversations. The zero value selects all.
type Filter struct {
	// Scope selects those that have all these pairs.
	Scope stretto.Scope
	State stretto.ConversationState
	// IdleBefore selects those whose latest event is older.
	IdleBefore time.Time
	// Query selects those with this text in their id or title, in either case.
	Query string
	// ByUpdate lists those with the latest events first.
	ByUpdate bool
}

// ConversationList is a page of conversations, the newest first.
type ConversationList struct {
	Conversations []stretto.Conversation `json:"conversations"`
	Next          string                 `json:"next,omitempty"`
}

// Conversations lists conversations. Subagents are listed as their tasks.
func (c *Client) Conversations(ctx context.Context, f Filter, p Page) (ConversationList, error) {
	var at int64
	if moment, key, ok := strings.Cut(p.Cursor, "."); ok && f.ByUpdate {
		at, _ = strconv.ParseInt(moment, 10, 64) // a bad one selects nothing
		p.Cursor = key
	}
	cursor, limit, err := p.parse()
	if err != nil {
		return ConversationList{}, err
	}
	if len(f.Query) > maxQuery || !engine.Storable(f.Query) {
		return ConversationList{}, engine.Errorf(stretto.ErrInvalid, "a search is text of at most %d bytes", maxQuery)
	}
	switch f.State {
	case "", stretto.ConversationQueued, stretto.ConversationRunning, stretto.ConversationWaiting,
		stretto.ConversationBackground, stretto.ConversationSettled:
	default:
		return ConversationList{}, engine.Errorf(stretto.ErrInvalid,
			"state %q is not queued, running, waiting, background or settled", text.Clip(string(f.State), 40))
	}
	if f.Scope, err = c.narrow(f.Scope); err != nil {
		return ConversationList{}, err
	}
	found, err := c.db.Conversations(ctx, sqlstore.Filter{
		Scope: f.Scope, State: f.State, IdleBefore: f.IdleBefore, Query: f.Query, ByUpdate: f.ByUpdate, Before: cursor, BeforeAt: at, Limit: limit + 1,
	})
	if err != nil {
		return ConversationList{}, err
	}
	list := ConversationList{Conversations: []stretto.Conversation{}}
	if len(found) > limit {
		if found, list.Next = found[:limit], cursorOf(found[limit-1].Key); f.ByUpdate {
			list.Next = cursorOf(found[limit-1].At) + "." + list.Next
		}
	}
	for _, conversation := range found {
		public := conversation.Public()
		public.Title = conversation.Title
		list.Conversations = append(list.Conversations, public)
	}
	return list, c.addPending(ctx, list.Conversations)
}

// Conversation returns a conversation's state, with its pending approvals.
func (c *Client) Conversation(ctx context.Context, conversation string) (stretto.Conversation, error) {
	return read(ctx, c, engine.GetConversation{Ref: c.db.Ref(conversation)})
}

// Transcript is a page of messages, the oldest first.
type Transcript struct {
	Messages []stretto.Message `json:"messages"`
	// Seq, on the last page, is where to resume [Client.Events] for what follows.
	Seq  int64  `json:"seq"`
	Next string `json:"next,omitempty"`
}

// Transcript reads a conversation's messages, summarised ones included.
func (c *Client) Transcript(ctx context.Context, conversation string, p Page) (Transcript, error) {
	record, err := c.record(ctx, conversation)
	if err != nil {
		return Transcript{}, err
	}
	return c.transcript(ctx, record, p)
}

func (c *Client) transcript(ctx context.Context, of engine.Conversation, p Page) (Transcript, error) {
	cursor, limit, err := p.parse()
	if err != nil {
		return Transcript{}, err
	}
	after := int(min(cursor, int64(of.Messages)))
	last := min(after+limit, of.Messages)
	next := last % max(of.Messages, 1)
	if p.Backward {
		last = cmp.Or(after, of.Messages)
		after = max(0, last-limit)
		next = after
	}
	messages, err := c.db.Messages(ctx, of.Key, after, last)
	return Transcript{Messages: append([]stretto.Message{}, messages...), Seq: of.MessagesSeq, Next: cursorOf(int64(next))}, err
}

// Cancel stops a conversation's whole tree: its turns, queued ones too, and its
// tasks. It returns once the request is recorded. The next message works as usual.
func (c *Client) Cancel(ctx context.Context, conversation string) error {
	return do(ctx, c, engine.Cancel{Ref: c.db.Ref(conversation)})
}

// Delete stops a conversation and removes it from the store, with its
// subagents and notes. Its usage stays in the ledger, for quotas and
// [UsageFilter.IncludeDeleted], and its workflow histories stay in Temporal until
// the namespace's retention ends.
func (c *Client) Delete(ctx context.Context, conversation string) error {
	return do(ctx, c, engine.Delete{Ref: c.db.Ref(conversation)})
}

// DeleteAll is [Client.Delete] for every conversation that f selects, and
// returns how many that was. It refuses a filter that selects everything.
func (c *Client) DeleteAll(ctx context.Context, f Filter) (deleted int, err error) {
	if len(f.Scope) == 0 && f.State == "" && f.IdleBefore.IsZero() && f.Query == "" {
		return 0, engine.Errorf(stretto.ErrInvalid, "say which conversations to delete: by scope, state or age")
	}
	// Small pages, so that a conversation has little time to revive after being listed.
	for page := (Page{Limit: 16}); ; {
		list, err := c.Conversations(ctx, f, page)
		if err != nil {
			return deleted, err
		}
		for _, conversation := range list.Conversations {
			switch err := c.Delete(sqlstore.WithOwner(ctx, conversation.ID, conversation.Scope), conversation.ID); {
			case err == nil:
				deleted++
			case !errors.Is(err, stretto.ErrNotFound) && !errors.Is(err, stretto.ErrConflict):
				return deleted, err
			}
		}
		if page.Cursor = list.Next; list.Next == "" {
			return deleted, nil
		}
	}
}
