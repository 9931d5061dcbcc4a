package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/text"
)

const chatHelp = `A message that is sent during a turn is queued behind it. At an approval, a
line denies the call, with that line as the reason.

  /steer TEXT            join the running turn at its next step
  /interrupt TEXT        cancel the running turn and go next
  /queue TEXT            wait for a turn of its own, even at an approval
  /approve [CALL]        approve a call; so does y
  /always [CALL]         and stop asking for its tool in this conversation; so does a
  /edit [CALL] [NAME]    change an argument first, or all of them; so does e
  /deny [CALL] [REASON]  deny it; so does n
  /result CALL TEXT      answer an external tool
  /call CALL             show all of a call and its result
  /tasks [TASK]          list the tasks, or show one with its result
  /log TASK              show a task's log
  /send TASK TEXT        continue a subagent
  /kill TASK             cancel a task
  /focus [TASK]          send all messages to a subagent, or stop doing so
  /title [TEXT]          name the conversation, or remove its name
  /fork NEW [TURN]       copy it, to the end of that turn
  /rewind TURN           drop later turns; add --discard-writes if one wrote
  /cancel                cancel the turn, the queue and the tasks
  /quit                  leave, as Ctrl-D does

Ctrl-C cancels the running turn. Alt-Enter adds a line. // starts a message with /.`

// obey carries out a line that starts with a slash.
func (c *chat) obey(ctx context.Context, line string) error {
	name, rest := firstWord(line)
	if name == "/edit" { // space may be part of a value
		return c.decide(ctx, name, rest)
	}
	rest = strings.TrimSpace(rest)
	first, others := firstWord(rest)
	if _, usage, _ := strings.Cut(chatHelp, "\n  "+name+" "); rest == "" && usage != "" && unicode.IsUpper(rune(usage[0])) {
		word, _ := firstWord(usage)
		return fmt.Errorf("%s needs its %s; see /help", name, word)
	}
	var out bytes.Buffer
	defer func() { view.Text(c.out(), out.String()) }()
	switch name {
	case "/steer", "/interrupt", "/queue":
		return c.say(ctx, rest, stretto.Mode(name[1:]))
	case "/approve", "/always", "/deny":
		return c.decide(ctx, name, rest)
	case "/result":
		return c.PostResult(ctx, c.conversation, first, stretto.Result{Text: others})
	case "/call":
		return printCall(ctx, &out, c.Client, c.conversation, first, false)
	case "/title":
		return c.SetTitle(ctx, c.conversation, rest)
	case "/fork":
		var turn turnFlag
		if err := turn.Set(others); others != "" && err != nil {
			return err
		}
		return c.app.created(c.Fork(ctx, c.conversation, first, int(turn)))
	case "/rewind":
		turn, discardWrites := strings.CutSuffix(rest, " --discard-writes")
		return c.app.rewind(ctx, c.Client, c.conversation, turn, discardWrites)
	case "/tasks":
		return c.listTasks(ctx, &out, first)
	case "/log":
		return printEvents(&out, c.TaskLog(ctx, c.conversation, first), false)
	case "/send":
		turn, err := c.SendToTask(ctx, c.conversation, first, client.Message{Text: others, Sender: c.sender})
		if err == nil {
			c.sent(ctx, turn)
		}
		return err
	case "/kill":
		return c.CancelTask(ctx, c.conversation, first)
	case "/focus":
		err := c.Focus(ctx, c.conversation, first)
		if err == nil {
			c.focus = first
		}
		return err
	case "/cancel":
		return c.Cancel(ctx, c.conversation)
	case "/help":
		out.WriteString(chatHelp)
		return nil
	case "/quit", "/exit":
		return errQuit
	}
	return fmt.Errorf("unknown command %s; /help lists them, and // starts a message with /", text.Clip(name, 40))
}

func (c *chat) listTasks(ctx context.Context, out *bytes.Buffer, id string) error {
	if id != "" {
		task, err := c.Task(ctx, c.conversation, id)
		if err != nil {
			return err
		}
		return view.Task(out, withCause(ctx, c.Client, c.conversation, task))
	}
	tasks, err := allTasks(ctx, c.Client, c.conversation)
	if len(tasks) == 0 && (err == nil || errors.Is(err, stretto.ErrNotFound)) {
		out.WriteString("There are no tasks.")
		return nil
	}
	return errors.Join(err, view.Tasks(out, tasks))
}
