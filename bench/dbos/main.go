// Dbos plays the turns of the throughput benchmark on DBOS: a workflow for each
// turn, and a durable step for each request and call. It answers JSON-RPC until
// its input ends. It has a module of its own, so Stretto does not depend on DBOS.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"strings"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

type agent struct {
	runtime dbos.Context
	model   anthropic.Client
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: dbos MODEL-URL DATABASE-URL")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(modelURL, databaseURL string) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	runtime, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: databaseURL, Logger: logger})
	if err != nil {
		return err
	}
	a := &agent{runtime, anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(modelURL), option.WithAPIKey("scripted"))}
	dbos.RegisterWorkflow(runtime, a.turn)
	if err := dbos.Launch(runtime); err != nil {
		return err
	}
	if err := rpc.RegisterName("child", a); err != nil {
		return err
	}
	jsonrpc.ServeConn(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	return dbos.Shutdown(runtime, time.Second)
}

// Call plays one turn.
func (a *agent) Call(prompt string, reply *struct{ Text string }) error {
	handle, err := dbos.RunWorkflow(a.runtime, a.turn, prompt)
	if err == nil {
		reply.Text, err = handle.GetResult()
	}
	return err
}

func (a *agent) turn(ctx dbos.Context, prompt string) (string, error) {
	for messages := []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))}; ; {
		blocks, err := dbos.RunAsStep(ctx, func(ctx context.Context) ([]block, error) { return a.request(ctx, messages) })
		if err != nil {
			return "", err
		}
		if last := blocks[len(blocks)-1]; last.ID == "" {
			return last.Text, nil
		}
		var calls, results []anthropic.ContentBlockParamUnion
		running := make([]<-chan dbos.StepOutcome[string], len(blocks))
		for i, b := range blocks {
			calls = append(calls, anthropic.NewToolUseBlock(b.ID, b.Input, b.Name))
			if running[i], err = dbos.Go(ctx, lookup); err != nil {
				return "", err
			}
		}
		for i, b := range blocks {
			outcome := <-running[i]
			if outcome.Err != nil {
				return "", outcome.Err
			}
			results = append(results, anthropic.NewToolResultBlock(b.ID, outcome.Result, false))
		}
		messages = append(messages, anthropic.NewAssistantMessage(calls...), anthropic.NewUserMessage(results...))
	}
}

// block is what is kept of a reply's text or call.
type block struct {
	Text, ID, Name string
	Input          json.RawMessage
}

func (a *agent) request(ctx context.Context, messages []anthropic.MessageParam) (blocks []block, _ error) {
	schema := anthropic.ToolInputSchemaParam{Properties: map[string]any{"key": map[string]string{"type": "integer"}}}
	stream := a.model.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: "scripted", MaxTokens: 1024, Messages: messages, Tools: []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(schema, "lookup")},
	})
	defer stream.Close()
	var reply anthropic.Message
	for stream.Next() {
		if err := reply.Accumulate(stream.Current()); err != nil {
			return nil, err
		}
	}
	for _, b := range reply.Content {
		blocks = append(blocks, block{b.Text, b.ID, b.Name, b.Input})
	}
	return blocks, stream.Err()
}

func lookup(context.Context) (string, error) { return strings.Repeat("value ", 32), nil }
