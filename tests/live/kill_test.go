package live

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// doomedVariable makes the test binary a worker that waits to be killed.
const doomedVariable = "STRETTO_LIVE_DOOMED"

type doomed struct {
	Place  place
	Target string
}

func TestMain(m *testing.M) {
	sdkworker.SetBinaryChecksum("test") // or the SDK reads this whole binary
	encoded := os.Getenv(doomedVariable)
	if encoded == "" {
		os.Exit(m.Run())
	}
	if err := serveDoomed(encoded); err != nil {
		log.Fatal(err)
	}
}

func serveDoomed(encoded string) error {
	var d doomed
	if err := json.Unmarshal([]byte(encoded), &d); err != nil {
		return err
	}
	temporal, db, err := d.Place.open(context.Background())
	if err != nil {
		return err
	}
	on := targets[slices.IndexFunc(targets, func(on target) bool { return on.name == d.Target })]
	agent := reader(stalling{on.model(nil)}, func(string) stretto.Result { return stretto.Result{Text: toolResult} })
	if _, err := startWorker(temporal, db, agent, os.Stderr); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin) // the pipe closes when the test ends, however it ends
	return err
}

// stalling stops for good, and prints a line, one chunk into the reply to a tool's result.
type stalling struct{ stretto.Model }

func (s stalling) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		for c, err := range s.Model.Stream(ctx, req) {
			if !yield(c, err) {
				return
			}
			if c.Kind == stretto.ChunkDelta && len(parts(req.Messages, stretto.PartResult)) > 0 {
				fmt.Println("stalled")
				select {}
			}
		}
	}
}

func TestATurnFinishesAfterItsWorkerIsKilledInMidReply(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		r := newRig(t)
		self, err := os.Executable()
		require.NoError(t, err)
		encoded, err := json.Marshal(doomed{r.place, on.name})
		require.NoError(t, err)
		child := exec.CommandContext(r.ctx, self)
		child.Env, child.Stderr = append(os.Environ(), doomedVariable+"="+string(encoded)), t.Output()
		_, err = child.StdinPipe()
		require.NoError(t, err)
		out, err := child.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, child.Start())
		t.Cleanup(func() { _ = child.Wait() })

		turn := r.send(client.Message{Text: question})
		_, err = bufio.NewReader(out).ReadString('\n')
		require.NoError(t, err, "the worker never came to its answer")
		require.NoError(t, child.Process.Kill())

		var wire tap
		r.start(reader(on.model(wire.client()), func(string) stretto.Result { return stretto.Result{Text: "read by the second worker"} }))
		r.complete(turn)
		assert.Equal(t, toolResult, r.stored(stretto.PartResult)[0].Text)
		accepted, _ := wire.read()
		assert.Contains(t, accepted, toolResult, "the second worker sent the first one's result")
	})
}
