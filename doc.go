// Package stretto runs LLM agents on Temporal. It starts each tool while the
// model is still writing the next call. A crash at any moment loses no
// acknowledged message or stored result, and never repeats a write.
//
// This package defines agents, tools, messages and events. It imports neither
// Temporal nor a vendor's SDK.
//
// # Define an agent
//
// [NewTool] makes a tool of a Go function, and infers its schema from the
// function's argument:
//
//	weather := stretto.NewTool("weather", "Current weather for a city.",
//		func(ctx context.Context, in Place) (Report, error) { ... },
//		stretto.ToolOptions{Effect: stretto.Read})
//
//	assistant := stretto.Agent{
//		Name:  "assistant",
//		Model: anthropic.New("claude-sonnet-5-5"),
//		Tools: []stretto.Tool{weather},
//	}
//
// [ActivityTool] and [WorkflowTool] make tools of what a team already runs on
// Temporal. An [ExternalTool] is answered by a client.
//
// # Run it
//
// Package worker is a plugin for a Temporal worker. Temporal schedules and
// supervises the work, and a store (SQLite or PostgreSQL) is its record:
//
//	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: []stretto.Agent{assistant}})
//	w := sdkworker.New(temporal, "agents", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
//
// # Talk to it
//
// A conversation has an id that the caller picks, and runs one turn at a time.
// Its [Event] log can be read from any point, during the turn or long after:
//
//	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "agents"})
//	turn, err := agents.Send(ctx, "trip-42", client.Message{Text: "Is it raining in Oslo?"})
//	for event, err := range turn.Events(ctx) { ... }
//	answer, err := turn.Wait(ctx)
//
// A workflow uses workflows.Run instead, and package gateway serves HTTP.
//
// # Effects
//
// A call seals when its arguments are complete. Its tool's [Effect] decides
// what happens then:
//
//   - A [Read] starts at once, overlaps neighbouring reads, and runs again if its
//     worker dies.
//   - An [Idempotent] call starts at once, alone, and runs again with the same
//     [Call.IdempotencyKey].
//   - A [Write], the default, starts when the model's message has ended normally,
//     alone. If its worker dies, the model is told [OutcomeUnknown].
//
// A call waits for every earlier one that it may not overlap, so a read after a
// write sees the write.
//
// # Scope, approvals and hooks
//
// The caller gives a conversation a [Scope], such as a tenant, which tools read
// with [CallFrom] and the model cannot change. [ToolOptions.Approval] makes the
// calls that it picks wait for a decision, for days if need be; see [When]. A
// [Hook] may amend or deny any call, and amend its result.
//
// # Background work
//
// A call that outlasts [Limits.OffloadAfter] carries on as a [Task] while the
// turn proceeds, and its result reaches the model later. [Agent.Subagents] are
// tasks too, each with a transcript of its own.
//
// # Packages
//
//	worker             the Temporal plugin
//	client             send messages, read events, decide approvals, manage tasks
//	workflows          run an agent from a workflow
//	gateway            the HTTP API and the console
//	model/...          anthropic, openai and gemini
//	store/...          sqlite and postgres
//	tools, tools/mcp   file, HTTP and command tools; MCP servers
//	agentsfile         agents from a YAML file
//	strettotest        a scripted model
//	strettotest/local  a Temporal server, store and worker inside a test
package stretto
