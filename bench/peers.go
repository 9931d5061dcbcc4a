package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	eagerPeer   = "Anthropic SDK eager"
	durablePeer = "Temporal + Vercel AI SDK"
)

// peers are other runtimes, each in a Node process that times itself.
type peers struct {
	enabled   bool
	node, dir string
}

func (p *peers) declare(flags *flag.FlagSet) {
	flags.BoolVar(&p.enabled, "peers", false, "also play Anthropic's eager tool runner and Temporal's Vercel AI SDK plugin, from npm")
	flags.StringVar(&p.node, "node", "node", "the `file` of Node 22.12 or later, for -peers")
	flags.StringVar(&p.dir, "peers-dir", filepath.Join("bench", "peers"), "the `folder` of the peers' scripts")
}

// install checks Node, and installs the locked packages if there are none.
func (p *peers) install(ctx context.Context) error {
	if !p.enabled {
		return nil
	}
	version, err := exec.CommandContext(ctx, p.node, "--version").Output()
	if err != nil {
		return fmt.Errorf("-peers needs Node; name it with -node: %w", err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(version), "v%d.%d", &major, &minor); err != nil || major < 22 || major == 22 && minor < 12 {
		return fmt.Errorf("-peers needs Node 22.12 or later, not %d.%d; name another with -node", major, minor)
	}
	if _, err := os.Stat(filepath.Join(p.dir, "package-lock.json")); err != nil {
		return fmt.Errorf("run from the repository's root, or set -peers-dir: %w", err)
	}
	if _, err := os.Stat(filepath.Join(p.dir, "node_modules", ".package-lock.json")); err == nil {
		return nil
	}
	progress("installing the peers in %s", p.dir)
	npm := exec.CommandContext(ctx, "npm", "ci", "--no-audit", "--no-fund")
	npm.Dir, npm.Stdout, npm.Stderr = p.dir, os.Stderr, os.Stderr
	if err := npm.Run(); err != nil {
		return fmt.Errorf("npm ci in %s: %w", p.dir, err)
	}
	return nil
}

var peerScripts = map[string]string{eagerPeer: "anthropic.js", durablePeer: "temporal.js"}

// start starts the named peers, if peers are enabled. The address is Temporal's.
func (p *peers) start(g *rig, baseURL, address string, names ...string) (contenders []contender, _ error) {
	if !p.enabled {
		return nil, nil
	}
	for _, name := range names {
		process, err := g.startChild(name, exec.Command(p.node, filepath.Join(p.dir, peerScripts[name]), baseURL, address))
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, contender{name, func(ctx context.Context, t task) (float64, error) { return process.ask(ctx, t.prompt) }})
	}
	return contenders, nil
}
