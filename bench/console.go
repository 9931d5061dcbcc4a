package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
)

// ranTurns is how many of a conversation's last turns really run. It is more than the console opens with.
const ranTurns = 25

func console(flags *flag.FlagSet) measure {
	base := flags.Int("turns", 300, "the turns at 1×")
	chromium := flags.String("chromium", "chromium", "the browser's `file`")
	script := flags.String("script", "tests/gateway/browser/open.mjs", "the `file` that drives it, after npm ci in tests/node")
	return func(ctx context.Context, r *run) error {
		browser, err := exec.LookPath(*chromium)
		if err != nil {
			return err
		}
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		if err := g.work(stretto.Limits{}, nil, stretto.Agent{Name: "console", Model: adapter(g.serve(shapeOrSummary)), Tools: []stretto.Tool{lookup}}); err != nil {
			return err
		}
		sizes := []int{*base, *base * 10}
		args := []string{*script, strconv.Itoa(r.repeat)}
		for _, turns := range sizes {
			progress("making %d turns", turns)
			id, err := g.longConversation(ctx, turns)
			if err != nil {
				return err
			}
			args = append(args, fmt.Sprintf("%s=%d", id, turns))
		}
		quiesce(ctx)

		server := httptest.NewServer(gateway.New(g.client, gateway.Options{}))
		defer server.Close()
		cmd := exec.CommandContext(ctx, "node", args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CHROMIUM="+browser, "CONSOLE="+server.URL+"/"), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("running %s: %w", *script, err)
		}
		var times [2][]float64
		if err := json.Unmarshal(out, &times); err != nil {
			return err
		}
		median := func(i int) float64 {
			return r.Add(fmt.Sprintf("%d turns: navigation to the last turn drawn", sizes[i]), "ms", times[i]...).Median
		}
		small, large := median(0), median(1)
		r.AtMost("time to open, 10× over 1×", large/small, 1.25)
		return nil
	}
}

// shapeOrSummary also answers the request for a summary that so long a conversation causes.
func shapeOrSummary(r st.Request) st.Reply {
	if r.LastUserText() != fmt.Sprintf(shapePrompt, 1, 1) {
		return st.Reply{st.Text("Every turn looked one thing up.")}
	}
	return shapeScript(r)
}

// longConversation has turns of one call each. All but the last are imported copies of one that ran.
func (g *rig) longConversation(ctx context.Context, turns int) (string, error) {
	sample, id, prompt := g.newID(), g.newID(), fmt.Sprintf(shapePrompt, 1, 1)
	if err := g.ask(ctx, sample, prompt); err != nil {
		return "", err
	}
	one, err := g.client.Transcript(ctx, sample, client.Page{})
	if err != nil {
		return "", err
	}
	var history client.Import
	for turn := range turns - ranTurns {
		for _, m := range one.Messages {
			m.Turn, m.ID = turn+1, ""
			history.Messages = append(history.Messages, m)
		}
	}
	if _, err := g.client.Import(ctx, id, history); err != nil {
		return "", err
	}
	for range min(turns, ranTurns) {
		if err := g.ask(ctx, id, prompt); err != nil {
			return "", err
		}
	}
	return id, nil
}
