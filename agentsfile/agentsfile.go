// Package agentsfile reads agents, their models and their tools from a YAML or
// JSON file.
//
//	file, err := agentsfile.Load("agents.yaml", agentsfile.Options{Tools: []stretto.Tool{refund}})
//	defer file.Close()
//
// Reading a file starts no program and opens no connection. A fault in it is
// reported with the file's name, the line and the nearest valid name.
// agents.schema.json, in this folder, describes the format to editors.
package agentsfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/stretto/stretto"
)

// Options is what the program adds to a file.
type Options struct {
	// Tools are tools written in Go, which the file may name. One that has a
	// built-in tool's name takes its place.
	Tools []stretto.Tool
	// Agents names agents written in Go, which the file may name as subagents.
	Agents []string
	// Model, as PROVIDER/MODEL, replaces every agent's model and fallbacks.
	Model string
	// Root is the folder of the file tools and run_shell. The default is the
	// working directory.
	Root string
}

// File is an agents file that has been read. Close it to end its MCP servers.
type File struct {
	// Agents are in the file's order. The first that is not internal is the default.
	Agents []stretto.Agent
	// Limits holds the limits that the file sets. The others are zero.
	Limits stretto.Limits
	// Channels are in the file's order.
	Channels []Channel
	// Prices and Quotas are for the worker's options.
	Prices map[string]stretto.Price
	Quotas []stretto.Quota

	servers  map[string]*server
	keyless  map[string]error // by agent: a key that one of its models lacks
	checks   []check
	webhooks []madeWebhook
}

const maxFileBytes = 4 << 20

// Load reads the file at path.
func Load(path string, opts Options) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("agents file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("agents file: %w", err)
	}
	return Parse(path, data, opts)
}

// Parse reads data as if it were the file called name: errors carry that name,
// and relative paths start from its folder.
func Parse(name string, data []byte, opts Options) (*File, error) {
	f, err := parse(name, data, opts)
	return f, locate(name, err)
}

func parse(name string, data []byte, opts Options) (*File, error) {
	if len(data) > maxFileBytes {
		return nil, faultAt(1, "the file is larger than %d MiB", maxFileBytes>>20)
	}
	root, err := readTree(data)
	if err != nil {
		return nil, err
	}
	b := &builder{opts: opts, name: name}
	if err := decode(root, root, reflect.ValueOf(&b.spec).Elem(), field{name: "the file"}); err != nil {
		return nil, err
	}
	if b.dir, err = filepath.Abs(filepath.Dir(name)); err != nil {
		return nil, err
	}
	if b.opts.Root, err = filepath.Abs(opts.Root); err != nil {
		return nil, err
	}
	return b.build()
}

const defaultFile = `
agents:
  assistant:
    description: Answers questions about the files in a folder.
    instructions: >-
      You are a helpful assistant that can read the files in the user's folder.
      Ask for independent reads in one message, since they run at the same time.
      Name the files that your answer rests on.
    tools: [read_file, list_directory, search_text]
`

// Default returns the agent for when there is no file: "assistant", with the
// read-only file tools. Its model is opts.Model, or else that of the first
// vendor whose key is set.
func Default(opts Options) (*File, error) {
	for _, v := range vendors {
		if opts.Model == "" && anySet(v.keys) {
			opts.Model = v.name + "/" + v.model
		}
	}
	if opts.Model == "" {
		return nil, errors.New("no API key: set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY,\n" +
			"or name a local model, as in --model ollama/qwen3")
	}
	return Parse("built-in agent", []byte(defaultFile), opts)
}

// Close ends the connections to the file's MCP servers, and their processes.
func (f *File) Close() error {
	var closing sync.WaitGroup
	for _, s := range f.servers {
		closing.Go(func() { s.Close() })
	}
	closing.Wait()
	return nil
}
