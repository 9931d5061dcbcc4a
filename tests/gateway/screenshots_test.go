package gateway_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

// TestScreenshots stages an incident with a scripted model and photographs the
// console, wide and narrow, light and dark. docs/images/console.png is its wide-light.png.
func TestScreenshots(t *testing.T) {
	dir := os.Getenv("STRETTO_SCREENSHOTS")
	if dir == "" {
		t.Skip("set STRETTO_SCREENSHOTS to the absolute path of a folder for the images")
	}
	chromium := needBrowser(t)
	const ms = time.Millisecond
	tool := func(name string, takes time.Duration, opts stretto.ToolOptions) stretto.Tool {
		return stretto.NewTool(name, "Staged.", func(ctx context.Context, _ map[string]any) (string, error) {
			stretto.CallFrom(ctx).Progress("started")
			select {
			case <-time.After(takes):
			case <-ctx.Done():
			}
			return "done", ctx.Err()
		}, opts)
	}
	read, slow := stretto.ToolOptions{Effect: stretto.Read}, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 1200 * ms}
	tools := []stretto.Tool{
		tool("query_logs", 2600*ms, read), tool("read_metrics", 1900*ms, read), tool("list_deploys", 700*ms, read),
		tool("run_tests", time.Hour, slow), tool("git_bisect", time.Hour, slow),
	}
	type args = map[string]any
	model := st.Model(func(r st.Request) st.Reply {
		switch text := r.LastUserText(); {
		case strings.HasPrefix(text, "Find") && r.Step() == 0:
			return st.Reply{st.Call("git_bisect", args{"range": "v41..v42"})}
		case strings.HasPrefix(text, "Find"):
			return st.Reply{st.Text("There are **14 commits** between `v41` and `v42`. I am bisecting them in the background.")}
		case strings.HasPrefix(text, "Raise"):
			return st.Reply{
				st.SlowCall("run_agent", args{"agent": "researcher", "task": "Find the commit that slowed payments.Charge.", "label": "Find the commit", "background": true}, 300*ms, 700*ms),
				st.SlowCall("edit_file", args{
					"path": "deploy/checkout.yaml", "old_text": "payments:\n  timeout: 2s", "new_text": "payments:\n  timeout: 10s",
				}, 800*ms, 1300*ms),
			}
		case text == "Fail.":
			return st.Reply{st.Fail(400, "this model was retired")}
		case !strings.HasPrefix(text, "Checkout"):
			return st.Reply{st.Text("Done:\n\n| service | errors |\n|---|--:|\n| checkout | 212 |\n| search | 3 |\n\n- one\n- two\n\n```sh\nmake test\n```")}
		case r.Step() == 0:
			return st.Reply{
				st.Text("I'll check the logs, the metrics and the recent deploys."),
				st.SlowCall("query_logs", args{"service": "checkout"}, 200*ms, 600*ms),
				st.SlowCall("read_metrics", args{"name": "error_rate"}, 700*ms, 1300*ms),
				st.SlowCall("list_deploys", args{"since": "2h"}, 1400*ms, 2000*ms),
				st.SlowCall("run_tests", args{"suite": "payments"}, 2100*ms, 2600*ms),
				st.At(3400 * ms),
			}
		}
		return st.Reply{st.Text("The errors began two minutes after **v42** went out. All are timeouts in `payments.Charge`."), st.At(700 * ms)}
	})
	s := &stack{Env: local.Start(t, local.Options{Prices: map[string]stretto.Price{"scripted": {Input: 3, Output: 15}}, Agents: []stretto.Agent{
		{Name: "on-call", Model: model, Subagents: []string{"researcher"},
			Tools: append([]stretto.Tool{tool("edit_file", ms, stretto.ToolOptions{Approval: stretto.Always})}, tools...)},
		{Name: "researcher", Model: model, Tools: tools},
	}})}
	c := s.serve(t, gateway.Options{TemporalUI: "http://localhost:8233"})
	for _, id := range []string{"weekly-report", "ticket-1187", "search-latency"} {
		c.run(id, "Sum up the errors.").until(stretto.EventSettled)
	}
	c.run("nightly-import", "Fail.").until(stretto.EventSettled)
	c.want(202, "POST", "checkout-errors/messages", `{"text":"Checkout is failing for some customers. What happened?","scope":{"team":"payments"}}`)
	c.want(200, "PATCH", "checkout-errors", `{"title":"Checkout is failing"}`)
	c.say("checkout-errors", "Raise the timeout for now, and find the commit.")
	c.follow("checkout-errors/events").until(stretto.EventApprovalRequested)
	node(t, []string{"CHROMIUM=" + chromium, "CONSOLE=" + c.url + "/"}, "browser/screenshots.mjs", dir)
	t.Log("the images are in", dir)
}
