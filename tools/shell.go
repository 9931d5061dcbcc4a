package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/proc"
	"github.com/stretto/stretto/internal/secret"
)

// ShellOptions configures [RunShell].
type ShellOptions struct {
	// Shell is the program and arguments that the command is appended to. The
	// default is /bin/sh -c, and PowerShell on Windows. Name a sandbox here,
	// such as docker exec BOX sh -c, to confine the commands.
	Shell []string
	// Dir, Env and MaxResultBytes are as in [CommandOptions].
	Dir            string
	Env            map[string]string
	MaxResultBytes int
}

type shellArguments struct {
	Command string `json:"command" jsonschema:"The command line."`
}

// RunShell returns run_shell, a write that can do whatever the worker's user
// can. Every call needs approval, unless the tool's Approval is changed.
func RunShell(opts ShellOptions) stretto.Tool {
	if len(opts.Shell) == 0 {
		opts.Shell = []string{"/bin/sh", "-c"}
		if runtime.GOOS == "windows" {
			opts.Shell = []string{"powershell", "-NoProfile", "-NonInteractive", "-Command"}
		}
	}
	tool := stretto.NewTool("run_shell",
		"Run a shell command and return its output. It has no input, and whatever it leaves running is ended when it exits.",
		opts.run, stretto.ToolOptions{Effect: stretto.Write, Approval: stretto.Always})
	tool.Secrets = secret.Among(opts.Env)
	return tool
}

func (o ShellOptions) run(ctx context.Context, in shellArguments) (string, error) {
	if strings.TrimSpace(in.Command) == "" {
		return "", errors.New("the command is empty")
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var output bytes.Buffer
	progress := &progress{call: stretto.CallFrom(ctx)}
	defer progress.flush()

	cmd := proc.Command(ctx, append(slices.Clip(o.Shell), in.Command), o.Dir, callEnv(ctx, o.Env))
	cmd.Stdout = &capped{to: io.MultiWriter(&output, progress), limit: resultLimit(o.MaxResultBytes), stop: stop}
	cmd.Stderr = cmd.Stdout // one pipe keeps the two in order
	err := runProcess(ctx, cmd)
	switch {
	case err == nil:
		return cmp.Or(validText(output.String()), "[No output.]"), nil
	case ctx.Err() != nil:
		var last proc.Tail
		_, _ = output.WriteTo(&last)
		return "", withOutput(err, last.String())
	}
	return "", withOutput(err, validText(output.String()))
}
