package main

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
)

const serverName = "mcp-server-filesystem"

type write struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// Under the MCP server's name, the test binary stands in for it.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != serverName {
		os.Exit(m.Run())
	}
	server := mcp.NewServer(&mcp.Implementation{Name: serverName}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "write_file"},
		func(_ context.Context, _ *mcp.CallToolRequest, in write) (*mcp.CallToolResult, any, error) {
			return nil, nil, os.WriteFile(in.Path, []byte(in.Content), 0o600)
		})
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func TestASlowBuildIsOffloadedAndItsResultWakesTheAgent(t *testing.T) {
	dir, bin := t.TempDir(), t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	if err := os.Symlink(self, filepath.Join(bin, serverName)); err != nil {
		t.Skip("the stand-in server needs a symbolic link:", err)
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	definition, err := os.ReadFile("agents.yaml")
	require.NoError(t, err)
	t.Chdir(dir)
	// This build lasts until the test lets it finish.
	require.NoError(t, os.Mkdir("project", 0o700))
	require.NoError(t, os.WriteFile("project/build.sh", []byte("until [ -e finish ]; do sleep 0.05; done; sh greet.sh"), 0o600))

	file, err := agentsfile.Parse("agents.yaml", definition, agentsfile.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	file.Agents[0].Model = strettotest.Model(func(r strettotest.Request) strettotest.Reply {
		switch {
		case len(r.Messages) == 1:
			return strettotest.Reply{
				strettotest.Call("files_write_file", write{Path: "greet.sh", Content: "echo Hello, world"}),
				strettotest.Call("build", nil),
			}
		case r.Step() == 1:
			return strettotest.Reply{strettotest.Text("The build is running.")}
		case strings.Contains(r.LastUserText(), "Hello, world"):
			return strettotest.Reply{strettotest.Text("Fixed.")}
		}
		return strettotest.Reply{strettotest.Text("Not fixed: " + r.Text())}
	})
	env := local.Start(t, local.Options{Agents: file.Agents, Limits: file.Limits})

	turn, err := env.Client.Send(t.Context(), "change-1", client.Message{Text: "Fix the typo."})
	require.NoError(t, err)
	answer, err := turn.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "The build is running.", answer.Text)

	require.NoError(t, os.WriteFile("project/finish", nil, 0o600))
	answer, err = turn.WaitSettled(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "Fixed.", answer.Text)
	assert.Equal(t, 2, answer.Turn)
}
