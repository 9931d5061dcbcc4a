package channel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/text"
)

const downloadTimeout = 2 * time.Minute

var (
	errNotMedia = errors.New("only images and PDFs can be read")
	errTooLarge = errors.New("it is too large")
)

// advice is a refusal in the channel's own words. The text of any other error is for operators.
type advice string

func (a advice) Error() string { return string(a) }

func advise(format string, args ...any) error { return Refused(advice(fmt.Sprintf(format, args...))) }

// why returns what a chat may be told of an error.
func (c *core) why(ctx context.Context, err error) string {
	switch own, ok := errors.AsType[advice](err); {
	case ok:
		return string(own)
	case errors.Is(err, stretto.ErrQueueFull):
		return "too much is waiting already; try again later"
	case errors.Is(err, stretto.ErrTooLarge):
		return errTooLarge.Error()
	}
	c.warn(ctx, "a chat's message was refused", err)
	return "something went wrong on our side"
}

// isLasting reports whether an error is the user's to hear of. After any other, the message is tried again.
func isLasting(err error) bool {
	kinds := []error{stretto.ErrInvalid, stretto.ErrTooLarge, stretto.ErrNotFound, stretto.ErrConflict, stretto.ErrQueueFull}
	return isRefusal(err) || slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// act runs a command, or passes a message on. It returns what to tell the chat, if anything, in Markdown.
func (c *core) act(ctx context.Context, m Message) (reply string, _ error) {
	s, err := c.seatOf(ctx, m.Place)
	if err != nil {
		return "", err
	}
	failed := "That message was not taken: "
	if run, task, ok := parseCommand(m); ok {
		failed = "That did not work: "
		reply, err = run(order{c, m, s, task}, ctx)
	} else {
		reply, err = c.deliver(ctx, m, s)
	}
	if isLasting(err) {
		return failed + literal(c.why(ctx, err)), nil
	}
	return reply, err
}

func (c *core) deliver(ctx context.Context, m Message, s seat) (reply string, _ error) {
	out := client.Message{ID: c.Name + ":" + m.ID, Sender: c.sender(m.User), Text: strings.TrimSpace(m.Text)}
	var err error
	if out.Parts, reply, err = c.fetch(ctx, m); err != nil || out.Text == "" && len(out.Parts) == 0 {
		if reply == "" && m.Mentioned {
			reply = c.help()
		}
		return reply, err
	}
	if !m.Direct { // the model must tell the speakers apart
		out.Text = strings.TrimSpace(text.Head(strings.Join(strings.Fields(cmp.Or(m.Name, m.User)), " "), 80) + ": " + out.Text)
	}
	// A full queue may only be an overload, which passes.
	return reply, c.persist(ctx, "cannot send a message", 4, func() error {
		if s.Task != "" {
			_, err = c.Client.SendToTask(ctx, s.conversation, s.Task, out)
		} else {
			out.Agent, out.Scope = c.Agent, c.scopeOf(m)
			_, err = c.Client.Send(ctx, s.conversation, out)
		}
		if !errors.Is(err, stretto.ErrQueueFull) && isLasting(err) {
			return Refused(err)
		}
		return err
	})
}

// fetch downloads a message's files, and says which it has left out.
func (c *core) fetch(ctx context.Context, m Message) (parts []stretto.Part, leftOut string, _ error) {
	if len(m.Files) == 0 {
		return nil, "", nil
	}
	limits, err := c.Client.Limits(ctx)
	if err != nil {
		return nil, "", err
	}
	room := cmp.Or(limits.MaxMessageBytes, stretto.DefaultLimits().MaxMessageBytes) - len(m.Text)
	for _, f := range m.Files {
		part, err := c.download(ctx, f, room)
		if err == nil {
			parts, room = append(parts, part), room-len(part.Data)
			continue
		}
		if !errors.Is(err, errNotMedia) && !errors.Is(err, errTooLarge) {
			c.warn(ctx, "cannot download a file", err)
			err = errors.New("it could not be downloaded")
		}
		leftOut += fmt.Sprintf("%s was left out: %v.\n", literal(text.Clip(cmp.Or(f.Name, "A file"), 100)), err)
	}
	return parts, leftOut, ctx.Err()
}

func (c *core) download(ctx context.Context, f File, room int) (stretto.Part, error) {
	if f.Type != "" && !slices.ContainsFunc([]string{"image/", "application/pdf", "application/octet-stream"}, func(p string) bool { return strings.HasPrefix(f.Type, p) }) {
		return stretto.Part{}, errNotMedia
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	var body *bounded
	err := c.persist(ctx, "cannot download a file", 3, func() error {
		body = &bounded{room: room}
		return c.platform.Download(ctx, f.Ref, body)
	})
	if err != nil {
		return stretto.Part{}, err
	}
	part := stretto.Media(http.DetectContentType(body.data.Bytes()), body.data.Bytes())
	if part.Name = f.Name; engine.CheckMedia(part) != nil {
		return part, errNotMedia
	}
	return part, nil
}

// bounded is a buffer that refuses more than it has room for.
type bounded struct {
	data bytes.Buffer
	room int
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > b.room {
		return 0, Refused(errTooLarge)
	}
	return b.data.Write(p)
}

// reply answers a message in the channel's own words, once however often it is called.
func (c *core) reply(ctx context.Context, m Message, markdown string) error {
	return c.update(ctx, "reply "+c.idOf(m.Place), "", func(v *view) error {
		if log := digest(c.Store.ID(), c.idOf(m.Place), m.ID); v.Log != log {
			*v = view{Log: log, Place: m.Place}
			v.say(markdown)
		}
		return nil
	})
}
