package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/proc"
	"github.com/stretto/stretto/internal/secret"
)

// CommandOptions describes a [Command] tool.
type CommandOptions struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string
	// Dir is the working directory. The default is the worker's.
	Dir string
	// Env adds to the worker's environment, which is inherited without the
	// variables that hold Stretto's credentials.
	Env map[string]string
	// Schema is the JSON Schema of the arguments. Nil accepts any object.
	Schema json.RawMessage
	// MaxResultBytes is how much the program may print on each of its outputs
	// before it is ended. Zero means 32 MiB.
	MaxResultBytes int

	stretto.ToolOptions
}

// Command makes a tool of a program. It is given the arguments as JSON on
// standard input, and its standard output is the result. Lines on standard
// error are reported as progress, and the last of them explain a failure.
//
// The environment has STRETTO_IDEMPOTENCY_KEY, STRETTO_CONVERSATION,
// STRETTO_CALL, STRETTO_SENDER and STRETTO_SCOPE (a JSON object). When the call
// ends, for any reason, so does the program's whole process group.
func Command(name, description string, opts CommandOptions) stretto.Tool {
	run := func(ctx context.Context, arguments json.RawMessage) (stretto.Result, error) {
		if len(opts.Command) == 0 {
			return stretto.Result{}, errors.New("the tool has no command")
		}
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		var stdout bytes.Buffer
		var stderr proc.Tail
		progress := &progress{call: stretto.CallFrom(ctx)}
		defer progress.flush()

		cmd := proc.Command(ctx, opts.Command, opts.Dir, callEnv(ctx, opts.Env))
		cmd.Stdin = io.MultiReader(bytes.NewReader(arguments), strings.NewReader("\n"))
		cmd.Stdout = &capped{to: &stdout, limit: resultLimit(opts.MaxResultBytes), stop: stop}
		cmd.Stderr = &capped{to: io.MultiWriter(&stderr, progress), limit: resultLimit(opts.MaxResultBytes), stop: stop}
		if err := runProcess(ctx, cmd); err != nil {
			if proc.Signalled(cmd.ProcessState) && ctx.Err() == nil && opts.Effect != stretto.Read {
				err = fmt.Errorf("%w: %w", stretto.ErrOutcomeUnknown, err)
			}
			var last proc.Tail // some programs explain a failure on standard output
			if ctx.Err() == nil {
				_, _ = stdout.WriteTo(&last)
			}
			return stretto.Result{}, withOutput(err, stderr.String(), last.String())
		}
		return stretto.Result{Text: validText(stdout.String())}, nil
	}
	return stretto.Tool{Name: name, Description: description, Schema: opts.Schema, Run: run, Secrets: secret.Among(opts.Env), ToolOptions: opts.ToolOptions}
}

// runProcess runs cmd, whose context is ctx. If ctx ended it, the error is the cause.
func runProcess(ctx context.Context, cmd *exec.Cmd) error {
	exited, err := proc.Start(cmd)
	if err == nil {
		err = <-exited
	}
	if cause := context.Cause(ctx); cause != nil && (err != nil || errors.Is(cause, stretto.ErrTooLarge)) {
		return cause
	}
	return err
}

func withOutput(err error, outputs ...string) error {
	for _, s := range outputs {
		if s != "" {
			err = fmt.Errorf("%w\n%s", err, s)
		}
	}
	return err
}

func callEnv(ctx context.Context, extra map[string]string) map[string]string {
	call := stretto.CallFrom(ctx)
	scope := []byte("{}")
	if call.Scope != nil {
		scope, _ = json.Marshal(call.Scope) // strings always marshal
	}
	env := map[string]string{
		"STRETTO_IDEMPOTENCY_KEY": call.IdempotencyKey,
		"STRETTO_CONVERSATION":    call.Conversation,
		"STRETTO_CALL":            call.ID,
		"STRETTO_SENDER":          call.Sender,
		"STRETTO_SCOPE":           string(scope),
	}
	maps.Copy(env, extra)
	return env
}
