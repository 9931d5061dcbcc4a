//go:build unix

package crash

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

// job is the text of a message, from a user or to a subagent. Its name is unique.
func job(name string) string { return "[job " + name + "]" }

var (
	jobPattern      = regexp.MustCompile(`\[job ([^\]]+)\]`)
	subagentPattern = regexp.MustCompile(`^\{"task":"(t\d+)","state":"(?:accepted|completed)"`)
	livePattern     = regexp.MustCompile(`^\{"task":"(t\d+)","state":"(?:accepted|running)"`)
)

// dice are the same for the same seed and name, in whatever order they are asked for.
func dice(seed uint64, name string) *rand.Rand {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name))
	return rand.New(rand.NewPCG(seed, h.Sum64()))
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

// workload is a model that gives each job a random mix of calls. A reply depends
// only on the transcript, so a step that is asked twice has the same markers twice,
// and a write that was forgotten with its message shows in the ledger as a repeat.
type workload struct {
	seed uint64
	// cuts is how many of the next streams to break, and cut how many were.
	cuts, cut atomic.Int64
	team      bool // some calls are a team's own activities
	// holds has a channel for each job that is to be stopped. Its turn cannot end until that is closed.
	holds sync.Map
	// mixed has the jobs whose requests held something of another life.
	mixed sync.Map
}

// heldSuffix names a held job's subagent and its write. Its offloaded read has the job's own name.
const heldSuffix = "-held"

// position is where a transcript stands.
type position struct {
	job             string // the latest
	step            int    // replies since then
	subagents, live []string
}

func locate(r st.Request) (at position) {
	for _, m := range r.Messages {
		if m.Role == stretto.RoleAssistant {
			at.step++
			continue
		}
		for _, p := range m.Parts {
			for _, found := range jobPattern.FindAllStringSubmatch(p.Text, -1) {
				at.job, at.step, at.live = found[1], 0, nil
			}
			if found := subagentPattern.FindStringSubmatch(p.Text); found != nil {
				at.subagents = append(at.subagents, found[1])
			}
			if found := livePattern.FindStringSubmatch(p.Text); found != nil {
				at.live = append(at.live, found[1])
			}
		}
	}
	return at
}

func (w *workload) script(r st.Request) st.Reply {
	at := locate(r)
	name := fmt.Sprintf("%s.%d", at.job, at.step)
	rng := dice(w.seed, name)
	pause := func() st.Action {
		d := between(rng, 5*time.Millisecond, 60*time.Millisecond)
		return st.Do(func(ctx context.Context) { sleep(ctx, d) })
	}
	if strayLife(r.Text(), lifeOf(at.job)) != "" {
		w.mixed.Store(at.job, true)
	}
	reply := st.Reply{st.Text("Let me see. "), pause()}
	if hold, held := w.holds.Load(strings.TrimSuffix(at.job, heldSuffix)); held {
		if at.step > 0 || r.Instructions == scout {
			return append(reply, st.Wait(hold.(chan struct{})), st.Text("[answer "+name+"]"))
		}
		return append(reply, st.Call("slow_read", work{Marker: at.job, Held: true}), runAgent(scout, at.job+heldSuffix, true),
			pick(rng, st.Call("write", work{Marker: at.job + heldSuffix, Held: true}), w.randomCall(rng, r.Instructions, name, at)),
			w.randomCall(rng, r.Instructions, name+".0", at))
	}
	if steps := 1 + dice(w.seed, at.job).IntN(3)/2; at.step >= steps {
		return w.maybeCut(rng, append(reply, st.Text("[answer "+name+"]"), pause()))
	}
	if len(at.live) > 0 && rng.IntN(2) == 0 {
		reply = append(reply, st.Call("wait_tasks", map[string]any{"tasks": at.live}), pause())
	}
	for i := range 1 + rng.IntN(3) {
		reply = append(reply, w.randomCall(rng, r.Instructions, fmt.Sprintf("%s.%d", name, i), at), pause())
	}
	return w.maybeCut(rng, reply)
}

func (w *workload) randomCall(rng *rand.Rand, agent, marker string, at position) st.Action {
	in := work{Marker: marker, Millis: rng.IntN(120)}
	slow := work{Marker: marker, Millis: pick(rng, 45+rng.IntN(10), 200+rng.IntN(400), 200+rng.IntN(1300))}
	n, background := rng.IntN(100), rng.IntN(2) == 0
	switch {
	case n < 5:
		return st.Call("slow_read", slow)
	case n < 35 || agent == scout:
		return st.Call("read", in)
	case w.team && n < 38:
		return st.Call("team_put", pick(rng, in, slow))
	case w.team && n < 42:
		return st.Call("team_write", pick(rng, in, slow))
	case n < 47:
		return st.Call("put", in)
	case n < 51:
		return st.Call("slow_put", slow)
	case n < 72:
		return st.Call("write", work{Marker: marker, Millis: pick(rng, in.Millis, in.Millis, 400)})
	case n < 79:
		return st.Call("slow_write", slow)
	case n < 87:
		return st.Call("guarded_write", in)
	case n < 94 && len(at.subagents) > 0:
		return st.Call("continue_agent", map[string]any{"task": pick(rng, at.subagents...), "message": job(marker), "background": background})
	case agent == builder:
		return runAgent(scout, marker, background)
	}
	return runAgent(pick(rng, scout, builder), marker, background)
}

func runAgent(agent, name string, background bool) st.Action {
	return st.Call("run_agent", map[string]any{"agent": agent, "task": job(name), "background": background})
}

func (w *workload) maybeCut(rng *rand.Rand, reply st.Reply) st.Reply {
	if left := w.cuts.Load(); left == 0 || !w.cuts.CompareAndSwap(left, left-1) {
		return reply
	}
	w.cut.Add(1)
	return append(reply[:1+rng.IntN(len(reply))], pick(rng,
		st.Reply{st.Break()},
		st.Reply{st.PartialCall("read", `{"marker":"cut`), st.Break()},
		st.Reply{st.StreamError("overloaded")},
		st.Reply{st.Fail(http.StatusServiceUnavailable, "unavailable")})...)
}
