package stretto_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/stretto/stretto"
)

func ExampleNewTool() {
	type Place struct {
		City string `json:"city" jsonschema:"in English"`
	}
	type Report struct {
		City    string `json:"city"`
		Celsius int    `json:"celsius"`
	}
	weather := stretto.NewTool("weather", "Current weather for a city.",
		func(_ context.Context, in Place) (Report, error) { return Report{City: in.City, Celsius: 7}, nil },
		stretto.ToolOptions{Effect: stretto.Read})
	fmt.Println(string(weather.Schema))

	result, err := weather.Run(context.Background(), json.RawMessage(`{"city":"Oslo"}`))
	fmt.Println(result.Text, err)
	// Output:
	// {"type":"object","properties":{"city":{"type":"string","description":"in English"}},"required":["city"],"additionalProperties":false}
	// {"city":"Oslo","celsius":7} <nil>
}

// Refunds over 100 wait for a decision.
func ExampleWhen() {
	type Refund struct {
		Amount int `json:"amount"`
	}
	options := stretto.ToolOptions{
		Approval:       stretto.When(func(_ context.Context, r Refund) bool { return r.Amount > 100 }),
		ApprovalExpiry: 72 * time.Hour,
	}

	for _, arguments := range []string{`{"amount":100}`, `{"amount":101}`, `{"amount":"all"}`} {
		call := stretto.Call{Arguments: json.RawMessage(arguments)}
		fmt.Println(arguments, options.Approval(context.Background(), call))
	}
	// Output:
	// {"amount":100} false
	// {"amount":101} true
	// {"amount":"all"} true
}

// This hook, for [stretto.Agent.Hooks], keeps free plans from exporting, and
// internal host names from the model.
func ExampleHook() {
	policy := stretto.Hook{
		Before: func(_ context.Context, call stretto.Call) (stretto.Verdict, error) {
			if call.Tool == "export" && call.Scope["plan"] == "free" {
				return stretto.Verdict{Deny: "exports need a paid plan"}, nil
			}
			return stretto.Verdict{}, nil
		},
		After: func(_ context.Context, _ stretto.Call, result stretto.Result) (stretto.Result, error) {
			result.Text = strings.ReplaceAll(result.Text, "db1.internal", "the database")
			return result, nil
		},
		Unordered: true, // without this, the agent's calls run one at a time
	}

	ctx, call := context.Background(), stretto.Call{Tool: "export", Scope: stretto.Scope{"plan": "free"}}
	verdict, _ := policy.Before(ctx, call)
	fmt.Println(verdict.Deny)
	result, _ := policy.After(ctx, call, stretto.Result{Text: "db1.internal is busy"})
	fmt.Println(result.Text)
	// Output:
	// exports need a paid plan
	// the database is busy
}

func ExampleCallFrom() {
	export := stretto.NewTool("export", "Export the tenant's orders.",
		func(ctx context.Context, _ struct{}) (string, error) {
			call := stretto.CallFrom(ctx)
			call.Progress("reading the orders of " + call.Scope["tenant"])
			return "wrote " + call.IdempotencyKey + ".csv", nil // a repeat writes the same file
		}, stretto.ToolOptions{Effect: stretto.Idempotent})

	// A worker supplies the call. A test of the tool alone uses WithCall.
	ctx := stretto.WithCall(context.Background(), stretto.Call{
		Scope:          stretto.Scope{"tenant": "acme"},
		IdempotencyKey: "key-1",
		OnProgress:     func(text string) { fmt.Println("progress:", text) },
	})
	result, err := export.Run(ctx, json.RawMessage(`{}`))
	fmt.Println(result.Text, err)
	// Output:
	// progress: reading the orders of acme
	// wrote key-1.csv <nil>
}

func ExampleLimits_Or() {
	limits := stretto.Limits{MaxSteps: 20}.Or(stretto.DefaultLimits())
	fmt.Println(limits.MaxSteps, limits.OffloadAfter)
	// Output: 20 10s
}
