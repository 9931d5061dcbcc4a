//go:build unix

package crash

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/nodejs"
)

// Each published client keeps one stream open while a worker is killed in the
// middle of the model's message, and the next in the middle of a write.
func TestFrontEndsOutliveKilledWorkers(t *testing.T) {
	nodejs.RequireClients(t)
	onEachStore(t, func(t *testing.T, s setup) {
		var killed atomic.Bool
		s.script = func(r st.Request) st.Reply {
			switch {
			case !killed.Load():
				return st.Reply{st.Reasoning("A false thought"), st.Text("A false start"), st.Wait(nil)}
			case r.Step() == 0:
				return st.Reply{st.Text("The second attempt."), st.Call("write", work{Marker: r.LastUserText(), Held: true})}
			}
			return done
		}
		c := newCluster(t, s)
		worker := c.startWorker()
		api := httptest.NewServer(gateway.New(c.client, gateway.Options{}))
		defer api.Close()
		seen := make(chan struct{}, 1)
		control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { seen <- struct{}{} }))
		defer control.Close()

		script := exec.CommandContext(c.ctx, "node", "../node/frontends/killed.mjs")
		script.Env = append(os.Environ(), "GATEWAY="+api.URL, "CONTROL="+control.URL)
		var (
			out []byte
			err error
		)
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			out, err = script.CombinedOutput()
		}()
		select {
		case <-seen:
		case <-exited:
			t.Fatalf("the script ended early: %v\n%s", err, out)
		}
		worker.kill()
		killed.Store(true)
		worker = c.startWorker()
		c.awaitRun("aisdk", 1)
		c.awaitRun("agui", 1)
		worker.kill()
		c.startWorker()

		<-exited
		require.NoError(t, err, "%s", out)
		require.Len(t, c.runs("aisdk"), 1)
		require.Len(t, c.runs("agui"), 1)
	})
}
