//go:build unix

package crash

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/channel/webhook"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/tests/internal/crew"
)

const (
	webhookSecret = "whsec_dGhlIGtleSBvZiB0aGUgY3Jhc2ggaGFybmVzcw=="
	webhookFile   = "webhook" // in the cluster's folder, with the receiver's URL
	// The receiver refuses one request in this many.
	refuseEvery = 50
)

// serveWorker is a worker that also runs the cluster's webhook, if it has one. That
// cannot be in package crew, which the last release compiles too.
func serveWorker(r role) error {
	url, err := os.ReadFile(filepath.Join(r.Dir, webhookFile))
	if err != nil {
		return crew.Serve(r)
	}
	hook, err := webhook.New(webhook.Options{Name: "crash", URL: string(url), Secret: webhookSecret, Subagents: true})
	if err != nil {
		return err
	}
	db, err := crew.OpenStore(context.Background(), r.Store)
	if err != nil {
		return err
	}
	defer db.Close()
	stop, err := follow.Start(context.Background(), follow.Options{Store: db, Followers: []follow.Follower{hook}, Lease: r.Limits.DeadWorkerTimeout})
	if err != nil {
		return err
	}
	defer stop()
	return crew.Serve(r)
}

// receiver takes a webhook of every event, and outlasts every fault.
type receiver struct {
	*cluster
	verifier *standardwebhooks.Webhook

	mu                sync.Mutex
	requests, repeats int
	taken             map[eventKey]delivery
	ids               map[string]bool
}

// eventKey tells an event from any other, whichever life of its conversation it is of.
type eventKey struct {
	log       string
	seq, time int64
}

type delivery struct {
	id    string
	order int
	event stretto.Event
}

// newReceiver comes before the workers that are to send to it.
func newReceiver(c *cluster) *receiver {
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	require.NoError(c, err)
	r := &receiver{cluster: c, verifier: verifier, taken: map[eventKey]delivery{}, ids: map[string]bool{}}
	server := httptest.NewServer(r)
	c.Cleanup(server.Close)
	require.NoError(c, os.WriteFile(filepath.Join(c.dir, webhookFile), []byte(server.URL), 0o600))
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var p webhook.Payload
	body, err := io.ReadAll(req.Body)
	if err != nil { // its sender has been killed
		return
	}
	assert.NoError(r, r.verifier.VerifyIgnoringTimestamp(body, req.Header))
	assert.NoError(r, json.Unmarshal(body, &p))
	id := req.Header.Get(standardwebhooks.HeaderWebhookID)
	key := eventKey{strings.TrimSuffix(p.Conversation+"/"+strings.ReplaceAll(p.Subagent, ".", "/"), "/"), p.Seq, p.Time.UnixMicro()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.requests++; r.requests%refuseEvery == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if before, repeated := r.taken[key]; repeated {
		r.repeats++
		assert.Equal(r, before.id, id, "the id of %v", key)
	} else {
		assert.False(r, r.ids[id], "%v has the id of another event", key)
		r.taken[key], r.ids[id] = delivery{id, r.requests, p.Event}, true
	}
}

// check waits until every event of every log has been taken, and checks that each was first taken in its order.
func (r *receiver) check(f *findings) {
	ctx, cancel := context.WithTimeout(r.ctx, patience/2)
	defer cancel()
	for id, record := range f.records {
		order := 0
		for _, e := range record.Events {
			var (
				got   delivery
				found bool
			)
			err := poll(ctx, 100*time.Millisecond, func() error {
				r.mu.Lock()
				defer r.mu.Unlock()
				if got, found = r.taken[eventKey{id, e.Seq, e.Time.UnixMicro()}]; !found && !e.Copied {
					return fmt.Errorf("the webhook never got event %d", e.Seq)
				}
				return nil
			})
			if err != nil {
				f.breach(id, "%v", err)
				break
			}
			if found && (got.order < order || got.event.Type != e.Type || got.event.Text != e.Text) {
				f.breach(id, "the webhook got event %d out of order, or as %+v", e.Seq, got.event)
			}
			order = max(order, got.order)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Logf("the webhook took %d events, and %d repeats", len(r.taken), r.repeats)
}
