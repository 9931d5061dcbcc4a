package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

// A mode is how much a worker does without Temporal.
const (
	modeOff    = "off"
	modeAhead  = "ahead"
	modeInline = "inline"
)

var labels = map[string]string{
	modeOff: "run_ahead off", modeAhead: "run_ahead on", modeInline: "run_ahead on, inline reads",
	loopBare: "bare Temporal loop", loopDBOS: "DBOS Go",
}

// workIn starts a worker whose one agent is in a mode.
func (g *rig) workIn(mode string, limits stretto.Limits, model stretto.Model, tool stretto.Tool) error {
	limits.RunAhead, tool.Inline = new(mode == modeAhead || mode == modeInline), mode == modeInline
	return g.work(limits, bareLoop{model, tool}.register, stretto.Agent{Name: mode, Model: model, Tools: []stretto.Tool{tool}})
}

// branchIn is a branch with such a worker.
func (g *rig) branchIn(ctx context.Context, mode string, limits stretto.Limits, model stretto.Model, tool stretto.Tool) (*rig, error) {
	h, err := g.branch(ctx, nil)
	if err != nil {
		return nil, err
	}
	return h, h.workIn(mode, limits, model, tool)
}

// choice is a flag that names some of the known values.
type choice struct{ known, chosen []string }

// choose declares a choice, by default of all.
func choose(flags *flag.FlagSet, name, usage string, known ...string) *choice {
	c := &choice{known, known}
	flags.Var(c, name, usage)
	return c
}

func (c *choice) String() string { return strings.Join(c.chosen, ",") }
func (c *choice) Get() any       { return c.chosen }

func (c *choice) Set(s string) error {
	names := list(s)
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(c.known, name) }) {
		return fmt.Errorf("choose among %s", strings.Join(c.known, ", "))
	}
	c.chosen = slices.DeleteFunc(slices.Clone(c.known), func(name string) bool { return !slices.Contains(names, name) })
	return nil
}
