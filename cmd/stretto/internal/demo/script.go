package demo

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

const ms = time.Millisecond

type args = map[string]any

func script(r st.Request) st.Reply {
	switch {
	case r.Model == "researcher":
		return research(r)
	case r.Model == "tour":
		return tour(r)
	case r.Step() == 0:
		return investigate()
	}
	return conclude(r, "")
}

func investigate() st.Reply {
	return append(speak("I will look at the logs, the deploys and the settings.", 0, 200*ms),
		st.SlowCall("search_text", args{"pattern": "timeout", "path": "logs"}, 200*ms, 600*ms),
		st.SlowCall("list_directory", args{"path": "deploys"}, 700*ms, 1300*ms),
		st.SlowCall("read_file", args{"path": "config.yaml"}, 1400*ms, 2000*ms),
		st.At(2200*ms))
}

// conclude quotes the tools, so that it cannot be right unless they ran.
func conclude(r st.Request, then string) st.Reply {
	results := r.Results()
	if len(results) == 3 {
		timeouts := strings.Count(results[0].Text, "timeout waiting")
		if _, size, found := strings.Cut(results[2].Text, "pool_size: "); found && timeouts > 0 {
			return speak(fmt.Sprintf("The log has %d timeouts waiting for a database connection, and pool_size is %s.%s",
				timeouts, strings.TrimSpace(size), then), 0, 300*ms)
		}
	}
	return st.Reply{st.Fail(http.StatusBadRequest, "the demo's tools did not return what its script expects: "+r.Text())}
}

func research(r st.Request) st.Reply {
	if results := r.Results(); len(results) > 0 {
		_, change, _ := strings.Cut(results[0].Text, "14:02")
		return speak("At 14:02, **v42** changed the "+strings.TrimSpace(change)+".", 0, 400*ms)
	}
	return st.Reply{st.SlowCall("read_file", args{"path": "deploys/v42.txt"}, 100*ms, 500*ms)}
}

func tour(r st.Request) st.Reply {
	last := stretto.Part{}
	if results := r.Results(); len(results) > 0 {
		last = results[len(results)-1]
	}
	switch heard := r.LastUserText(); {
	case r.Step() == 0 && strings.Contains(heard, loadTestPassed):
		return append(speak("The load test passed with a pool of 50. Changing the setting needs your approval.", 0, 500*ms),
			st.SlowCall("write_file", args{"path": "config.yaml", "content": "pool_size: 50\n"}, 500*ms, 900*ms))
	case r.Step() == 0 && (strings.Contains(heard, "load_test") || strings.Contains(heard, "researcher")):
		return speak("Noted. Send any message to play the script again.", 0, 300*ms)
	case r.Step() == 0:
		return investigate()
	case last.Tool == "read_file":
		return append(conclude(r, " I will ask what the last deploy changed."),
			st.SlowCall("run_agent", args{"agent": "researcher", "task": "What did the last deploy change?"}, 300*ms, 700*ms))
	case last.Tool == "run_agent":
		return append(speak("The last deploy shrank the pool. I will load-test the old size.", 0, 400*ms),
			st.SlowCall("load_test", args{"pool_size": 50}, 400*ms, 700*ms))
	case last.Tool == "load_test":
		return speak("The load test is slow, so it has moved to the background. I will go on when it reports.", 0, 500*ms)
	case last.Outcome.Failed():
		return speak("I have left `config.yaml` as it is.", 0, 300*ms)
	}
	return speak("Done:\n\n- **Cause:** v42 cut the database pool from 50 to 5.\n- **Fix:** `config.yaml` has `pool_size: 50` again.", 0, 600*ms)
}
