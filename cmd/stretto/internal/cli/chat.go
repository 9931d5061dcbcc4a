package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
)

func (a *app) chatCommand() *cobra.Command {
	var flags guestFlags
	cmd := a.command("chat", "Talk to an agent: steer it, approve its calls and watch its tasks",
		"stretto chat\nstretto chat --agent assistant --conversation notes",
		func(ctx context.Context, _ []string) error {
			g, err := a.visit(ctx, flags, false)
			if err != nil {
				return err
			}
			return (&chat{guest: g, replies: make(chan func())}).talk(ctx)
		})
	cmd.Long = cmd.Short + ".\n\n" + chatHelp
	a.addGuestFlags(cmd, &flags)
	return cmd
}

// chat is one sitting. Only talk's goroutine touches it.
type chat struct {
	*guest

	events  <-chan stretto.Event // nil until the conversation exists
	failure func() error
	replies chan func() // each shows something of a subagent's turn
	seq     int64       // of the last event shown
	focus   string
	running int            // the turn under way, if any
	busy    bool           // it has not settled
	awaited []*client.Turn // of subagents, the oldest first
	failed  bool           // the last turn did not complete, or the last line was refused
}

var errQuit = errors.New("quit")

func (c *chat) talk(signalled context.Context) error {
	ctx, stop := c.supervise(signalled)
	defer stop()
	if state, err := c.Conversation(ctx, c.conversation); err == nil {
		c.app.screen.Printf(screen.Dim, "Conversation %s. /help lists the commands; Ctrl-D leaves.", c.conversation)
		c.seq, c.focus, c.running, c.busy = state.Seq, state.Focus, state.Turn, state.State != stretto.ConversationSettled
		c.listen(ctx)
		for _, e := range pendingAsks(state) {
			c.display(ctx, e)
		}
	} else {
		c.app.screen.Printf(screen.Dim, "New conversation %s. /help lists the commands; Ctrl-D leaves.", c.conversation)
	}
	err := c.loop(ctx)
	c.app.keyboard.Hide()
	defer c.progress.Close()
	if at, err := c.db.Record(context.WithoutCancel(ctx), c.db.Ref(c.conversation)); err == nil {
		c.busy = at.Busy // the events may be behind
	}
	switch {
	case err != nil && !errors.Is(err, errQuit) && !errors.Is(err, errInterrupted):
		return err
	case c.busy && (c.worker != nil || errors.Is(err, errInterrupted)):
		return c.abandon()
	case c.busy:
		c.app.screen.Printf(screen.Dim, "Conversation %s goes on. Follow it with: stretto log --follow %[1]s", c.conversation)
	default:
		c.awaitReflection(signalled)
	}
	if c.failed && !c.app.keyboard.Interactive() {
		return errors.New("the last message was not answered")
	}
	return nil
}

func (c *chat) loop(ctx context.Context) error {
	keyboard := c.app.keyboard
	inputs := keyboard.Inputs
	for inputs != nil || !c.idle(ctx) {
		keyboard.Prompt(c.prompt())
		select {
		case e, ok := <-c.events:
			if !ok {
				return c.failure()
			}
			c.show(ctx, e)
		case show := <-c.replies:
			show()
		case in := <-inputs:
			if in.EOF && !keyboard.Interactive() {
				inputs = nil // a script's messages are answered before it ends
			} else if err := c.take(ctx, in); errors.Is(err, errQuit) {
				return err
			} else if c.failed = err != nil; c.failed {
				c.app.screen.Printf(screen.Red, "%v", err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// idle reports whether all that was sent has been answered and shown.
func (c *chat) idle(ctx context.Context) bool {
	if c.busy || len(c.awaited) > 0 {
		return false
	}
	state, err := c.Conversation(ctx, c.conversation)
	return err != nil || state.Seq <= c.seq
}

// abandon cancels work that nothing would be left to do.
func (c *chat) abandon() error {
	ctx, done, err := c.cancelAndWait()
	defer done()
	if err != nil {
		return err
	}
	for e, err := range c.Events(ctx, c.conversation, c.seq) {
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if c.show(ctx, e); e.Type == stretto.EventSettled {
			break
		}
	}
	return errors.New("the conversation was cancelled")
}

func (c *chat) listen(ctx context.Context) {
	if c.events == nil {
		c.events, c.failure = stream(ctx, c.Events(ctx, c.conversation, c.seq))
	}
}

func (c *chat) prompt() string {
	if c.asking() {
		return c.approvalPrompt()
	}
	return c.focus + "> "
}

func (c *chat) show(ctx context.Context, e stretto.Event) {
	c.seq = e.Seq
	c.display(ctx, e)
	if c.focus != "" && (e.Type == stretto.EventSettled || e.Type == stretto.EventRewound) { // the focus may have been lifted
		if state, err := c.Conversation(ctx, c.conversation); err == nil {
			c.focus = state.Focus
		}
	}
	switch e.Type {
	case stretto.EventMessageAccepted, stretto.EventTaskUpdated:
		c.busy = true
	case stretto.EventTurnStarted:
		c.running = e.Turn
	case stretto.EventSettled:
		c.busy = false
	case stretto.EventTurnFinished:
		if e.Turn == c.running {
			c.running = 0
		}
		if !c.app.streamsToStdout() {
			view.Text(os.Stdout, e.Text)
		}
		if c.failed = e.Status != stretto.StatusCompleted; c.failed {
			c.app.screen.Printf(screen.Red, "! %v", &stretto.TurnError{Answer: stretto.Answer{Turn: e.Turn, Status: e.Status, Error: e.Error}})
		}
	}
}

func (c *chat) showReply(turn *client.Turn, text string, err error) {
	c.awaited = slices.DeleteFunc(c.awaited, func(t *client.Turn) bool { return t == turn })
	if c.failed = err != nil; c.failed {
		c.app.screen.Printf(screen.Red, "! %s: %v", turn.Task, err)
		return
	}
	view.Text(c.out(), turn.Task+": "+text)
}

// out is where to print what the user asked for.
func (c *chat) out() io.Writer {
	if c.app.streamsToStdout() {
		return c.app.screen
	}
	return os.Stdout
}

// take acts on a line or a key.
func (c *chat) take(ctx context.Context, in screen.Input) error {
	line := strings.TrimSpace(in.Text)
	switch {
	case in.Interrupt && len(c.awaited) > 0 && (c.focus != "" || c.running == 0):
		return c.awaited[0].Cancel(ctx)
	case in.Interrupt && c.running != 0:
		return cancelTurn(ctx, c.Client, c.conversation, c.running)
	case in.Interrupt, in.EOF:
		return errQuit
	case line == "":
		return nil
	}
	if c.app.keyboard.Interactive() {
		c.app.screen.Printf(screen.Bold, "%s%s", c.prompt(), line)
	}
	switch {
	case strings.HasPrefix(line, "/") && !strings.HasPrefix(line, "//"):
		return c.obey(ctx, in.Text)
	case c.asking():
		return c.answer(ctx, strings.TrimPrefix(line, "/"))
	}
	return c.say(ctx, strings.TrimPrefix(line, "/"), stretto.Queue)
}

func (c *chat) say(ctx context.Context, words string, mode stretto.Mode) error {
	if err := c.reclaim(ctx); err != nil {
		return err
	}
	turn, err := c.Send(ctx, c.conversation, client.Message{
		Text: words, Mode: mode, Agent: c.agent, Scope: c.scope, Sender: c.sender,
		Existing: c.events != nil || !c.create, // if it has been deleted, it is not made again
	})
	if err != nil {
		return err
	}
	if c.focus = turn.Task; c.running != 0 && turn.Task == "" && mode == stretto.Queue {
		c.app.screen.Printf(screen.Dim, "· queued as turn %d; /steer would join the running one", turn.Number)
	}
	c.sent(ctx, turn)
	return nil
}

func (c *chat) sent(ctx context.Context, turn *client.Turn) {
	c.busy = true
	c.listen(ctx)
	if turn.Task == "" {
		return
	}
	c.awaited = append(c.awaited, turn)
	go c.await(ctx, turn)
}

// await passes on what goes wrong in a subagent's turn, which the root's events do not tell, and then its answer.
func (c *chat) await(ctx context.Context, turn *client.Turn) {
	pass := func(show func()) {
		select {
		case c.replies <- show:
		case <-ctx.Done():
		}
	}
	for e := range turn.EventsUntilSettled(ctx) { // WaitSettled reports any error
		if e.Type == stretto.EventStepRetrying || e.Type == stretto.EventRequestAdjusted || e.Type == stretto.EventToolFinished && e.Outcome.Failed() {
			pass(func() { c.progress.Show(fromRoot(turn.Task, e)) })
		}
	}
	answer, err := turn.WaitSettled(ctx)
	if failure, ok := errors.AsType[*stretto.TurnError](err); ok {
		failure.Answer.Conversation = "" // the turn's number is the subagent's
	}
	pass(func() { c.showReply(turn, answer.Text, err) })
}
