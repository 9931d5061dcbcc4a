package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	st "github.com/stretto/stretto/strettotest"
)

func coldstart(flags *flag.FlagSet) measure {
	given := flags.String("binary", "", "the built stretto `file`; without one, it is built first")
	return func(ctx context.Context, r *run) error {
		if r.store != onSQLite {
			return errors.New("a cold start uses the embedded default; leave out -store")
		}
		dir, err := os.MkdirTemp("", "stretto-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		binary, err := findBinary(ctx, *given, dir)
		if err != nil {
			return err
		}
		server := st.NewServer(func(st.Request) st.Reply { return st.Reply{st.Text(answer)} })
		defer server.Close()
		server.DiscardRequests()
		agents, err := json.Marshal(object{
			"providers": object{"bench": object{"api": st.Anthropic, "base_url": server.BaseURL(st.Anthropic)}},
			"agents":    object{"assistant": object{"model": "bench/" + modelName}},
		})
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "agents.yaml"), agents, 0o600); err != nil {
			return err
		}

		var bare, answered, exited []float64
		for i := range r.repeat {
			version, err := launch(ctx, binary, dir, i, "version")
			if err != nil {
				return err
			}
			out, err := launch(ctx, binary, dir, i, "run", "--agents", "agents.yaml", openPrompt)
			if err != nil {
				return err
			}
			if err := checkAnswer(strings.TrimSpace(string(out.text))); err != nil {
				return err
			}
			bare, answered, exited = append(bare, version.exit), append(answered, out.first), append(exited, out.exit)
		}
		r.Add("stretto version, to exit", "ms", bare...)
		r.Add("stretto run, to the answer", "ms", answered...)
		r.AtMost("stretto run, median ms to the answer and exit", r.Add("stretto run, to exit", "ms", exited...).Median, 2000)
		return nil
	}
}

func findBinary(ctx context.Context, given, dir string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	progress("building the command")
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/stretto/stretto/cmd/stretto")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the command; run from the repository, or give -binary: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "stretto"))
}

// output is what a command printed, and the milliseconds to its first byte and to its exit.
type output struct {
	start       time.Time
	text        []byte
	first, exit float64
}

func (o *output) Write(p []byte) (int, error) {
	if len(o.text) == 0 {
		o.first = ms(time.Since(o.start))
	}
	o.text = append(o.text, p...)
	return len(p), nil
}

// launch runs the command with the nth new data folder, and none of the user's settings for Stretto or Temporal.
func launch(ctx context.Context, binary, dir string, n int, args ...string) (*output, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "STRETTO_") || strings.HasPrefix(v, "TEMPORAL_") || strings.HasPrefix(v, "OTEL_")
	})
	cmd.Env = append(cmd.Env, fmt.Sprintf("STRETTO_DATA_DIR=data-%d", n), "STRETTO_EMBEDDED_PORT=0", "STRETTO_EMBEDDED_UI_PORT=0",
		"TEMPORAL_CONFIG_FILE="+os.DevNull)
	var stderr strings.Builder
	out := &output{start: time.Now()}
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, out, &stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("stretto %s: %w\n%s", args[0], err, &stderr)
	}
	out.exit = ms(time.Since(out.start))
	return out, nil
}
