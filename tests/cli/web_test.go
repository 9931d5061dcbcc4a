//go:build unix

package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/nodejs"
)

// shopkeeper calls the tool that a message names, and otherwise counts its answers to it.
func shopkeeper(gate <-chan struct{}) st.Script {
	var answers sync.Map
	return func(r st.Request) st.Reply {
		said, last := r.LastUserText(), r.Messages[len(r.Messages)-1]
		switch {
		case last.Role == stretto.RoleTool:
			return st.Reply{st.Text(fmt.Sprintf("got %.80s", r.Results()[0].Text))}
		case strings.Contains(said, "412 orders"):
			return st.Reply{st.Text("The report is in.")}
		case said == "hold":
			return st.Reply{st.Text("Before the gate."), st.Wait(gate), st.Text(" After it.")}
		case said == "hang":
			return st.Reply{st.Text("Never finished"), st.Wait(nil)}
		}
		for _, tool := range []string{"local_time", "sales_report", "refund"} {
			if strings.HasSuffix(said, tool) { // after a stopped turn, two messages are sent as one
				return st.Reply{st.Call(tool, `{"order":"7"}`)}
			}
		}
		count, _ := answers.LoadOrStore(said, new(atomic.Int32))
		answer := fmt.Sprintf("answer %d to %s", count.(*atomic.Int32).Add(1), said)
		for _, p := range last.Parts {
			if p.Type == stretto.PartMedia {
				answer += " with " + p.MediaType
			}
		}
		return st.Reply{st.Text(answer)}
	}
}

// The example is started by its own script, on the built command.
func TestTheWebExample(t *testing.T) {
	const example = "../../examples/web"
	nodejs.RequireClients(t)
	nodejs.RequirePackages(t, example, "esbuild", "@ai-sdk/react")
	chromium := nodejs.RequireChromium(t)
	gate := make(chan struct{})
	p := newProject(t, shopkeeper(gate))
	control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(gate) }))
	defer control.Close()

	free := listen(t)
	require.NoError(t, free.Close())
	script, err := filepath.Abs(example + "/start.js")
	require.NoError(t, err)
	started := p.launch(nil, func(c *process) {
		c.cmd = exec.Command("node", script)
		c.cmd.Stdout, c.cmd.Stderr = &c.stdout, &c.stderr
		c.cmd.Env = p.with("STRETTO_COMMAND="+binary, "PORT=0", "STRETTO_LISTEN="+free.Addr().String(), "STRETTO_DATA_DIR="+p.path("data"),
			"ANTHROPIC_BASE_URL="+p.model.BaseURL(st.Anthropic), "ANTHROPIC_API_KEY=not-a-real-key").env
	})
	defer func() {
		_ = started.cmd.Process.Signal(syscall.SIGTERM) // which it passes on, as it could not a kill
		started.wait()
	}()

	browser := exec.CommandContext(t.Context(), "node", "../node/frontends/example.mjs")
	browser.Env = append(os.Environ(), "CHROMIUM="+chromium, "CONTROL="+control.URL, "PAGE="+started.await(`The chat is at (\S+)\n`))
	out, err := browser.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
