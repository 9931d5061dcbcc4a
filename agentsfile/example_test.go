package agentsfile_test

import (
	"context"
	"fmt"
	"log"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
)

// A file can name a tool that is written in Go, and set its policy.
func ExampleParse() {
	type Order struct {
		ID string `json:"id"`
	}
	refund := stretto.NewTool("refund", "Refund an order.",
		func(_ context.Context, order Order) (string, error) { return "refunded " + order.ID, nil },
		stretto.ToolOptions{})

	file, err := agentsfile.Parse("agents.yaml", []byte(`
tools:
  refund: {approval: true}
agents:
  support: {model: ollama/qwen3, tools: [refund, read_file]}
`), agentsfile.Options{Tools: []stretto.Tool{refund}})
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	for _, tool := range file.Agents[0].Tools {
		fmt.Println(tool.Name, "needs approval:", tool.Approval != nil)
	}
	// Output:
	// refund needs approval: true
	// read_file needs approval: false
}
