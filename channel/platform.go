package channel

import (
	"context"
	"io"
	"time"
)

// Platform is an adapter for a chat service. Its methods are called concurrently.
//
// An error is taken to be passing, and the call is made again later, unless it
// is marked with [Refused]. Mark a rate limit with [RateLimited].
type Platform interface {
	Traits() Traits
	// Check tries the credentials, and returns the bot's name.
	Check(ctx context.Context) (string, error)
	// Listen hands what people do to the inbox, until ctx ends or it fails. It leaves out bots' messages.
	Listen(ctx context.Context, inbox Inbox) error
	// Download writes a file that came with a message.
	Download(ctx context.Context, ref string, w io.Writer) error

	// Post sends a message that pings nobody, and returns its id.
	Post(ctx context.Context, at Place, p Post) (string, error)
	// Edit replaces a message's text and buttons.
	Edit(ctx context.Context, at Place, id string, p Post) error
	Delete(ctx context.Context, at Place, id string) error
	// Typing shows or hides that the agent is at work, on the message of that id if it is not empty.
	Typing(ctx context.Context, at Place, message string, on bool) error
	// OpenThread starts a thread in the chat of a place. Its title is plain text of at most 100 bytes.
	OpenThread(ctx context.Context, beside Place, title string) (Place, error)
}

// Traits describe a platform.
type Traits struct {
	Name    string // such as "slack"
	Dialect Dialect
	// Prefix is how the help spells commands: "/" or "!". Both are understood.
	Prefix string
	// TypingEvery is how often Typing must be called to keep showing. Zero is for one that stays.
	TypingEvery time.Duration
	// Secrets are blanked in the adapter's errors.
	Secrets []string
}

// Place is a chat, or a thread of one.
type Place struct {
	Chat   string `json:"chat"`
	Thread string `json:"thread,omitempty"`
}

// Inbox is where a [Platform] delivers.
type Inbox interface {
	// Receive returns nil once the message is stored or ignored; only then confirm it to the
	// platform. It waits out an outage of the store. A message that comes again is ignored.
	Receive(ctx context.Context, m Message) error
	// Press reports that a user pressed a [Button], and returns a line of plain text for that user alone.
	Press(ctx context.Context, user, data string) string
	// Cursor reads into v what SetCursor last stored, if anything. It is for resuming after a restart.
	Cursor(ctx context.Context, v any) error
	SetCursor(ctx context.Context, v any) error
}

// Message is what somebody said.
type Message struct {
	// ID is the platform's, unique in the chat.
	ID    string `json:"id"`
	Place Place  `json:"place"`
	// User is the platform's id for the sender, and Name is what others call them.
	User string `json:"user"`
	Name string `json:"name,omitempty"`
	// Direct is set in a chat of this user and the bot alone.
	Direct bool `json:"direct,omitempty"`
	// Mentioned is set if the message names the bot or replies to it. Text has that mention taken out.
	Mentioned bool   `json:"mentioned,omitempty"`
	Text      string `json:"text,omitempty"`
	Files     []File `json:"files,omitempty"`
}

// File is an attachment.
type File struct {
	Ref  string `json:"ref"` // for Download
	Name string `json:"name,omitempty"`
	Type string `json:"type,omitempty"` // the media type, if the platform gives one
}

// Post is a message of the bot's.
type Post struct {
	// Text is in the platform's dialect, and within its limit.
	Text    string
	Buttons []Button
	// Key has 24 characters, and is the same each time that this message is tried.
	Key string
	// Again says that an earlier try may have arrived. If the platform can tell
	// by Key that it did, [Platform.Post] returns that message's id and sends nothing.
	Again bool
}

// Button is one under a message. Its Data has at most 64 bytes.
type Button struct {
	Label, Data string
	Danger      bool
}

// RateLimited marks an error after which the chat must be left alone for a time.
func RateLimited(err error, wait time.Duration) error {
	return &limited{err, max(wait, time.Second)}
}

// Refused marks an error that trying again would not cure, as when the bot was removed
// from the chat. A bad token is not one: the answers wait for a good one.
func Refused(err error) error { return &refusal{err} }

type limited struct {
	error
	wait time.Duration
}

type refusal struct{ error }

func (l *limited) Unwrap() error { return l.error }
func (r *refusal) Unwrap() error { return r.error }
