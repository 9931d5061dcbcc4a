// Package workload holds the timings of the 16 workloads of
// cloudthinker-ai/eager-tools (MIT), and a scripted model that plays them.
package workload

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

//go:embed workloads.json
var figures []byte

// What every runtime under test must offer, return and finally be told.
const (
	Tool        = "work"
	Description = "Works for the given number of milliseconds."
	Result      = "ok"
	Answer      = "done"
)

// Arguments are the tool's.
type Arguments struct {
	MS int `json:"ms"`
}

// Workload is one message of calls. Times are in milliseconds from the request's arrival.
type Workload struct {
	Name   string `json:"name"`
	Stream int    `json:"stream_ms"`
	Ideal  int    `json:"ideal_ms"`
	Calls  []Call `json:"calls"`
}

// Call is when a call is written, and how long its tool takes.
type Call struct {
	Opens  int `json:"opens_ms"`
	Closes int `json:"closes_ms"`
	Runs   int `json:"runs_ms"`
}

// WarmUp is a short workload to play before any is timed.
var WarmUp = Workload{Name: "warm-up", Stream: 40, Ideal: 40, Calls: []Call{{0, 10, 5}, {10, 20, 5}, {20, 30, 5}}}

// Load returns the named workloads, or all of them for no names.
func Load(names ...string) ([]Workload, error) {
	var file struct{ Workloads []Workload }
	if err := json.Unmarshal(figures, &file); err != nil || len(names) == 0 {
		return file.Workloads, err
	}
	var known []string
	for _, w := range file.Workloads {
		known = append(known, w.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no workload is called %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(file.Workloads, func(w Workload) bool { return !slices.Contains(names, w.Name) }), nil
}

// Gapless closes each call as the next one opens, and the last as the message
// ends. A runtime then gains nothing by sealing a call at its own end.
func (w Workload) Gapless() Workload {
	w.Calls, w.Ideal = slices.Clone(w.Calls), w.Stream
	next := w.Stream
	for i, c := range slices.Backward(w.Calls) {
		w.Calls[i].Closes, w.Ideal, next = next, max(w.Ideal, next+c.Runs), c.Opens
	}
	return w
}

// Prompt picks the workload from a [Script], and asks a live model for the same calls.
func (w Workload) Prompt() string {
	var times []string
	for _, c := range w.Calls {
		times = append(times, strconv.Itoa(c.Runs))
	}
	return fmt.Sprintf("This is the benchmark %q. In a single message, call %s once for each of these values of ms, in order: %s. "+
		"When you have the results, answer with the one word %q.", w.Name, Tool, strings.Join(times, ", "), Answer)
}

// Script plays the workloads and [WarmUp]. It answers at once when it has every
// result, and fails otherwise, so that no runtime gains by dropping a call.
func Script(workloads []Workload) st.Script {
	byPrompt := map[string]Workload{WarmUp.Prompt(): WarmUp}
	for _, w := range workloads {
		byPrompt[w.Prompt()] = w
	}
	return func(r st.Request) st.Reply {
		w, known := byPrompt[r.LastUserText()]
		if !known {
			return st.Reply{st.Fail(http.StatusBadRequest, "the prompt is no workload's")}
		}
		if r.Step() == 0 {
			return w.reply()
		}
		results := r.Results()
		if len(results) != len(w.Calls) || slices.ContainsFunc(results, func(p stretto.Part) bool { return p.Text != Result }) {
			return st.Reply{st.Fail(http.StatusBadRequest, "a call's result is missing or wrong")}
		}
		return st.Reply{st.Text(Answer)}
	}
}

func (w Workload) reply() (reply st.Reply) {
	ms := func(n int) time.Duration { return time.Duration(n) * time.Millisecond }
	for _, c := range w.Calls {
		reply = append(reply, st.SlowCall(Tool, Arguments{c.Runs}, ms(c.Opens), ms(c.Closes)))
	}
	return append(reply, st.At(ms(w.Stream)))
}
