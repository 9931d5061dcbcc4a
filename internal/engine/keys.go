package engine

import (
	"strconv"

	"github.com/stretto/stretto/internal/request"
)

// Key names a stored value. Its kind says which other fields are set.
type Key struct {
	Kind Kind
	Conv int64
	N    int64
	Name string
}

// Kind says what a value is. The words are part of the store's format.
type Kind string

// The kinds that a store tells apart.
const (
	KindConversation Kind = "conversation" // *Conversation, by Name
	KindTurn         Kind = "turn"         // these five by Conv and N
	KindCall         Kind = "call"
	KindTask         Kind = "task"
	KindMessage      Kind = "message"
	KindEvent        Kind = "event"
	KindReceipt      Kind = "receipt"       // by Conv and the message's id
	KindUsage        Kind = "usage"         // *Charge, by Conv and the request's id
	KindSlot         Kind = "slot"          // *Slot, by Conv
	KindNote         Kind = "note"          // *stretto.Note, by Conv and its id
	KindCatalog      Kind = "catalog"       // by task queue
	KindLease        Kind = "lease"         // there while the named worker is alive
	KindFirstRelease Kind = "first_release" // there while a worker of the first release has a lease
	KindServed       Kind = "served"        // there while the named task queue has a worker

	KindMeters  Kind = "meters"  // the store's own list, which it needs to save a *Charge
	KindPlace   Kind = "place"   // *Place, by Conv; it is found only while it waits
	KindCrowded Kind = "crowded" // there while MinWindow places of the named task queue wait or are starting
	KindScoped  Kind = "scoped"  // there while any conversation has a scope
)

// Every other kind is content, by Conv and N. A release that does not know a
// kind leaves it alone, and deletes it with its conversation.
const (
	kindInbox     Kind = "inbox"     // stretto.Message, by inbox entry, until delivered
	kindSeal      Kind = "lead"      // []stretto.Part since the call before, ending in the call
	kindArguments Kind = "arguments" // as hooks amended them, by call
	kindResult    Kind = "result"    // stretto.Result, whole, by call
	kindShown     Kind = "shown"     // stretto.Result as clipped, by call
	kindDraft     Kind = "draft"     // []stretto.Part of a broken attempt
	kindAnswer    Kind = "answer"    // stretto.Answer, by turn
	kindSummary   Kind = "summary"   // string
	kindMemory    Kind = "memory"    // request.Memory
	kindRequest   Kind = "request"   // storedRequest, by step and turn
	kindPiece     Kind = "piece"     // a request.Frame or one of its long texts, by digest

	KindTitle Kind = "title" // string
	kindTools Kind = "tools" // []stretto.ToolSpec that a message brought, by turn

	kindHeader       Kind = "header"        // protocol.Header, by turn
	kindReportHeader Kind = "report_header" // that of a subagent's report, by inbox entry
)

func (c *Conversation) key(kind Kind, n int) Key { return Key{Kind: kind, Conv: c.Key, N: int64(n)} }

// EventsTopic is notified when a conversation has a new event or is deleted.
func EventsTopic(conv int64) string { return "e" + strconv.FormatInt(conv, 36) }

// TurnTopic is notified when an attempt is superseded, or a turn is cancelled or ends.
func TurnTopic(conv int64) string { return "t" + strconv.FormatInt(conv, 36) }

// StepTopic is notified when a step that runs ahead seals a call, ends or breaks.
func StepTopic(conv int64) string { return "s" + strconv.FormatInt(conv, 36) }

// InboxTopic is notified when an idle conversation of a task queue has a message.
// The conversation's id follows it, after a colon.
func InboxTopic(queue string) string {
	return "m" + strconv.FormatInt(request.Digest(queue), 36)
}

// LineTopic is notified when a place in a task queue's line is taken, moves or is given up.
func LineTopic(queue string) string { return "l" + strconv.FormatInt(request.Digest(queue), 36) }

// CallTopic is notified when a call is cancelled, taken over or ends.
func CallTopic(conv int64, n int) string {
	return "c" + strconv.FormatInt(conv, 36) + "." + strconv.Itoa(n)
}
