package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/engine"
)

// maxInput bounds what is read from stdin or a file. The store has the real limits.
const maxInput = 64 << 20

func (a *app) runCommand() *cobra.Command {
	var (
		flags  guestFlags
		attach []string
		asJSON bool
	)
	cmd := a.command("run PROMPT...", "Send one message and wait until the conversation settles",
		`stretto run "What does this repository do?"
stretto run --model ollama/qwen3 --conversation notes "Summarise README.md"
git diff | stretto run --agent reviewer -`,
		func(ctx context.Context, args []string) error {
			message, err := compose(ctx, args, attach)
			if err != nil {
				return err
			}
			g, err := a.visit(ctx, flags, true)
			if err != nil {
				return err
			}
			message.Agent, message.Scope, message.Sender = flags.agent, flags.scope, flags.sender
			return (&run{guest: g, json: asJSON}).send(ctx, message)
		})
	cmd.Long = cmd.Short + `.

The answer goes to stdout and progress to stderr. A PROMPT of - is read from
stdin. Ctrl-C cancels the conversation, and a second one exits at once.

Without an agents file, a built-in agent can read the working directory. If
workers already serve the task queue, they answer, unless --agents, --model or
--dispatch is given.`
	a.addGuestFlags(cmd, &flags)
	cmd.Flags().StringArrayVar(&attach, "attach", nil, "send this image or PDF `file` too (repeatable)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each event as a line of JSON")
	return cmd
}

func compose(ctx context.Context, words, attach []string) (m client.Message, err error) {
	if m.Text, err = textArgument(ctx, words); err != nil {
		return m, err
	}
	if strings.TrimSpace(m.Text) == "" && len(attach) == 0 {
		return m, configf(`the prompt is empty; try: stretto run "What does this repository do?"`)
	}
	for _, path := range attach {
		data, err := readInput(ctx, path)
		if err != nil {
			return m, configf("--attach: %w", err)
		}
		part := stretto.Media(http.DetectContentType(data), data)
		if err := engine.CheckMedia(part); err != nil {
			return m, configf("--attach %s: %w", path, err)
		}
		part.Name = filepath.Base(path)
		m.Parts = append(m.Parts, part)
	}
	return m, nil
}

// textArgument joins words, or reads stdin if the only word is -.
func textArgument(ctx context.Context, words []string) (string, error) {
	if len(words) != 1 || words[0] != "-" {
		return strings.Join(words, " "), nil
	}
	data, err := readInput(ctx, "-")
	return strings.TrimRight(string(data), "\r\n"), err
}

// readInput reads a file, or stdin for -. Either may be a pipe that never ends.
func readInput(ctx context.Context, path string) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = readAll(path)
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readAll(path string) (_ []byte, err error) {
	f := os.Stdin
	if path != "-" {
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
		defer f.Close()
	}
	data, err := io.ReadAll(io.LimitReader(f, maxInput+1))
	if len(data) > maxInput {
		return nil, configf("%s has more than %d MiB", f.Name(), maxInput>>20)
	}
	return data, err
}

// run follows one message.
type run struct {
	*guest
	json      bool
	turn      *client.Turn
	seq       int64  // of the last event shown
	answered  bool   // a model has been reached
	prompting string // the call that the prompt is about
}

func (r *run) send(ctx context.Context, message client.Message) (err error) {
	before, _ := r.Conversation(ctx, r.conversation) // a new one has nothing pending
	message.Existing = before.ID != "" || !r.create
	// Once it may have been stored, a message is cancelled and not merely dropped.
	if r.turn, err = r.Send(context.WithoutCancel(ctx), r.conversation, message); err != nil {
		return err
	}
	switch {
	case !r.named:
		r.app.screen.Printf(screen.Dim, "· conversation %s", r.conversation)
	case before.ID == "": // its id may have been mistyped
		r.app.screen.Printf(screen.Dim, "· new conversation %s", r.conversation)
	case r.turn.Task != "":
		r.app.screen.Printf(screen.Dim, "· sent to %s, which has the focus", r.turn.Task)
	}
	for _, e := range pendingAsks(before) {
		r.show(ctx, e)
	}

	watched, stop := r.supervise(ctx)
	defer stop()
	err = r.follow(watched)
	interrupted := errors.Is(err, errInterrupted)
	if interrupted {
		var done context.CancelFunc
		ctx, done, err = r.cancelAndWait()
		defer done()
		if err == nil {
			err = r.follow(ctx)
		}
	}
	r.app.keyboard.Hide()
	r.progress.Close()
	if err != nil {
		return err
	}

	answer, err := r.turn.WaitSettled(ctx)
	if interrupted && (err == nil || answer.Status == stretto.StatusCancelled) {
		return errors.New("the conversation was cancelled")
	}
	// The text of a cancelled conversation was not its last word.
	if !r.json && !r.app.streamsToStdout() && answer.Status != stretto.StatusCancelled {
		view.Text(os.Stdout, answer.Text)
	}
	if err == nil {
		r.awaitReflection(ctx)
	}
	return err
}

// follow shows the events that are new, until the conversation settles.
func (r *run) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, failure := stream(ctx, r.turn.EventsUntilSettled(ctx))
	for {
		select {
		case e, ok := <-events:
			if !ok {
				return failure()
			}
			if e.Seq <= r.seq {
				continue
			}
			r.seq = e.Seq
			if r.json {
				if err := view.JSON(os.Stdout, e); err != nil {
					return err
				}
			}
			r.show(ctx, fromRoot(r.turn.Task, e))
			if err := r.checkReached(ctx, e); err != nil {
				return err
			}
		case in := <-r.app.keyboard.Inputs:
			if in.Interrupt || in.EOF {
				return errInterrupted
			}
			if err := r.take(ctx, in.Text); err != nil {
				r.app.screen.Printf(screen.Red, "%v", err)
			}
			r.prompt()
		}
	}
}

func (r *run) show(ctx context.Context, e stretto.Event) {
	alwaysShown := []stretto.EventType{stretto.EventApprovalRequested, stretto.EventApprovalDecided, stretto.EventResultRequested, stretto.EventSettled}
	if !r.json || slices.Contains(alwaysShown, e.Type) {
		r.display(ctx, e)
	}
	r.prompt()
}

func (r *run) prompt() {
	keyboard, asks := r.app.keyboard, r.progress.Approvals()
	if len(asks) == 0 || asks[0].Call != r.prompting { // a half-typed answer is not for the next question
		keyboard.Hide()
		r.prompting = ""
	}
	if len(asks) > 0 && keyboard.Interactive() {
		r.prompting = asks[0].Call
		keyboard.Prompt(r.approvalPrompt())
	}
}

// take acts on a line that was typed at an approval.
func (r *run) take(ctx context.Context, line string) error {
	switch command, words := firstWord(line); {
	case r.prompting == "" || command == "":
		return nil
	case slices.Contains(slices.Collect(maps.Values(approvalCommands)), command):
		return r.decide(ctx, command, words)
	case strings.HasPrefix(command, "/"):
		return errors.New("run has only /approve, /always, /edit and /deny; Ctrl-C cancels")
	}
	return r.answer(ctx, strings.TrimSpace(line))
}

// stream passes events to a channel. Once that is closed, failure says why.
func stream(ctx context.Context, events iter.Seq2[stretto.Event, error]) (_ <-chan stretto.Event, failure func() error) {
	out := make(chan stretto.Event)
	var last error
	go func() {
		defer close(out)
		for e, err := range events {
			if last = err; err == nil {
				select {
				case out <- e:
					continue
				case <-ctx.Done():
				}
			}
			last = cmp.Or(context.Cause(ctx), err)
			return
		}
	}()
	return out, func() error { return last }
}
