package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/text"
)

const chatHelp = `A message that is sent during a turn is queued behind it.

  /steer TEXT            join the running turn at its next step
  /interrupt TEXT        cancel the running turn and go next
  /queue TEXT            wait for a turn of its own, as a plain line does
  /approve [CALL]        approve a call; so does y
  /deny [CALL] [REASON]  deny it; so does n
  /result CALL TEXT      answer an external tool
  /tasks [TASK]          list the tasks, or show one with its result
  /log TASK              show a task's log
  /send TASK TEXT        continue a subagent
  /kill TASK             cancel a task
  /focus [TASK]          send all messages to a subagent, or stop doing so
  /cancel                cancel the turn, the queue and the tasks
  /quit                  leave, as Ctrl-D does

Ctrl-C cancels the running turn. Alt-Enter adds a line. // starts a message with /.`

// obey carries out a line that starts with a slash.
func (c *chat) obey(ctx context.Context, line string) error {
	name, rest := firstWord(line)
	first, others := firstWord(rest)
	if rest == "" && strings.Contains(chatHelp, "  "+name+" TASK") {
		return fmt.Errorf("%s needs a task's id; /tasks lists them", name)
	}
	var out bytes.Buffer
	defer func() { view.Text(c.out(), out.String()) }()
	switch name {
	case "/steer", "/interrupt", "/queue":
		return c.say(ctx, rest, stretto.Mode(name[1:]))
	case "/approve", "/deny":
		return c.decide(ctx, name == "/approve", rest)
	case "/result":
		return c.PostResult(ctx, c.conversation, first, stretto.Result{Text: others})
	case "/tasks":
		return c.listTasks(ctx, &out, first)
	case "/log":
		return printEvents(&out, c.TaskLog(ctx, c.conversation, first), false)
	case "/send":
		turn, err := c.SendToTask(ctx, c.conversation, first, client.Message{Text: others})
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

func firstWord(s string) (word, rest string) {
	word, rest, _ = strings.Cut(s, " ")
	return word, strings.TrimSpace(rest)
}

// decide answers the approval that words start by naming, or else the oldest.
func (c *chat) decide(ctx context.Context, approve bool, words string) error {
	asks := c.progress.Approvals()
	if len(asks) == 0 {
		return errors.New("no call is waiting for approval")
	}
	call, reason := firstWord(words)
	if !slices.ContainsFunc(asks, func(e stretto.Event) bool { return e.Call == call }) {
		if approve && words != "" { // a mistyped id must not approve another call
			return fmt.Errorf("%s is not waiting for approval", text.Clip(call, 40))
		}
		call, reason = asks[0].Call, words
	}
	return c.Decide(ctx, c.conversation, call, client.Decision{Approve: approve, By: userName(), Reason: reason})
}

func (c *chat) listTasks(ctx context.Context, out *bytes.Buffer, id string) error {
	if id != "" {
		task, err := c.Task(ctx, c.conversation, id)
		if err != nil {
			return err
		}
		return view.Task(out, task)
	}
	tasks, err := allTasks(ctx, c.Client, c.conversation)
	if len(tasks) == 0 && (err == nil || errors.Is(err, stretto.ErrNotFound)) {
		out.WriteString("There are no tasks.")
		return nil
	}
	return errors.Join(err, view.Tasks(out, tasks))
}
