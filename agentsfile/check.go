package agentsfile

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
)

// check tests something outside the file that the file relies on.
type check func(context.Context) error

// Check reports, one to a line, what would keep the agents from working: a
// missing key, a base_url that does not answer, a missing program or folder, an
// MCP server that does not answer or lacks a tool that the file names. It
// starts the MCP servers, but calls no model and no tool. A server that has a
// connection for each scope is connected to if ctx has a [stretto.Caller] with its keys.
func (f *File) Check(ctx context.Context) error {
	results := make([]error, len(f.checks))
	var running sync.WaitGroup
	for i, c := range f.checks {
		running.Go(func() { results[i] = c(ctx) })
	}
	running.Wait()
	var keys []error
	for _, a := range f.Agents {
		if err := f.keyless[a.Name]; err != nil && !slices.ContainsFunc(keys, func(e error) bool { return e.Error() == err.Error() }) {
			keys = append(keys, err)
		}
	}
	return errors.Join(append(keys, results...)...)
}

// CheckKeys reports the first key that was not set, when the file was read, for
// the agent or one that it can start. The empty name means the default agent.
// It uses no network.
func (f *File) CheckKeys(agent string) error {
	agents := map[string]stretto.Agent{}
	var names []string
	for _, a := range f.Agents {
		agents[a.Name], names = a, append(names, a.Name)
	}
	if agent == "" && len(names) > 0 {
		agent = names[0]
	}
	if !slices.Contains(names, agent) {
		return errors.New(unknown("agent", agent, names))
	}
	for reached, i := []string{agent}, 0; i < len(reached); i++ {
		if err := f.keyless[reached[i]]; err != nil {
			return fmt.Errorf("agent %q uses %w", reached[i], err)
		}
		for _, name := range agents[reached[i]].Subagents {
			if !slices.Contains(reached, name) {
				reached = append(reached, name)
			}
		}
	}
	return nil
}

// addCheck has Check run c, and report its failure at key.
func (b *builder) addCheck(key *yaml.Node, c check) {
	b.file.checks = append(b.file.checks, func(ctx context.Context) error {
		if err := c(ctx); err != nil {
			return locate(b.name, faultf(key, "%v", err))
		}
		return nil
	})
}

func needProgram(key *yaml.Node, argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return faultf(key, "%s needs a program, as in [./program, argument]", key.Value)
	}
	return nil
}

// checkCommand checks the command under key, if the file has that key.
func (b *builder) checkCommand(key *yaml.Node, argv []string) error {
	if key == nil {
		return nil
	}
	b.addCheck(key, func(context.Context) error {
		_, err := exec.LookPath(b.command(argv)[0])
		if e, ok := errors.AsType[*exec.Error](err); ok {
			return fmt.Errorf("cannot run %s: %w", quote(argv[0]), e.Err)
		}
		return err
	})
	return needProgram(key, argv)
}

func (b *builder) checkFolder(key *yaml.Node, dir string) {
	if key == nil || dir == "" {
		return
	}
	b.addCheck(key, func(context.Context) error {
		if info, err := os.Stat(b.path(dir, "")); err != nil || !info.IsDir() {
			return fmt.Errorf("%s is not a folder", b.path(dir, ""))
		}
		return nil
	})
}

func (b *builder) checkAnswers(key *yaml.Node, what string, u *url.URL) {
	b.addCheck(key, func(ctx context.Context) error { return reachable(ctx, what, u) })
}

// reachable takes any HTTP response as proof of a server. It sends no key.
func reachable(ctx context.Context, what string, base *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	origin := (&url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}).String()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, origin, nil)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%s does not answer at %s: %w", what, origin, err)
	}
	return resp.Body.Close()
}
