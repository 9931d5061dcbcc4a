package view_test

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
)

type event = stretto.Event

// terminal keeps what a person would see.
type terminal struct{ rows []string }

var redraw = regexp.MustCompile(`^(?:\x1b\[(\d+)A)?\r\x1b\[J`)

func (t *terminal) Write(p []byte) (int, error) {
	m := redraw.FindSubmatch(p)
	up, _ := strconv.Atoi(string(m[1]))
	rows := strings.Split(string(p[len(m[0]):]), "\r\n")
	t.rows = append(t.rows[:len(t.rows)-up], rows[:len(rows)-1]...)
	return len(p), nil
}

func onTerminal() (*terminal, *view.Progress) {
	t := &terminal{}
	return t, view.NewProgress(screen.Sized(t, func() (int, int) { return 120, 40 }))
}

func show(p *view.Progress, events ...event) {
	for _, e := range events {
		p.Show(e)
	}
}

var (
	start    = time.Unix(1e9, 0)
	sealed   = event{Type: stretto.EventToolSealed, Call: "c1", Tool: "weather", Arguments: json.RawMessage(`{"city": "Oslo"}`)}
	started  = event{Type: stretto.EventToolStarted, Call: "c1", Tool: "weather", Time: start}
	finished = event{Type: stretto.EventToolFinished, Call: "c1", Tool: "weather", Outcome: stretto.OutcomeOK, Time: start.Add(1500 * time.Millisecond)}
	stepEnd  = event{Type: stretto.EventStepFinished}
)

func text(s string) event { return event{Type: stretto.EventText, Text: s} }

func TestATerminalFollowsTextAndCallsInPlace(t *testing.T) {
	term, p := onTerminal()
	show(p, text("Let me "), text("look."))
	assert.Equal(t, []string{"Let me look."}, term.rows)
	show(p, sealed, started)
	assert.Equal(t, []string{"Let me look.", `→ c1 weather {"city":"Oslo"}  running`}, term.rows)
	show(p, stepEnd, finished, text("Rain."), stepEnd)
	p.Close()
	assert.Equal(t, []string{"Let me look.", `✓ c1 weather {"city":"Oslo"}  1.5s`, "Rain."}, term.rows)
}

func TestDiscardedTextIsErasedOrElseSaidToBeWithdrawn(t *testing.T) {
	discarded := event{Type: stretto.EventTextDiscarded, Error: "reset"}
	term, p := onTerminal()
	show(p, text("wrong\nanswer"), discarded, text("right"), stepEnd)
	assert.Equal(t, []string{"! the model's request failed: reset", "right"}, term.rows)

	term, p = onTerminal()
	show(p, text(strings.Repeat("long\n", 14)), discarded)
	p.Close()
	assert.Equal(t, []string{"long", "long", "! the reply above was withdrawn", "! the model's request failed: reset"}, term.rows)
}

func TestTextThatIsKeptWithACallIsShownOnce(t *testing.T) {
	term, p := onTerminal()
	show(p, text("Looking."), sealed, started, text("And"), event{Type: stretto.EventTextDiscarded}, text("Looking."), stepEnd, finished)
	assert.Equal(t, []string{"Looking.", `✓ c1 weather {"city":"Oslo"}  1.5s`}, term.rows)
}

func TestPlainProgressLeavesOutTheAnswer(t *testing.T) {
	var out strings.Builder
	show(view.NewProgress(screen.Plain(&out)), text("Let me look."), sealed, started, stepEnd, finished,
		event{Type: stretto.EventStepStarted}, text("Rain."), stepEnd)
	assert.Equal(t, "Let me look.\n→ c1 weather {\"city\":\"Oslo\"}\n✓ c1 weather {\"city\":\"Oslo\"}  1.5s\n", out.String())
}

func TestAnApprovalShowsAllOfItsArguments(t *testing.T) {
	var out strings.Builder
	p := view.NewProgress(screen.Plain(&out))
	padding := strings.Repeat(" ", 500)
	ask := event{Type: stretto.EventApprovalRequested, Call: "t1.c2", Tool: "run_shell", Arguments: json.RawMessage("{\"command\":\"ls" + padding + "\u202e; make\"}")}
	show(p, ask, ask)
	assert.Equal(t, "? t1.c2 run_shell needs approval\n  command: ls"+padding+`\u202e; make`+"\n", out.String())
	require.Len(t, p.Approvals(), 1)
	p.Show(event{Type: stretto.EventApprovalDecided, Call: "t1.c2"})
	assert.Empty(t, p.Approvals())
}

func TestNoViewPassesOnAControlSequence(t *testing.T) {
	const evil = "\x1b]0;title\x07\x1b[2J\u009b1A\rx"
	var out strings.Builder
	p, log := view.NewProgress(screen.Plain(&out)), view.Log{Out: &out}
	for _, kind := range []stretto.EventType{
		stretto.EventText, stretto.EventToolSealed, stretto.EventToolStarted, stretto.EventToolProgress, stretto.EventApprovalRequested,
		stretto.EventApprovalDecided, stretto.EventToolFinished, stretto.EventTaskUpdated, stretto.EventTextDiscarded, stretto.EventTurnFinished,
	} {
		e := event{Type: kind, Text: evil, Tool: evil, Error: evil, By: evil, Reason: evil, Task: "t1", Arguments: json.RawMessage(evil)}
		p.Show(e)
		log.Add(e)
	}
	require.NoError(t, view.JSON(&out, evil))
	require.NoError(t, view.Task(&out, stretto.Task{Label: evil, Result: evil, Error: evil}))
	require.NoError(t, view.Conversation(&out, stretto.Conversation{Scope: stretto.Scope{evil: evil}}))
	view.Transcript(&out, []stretto.Message{{Role: stretto.RoleUser, Turn: 1, Sender: evil, Parts: []stretto.Part{{Type: stretto.PartText, Text: evil}}}}, nil)
	arguments, err := json.Marshal(map[string]string{evil: evil, "old": evil, "new": evil + "\n" + evil})
	require.NoError(t, err)
	view.PrintReadable(&out, arguments)
	assert.NotRegexp(t, `[\x1b\x07\r\x{9b}]`, out.String())
}

func TestTheLogJoinsDeltasAndIndentsTheirLines(t *testing.T) {
	var out strings.Builder
	log := view.Log{Out: &out}
	for i, e := range []event{text("one "), text("line\ntwo"), {Type: stretto.EventSettled}} {
		e.Seq = int64(i + 1)
		log.Add(e)
	}
	assert.Regexp(t, `^    1  \S+  text +one line\n {41}two\n    3  \S+  settled\n$`, out.String())
}

func TestATableLinesUpWideCharacters(t *testing.T) {
	var out strings.Builder
	require.NoError(t, view.Table(&out, "LABEL,N", [][]any{{"世界世", 1}, {"e\u0301", ""}}))
	assert.Equal(t, "LABEL   N\n世界世  1\ne\u0301       -\n", out.String())
}

func TestArgumentsAreReadableAndUnambiguous(t *testing.T) {
	for arguments, want := range map[string]string{
		`{}`: "",
		`{"z":"plain","n":12345678901234567890,"s":"5","e":"","pad":" x","o":{}}`: "z: plain|n: 12345678901234567890|s: \"5\"|e: \"\"|pad: \" x\"|o: {}",
		`{"content":"a\r\npath: /etc\n"}`:                                         `content:|  │ a\u000d|  │ path: /etc`,
		`{"a\nb":[1,{"c":null}]}`:                                                 `a\u000ab:|  [0]: 1|  [1]:|    c: null`,
		`{"edits":[{"newText":"a\nc","oldText":"a\nb"}]}`:                         "edits:|  [0]:|    oldText → newText:|        a|      - b|      + c",
		`{"old_text":"a","new_text":"a\n"}`:                                       "old_text → new_text:|    a|  + ",
		`{"old_text":"a\n","new_text":"","replace_all":true}`:                     "old_text → new_text:|  - a|replace_all: true",
		`{"old_text":"","new_text":"a"}`:                                          "old_text → new_text:|  + a",
		`{"old_text":"a","new_text":"a"}`:                                         "old_text: a|new_text: a",
		`{"old_price":1,"new_price":2}`:                                           "old_price: 1|new_price: 2",
	} {
		var got []string
		for _, line := range view.Readable(json.RawMessage(arguments)) {
			got = append(got, strings.TrimPrefix(line.Text, "  "))
		}
		assert.Equal(t, want, strings.Join(got, "|"), arguments)
	}
}

func TestADiffLeavesOutNoLine(t *testing.T) {
	same := strings.Repeat("same\n", 50)
	arguments, err := json.Marshal(map[string]string{"old_text": same + "a\n" + same + "b\n" + same, "new_text": same + "x\n" + same + "y\n" + same})
	require.NoError(t, err)
	assert.Len(t, view.Readable(arguments), 1+150+4)
}

func TestAnOffloadedApprovalStaysOpenUntilItsTaskEnds(t *testing.T) {
	_, p := onTerminal()
	show(p, sealed, event{Type: stretto.EventApprovalRequested, Call: "c1"},
		event{Type: stretto.EventToolFinished, Call: "c1", Outcome: stretto.OutcomeRunning, Task: "t1"}, event{Type: stretto.EventTurnFinished})
	require.Len(t, p.Approvals(), 1)
	p.Show(event{Type: stretto.EventTaskUpdated, Call: "c1", Tool: "weather", Task: "t1", State: stretto.TaskCancelled})
	assert.Empty(t, p.Approvals())
}

func TestEachAttemptAndAllTheTimeWorkedAreShown(t *testing.T) {
	term, p := onTerminal()
	again := started
	again.Time = start.Add(5 * time.Second)
	show(p, sealed, started, again, event{Type: stretto.EventToolFinished, Call: "c1", Outcome: stretto.OutcomeRunning, Task: "t1"},
		event{Type: stretto.EventTaskUpdated, Call: "c1", Tool: "weather", Task: "t1", State: stretto.TaskCompleted, Time: start.Add(20 * time.Second)})
	assert.Equal(t, []string{`! c1 weather {"city":"Oslo"}  lost its worker, and runs again`,
		`↷ c1 weather {"city":"Oslo"}  continues as task t1`, "✓ task t1 (weather) completed  20s"}, term.rows)
}

func TestARetryGivesItsCauseOnce(t *testing.T) {
	term, p := onTerminal()
	retry := event{Type: stretto.EventStepRetrying, Error: "HTTP 429", WaitMS: 2000}
	show(p, retry, retry)
	assert.Equal(t, []string{"! the model's request failed: HTTP 429", "· trying again in 2s", "· trying again in 2s", "· waiting to try again…"}, term.rows)
}

func TestCancellingAQueuedTurnLeavesTheRunningOnesTextAlone(t *testing.T) {
	term, p := onTerminal()
	show(p, event{Type: stretto.EventTurnStarted, Turn: 1}, text("Half "), event{Type: stretto.EventTurnFinished, Turn: 2, Status: stretto.StatusCancelled},
		text("an answer"), event{Type: stretto.EventTextDiscarded}, event{Type: stretto.EventTurnFinished, Turn: 1, Status: stretto.StatusCancelled})
	assert.Equal(t, []string{"Half an answer [stopped]"}, term.rows)
}
