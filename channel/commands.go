package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

const maxListed = 30

// order is one use of a command.
type order struct {
	*core
	message Message
	seat    seat
	task    string // the argument
}

// A command returns its reply. Running it twice in a row must do no more than running it once.
type command func(order, context.Context) (string, error)

var commands = map[string]command{
	"stop": order.stop, "new": order.restart, "tasks": order.list, "kill": order.kill,
	"focus": order.focus, "unfocus": order.unfocus, "thread": order.thread,
	"help": order.explain, "start": order.explain, // Telegram's clients send /start
}

func (c *core) help() string {
	return strings.ReplaceAll("- `/stop` stops all that is running here\n"+
		"- `/new` does that, and starts afresh\n"+
		"- `/tasks` lists background calls and subagents\n"+
		"- `/kill t1` stops one\n"+
		"- `/focus t1` sends your messages to a subagent, until `/unfocus`\n"+
		"- `/thread t1` gives a subagent a thread of its own", "/", c.traits.Prefix)
}

// parseCommand takes a message of a command and at most one word. Anything else is for the agent.
func parseCommand(m Message) (run command, task string, ok bool) {
	words := strings.Fields(strings.ToLower(text.Head(m.Text, 256)))
	if len(words) == 0 || len(words) > 2 || len(m.Files) > 0 || !strings.ContainsAny(words[0][:1], "/!") {
		return nil, "", false
	}
	run, ok = commands[words[0][1:]]
	return run, strings.Join(words[1:], ""), ok
}

func (o order) explain(context.Context) (string, error) { return o.help(), nil }

func (o order) stop(ctx context.Context) (string, error) {
	if o.task = cmp.Or(o.task, o.seat.Task); o.task != "" {
		return o.kill(ctx)
	}
	conversation, err := o.Client.Conversation(ctx, o.seat.conversation)
	if errors.Is(err, stretto.ErrNotFound) || conversation.State == stretto.ConversationSettled {
		return "Nothing is running.", nil
	}
	return "Stopped.", o.Client.Cancel(ctx, o.seat.conversation)
}

func (o order) restart(ctx context.Context) (string, error) {
	const done = "Starting afresh."
	switch {
	case o.seat.Task != "":
		return "This thread belongs to task " + o.seat.Task + ", and cannot start afresh.", nil
	case o.seat.By == o.message.ID:
		return done, nil
	}
	if err := o.Client.Cancel(ctx, o.seat.conversation); errors.Is(err, stretto.ErrNotFound) {
		return done, nil
	} else if err != nil {
		return "", err
	}
	return done, o.db.Put(ctx, o.seatName(o.message.Place), o.seat.version, "", seat{Restarts: o.seat.Restarts + 1, By: o.message.ID})
}

func (o order) list(ctx context.Context) (string, error) {
	var live, ended []string
	for page := (client.Page{Limit: 1000}); ; {
		list, err := o.Client.Tasks(ctx, o.seat.conversation, page)
		if err != nil && !errors.Is(err, stretto.ErrNotFound) {
			return "", err
		}
		for _, t := range list.Tasks {
			if line := fmt.Sprintf("- `%s` %s: %s", t.ID, literal(describe(t)), stateName(t.State)); t.State.Live() {
				live = append(live, line)
			} else {
				ended = append(ended, line)
			}
		}
		ended = ended[max(0, len(ended)-maxListed):]
		if page.Cursor = list.Next; list.Next == "" {
			return cmp.Or(strings.Join(slices.Concat(ended, live), "\n"), "There are no tasks."), nil
		}
	}
}

func describe(t stretto.Task) string {
	if t.Agent == "" || t.Label == "" {
		return cmp.Or(t.Agent, t.Tool)
	}
	return fmt.Sprintf("%s (%s)", t.Agent, text.Clip(t.Label, 60))
}

func stateName[S ~string](s S) string { return strings.ReplaceAll(string(s), "_", " ") }

// named returns the task that the command names.
func (o order) named(ctx context.Context, subagent bool) (stretto.Task, error) {
	if o.task == "" {
		return stretto.Task{}, advise("name a task, such as t1; %stasks lists them", o.traits.Prefix)
	}
	t, err := o.Client.Task(ctx, o.seat.conversation, o.task)
	switch {
	case errors.Is(err, stretto.ErrNotFound), errors.Is(err, stretto.ErrInvalid):
		err = advise("there is no task %s here", o.task)
	case err == nil && subagent && t.Agent == "":
		err = advise("task %s is a tool call, and takes no messages", t.ID)
	}
	return t, err
}

func (o order) kill(ctx context.Context) (string, error) {
	t, err := o.named(ctx, false)
	if err != nil || !t.State.Live() {
		return "Task " + t.ID + " is not running.", err
	}
	return "Stopping task " + t.ID + ".", o.Client.CancelTask(ctx, o.seat.conversation, t.ID)
}

func (o order) focus(ctx context.Context) (string, error) {
	t, err := o.named(ctx, true)
	if err != nil {
		return "", err
	}
	var v view
	switch _, err := o.db.Get(ctx, viewName(o.seat.conversation, t.ID), &v); {
	case err != nil || v.Bound:
		return "Task " + t.ID + " has a thread of its own. Reply there.", err
	case o.seat.Task != "":
		return "This thread belongs to task " + o.seat.Task + ", and cannot focus on another.", nil
	}
	return fmt.Sprintf("Messages now go to task %s, %s, until `%sunfocus`.", t.ID, literal(describe(t)), o.traits.Prefix), o.Client.Focus(ctx, o.seat.conversation, t.ID)
}

func (o order) unfocus(ctx context.Context) (string, error) {
	err := o.Client.Focus(ctx, o.seat.conversation, "")
	if errors.Is(err, stretto.ErrNotFound) {
		err = nil
	}
	return "Messages now go to the main agent.", err
}

func (o order) thread(ctx context.Context) (string, error) {
	t, err := o.named(ctx, true)
	if err != nil {
		return "", err
	}
	root := o.seat.conversation
	conversation, err := o.Client.Conversation(ctx, root)
	if err == nil && conversation.Focus == t.ID {
		err = o.Client.Focus(ctx, root, "")
	}
	if err != nil {
		return "", err
	}
	err = o.update(ctx, viewName(root, t.ID), root, func(v *view) error {
		if v.Bound {
			return nil
		}
		var at Place
		err := o.persist(ctx, "cannot open a thread", 3, func() error {
			return o.request(ctx, o.message.Place, func(ctx context.Context) (err error) {
				at, err = o.platform.OpenThread(ctx, o.message.Place, text.Head(t.ID+" "+strings.Join(strings.Fields(describe(t)), " "), 100))
				return err
			})
		})
		if err != nil {
			o.warn(ctx, "cannot open a thread", err)
			return advise("a thread cannot be opened here; %sfocus needs none", o.traits.Prefix)
		}
		v.bind(at, !o.message.Direct, t)
		return o.db.Put(ctx, o.seatName(at), 0, root, seat{Root: root, Task: t.ID})
	})
	return "Task " + t.ID + " has a thread of its own. Reply there to continue it.", err
}
