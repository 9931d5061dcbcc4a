package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/protocol"
	st "github.com/stretto/stretto/strettotest"
)

const (
	sceneInstant = "instant"
	sceneChain   = "chain"
	sceneStream  = "stream"

	heartbeats   = "heartbeats"
	allActions   = "ALL ACTIONS"
	busiestBeats = "heartbeats a minute of the busiest activity"
)

type actionKind struct {
	name  string
	event enumspb.EventType
	// A kind that is beside the actions is left out of their sum.
	beside bool
}

var actionKinds = []actionKind{
	{"workflow starts", enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, false},
	{"children", enumspb.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED, false},
	{"activities", enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, false},
	{"signals", enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, false},
	{"timers", enumspb.EVENT_TYPE_TIMER_STARTED, false},
	{"search attribute upserts", enumspb.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES, false},
	{heartbeats, enumspb.EVENT_TYPE_UNSPECIFIED, false},
	{allActions, enumspb.EVENT_TYPE_UNSPECIFIED, true},
	{"markers (local activities and side effects)", enumspb.EVENT_TYPE_MARKER_RECORDED, true},
	{"workflow tasks", enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, true},
}

var scenePrompts = map[string]string{sceneInstant: workPrompt, sceneChain: chainPrompt, sceneStream: streamPrompt}

type actionsBench struct {
	modes, scenes *choice
	length        time.Duration

	rigs   map[string]*rig // by mode
	counts samples

	mu    sync.Mutex
	beats map[string]float64 // by task token
}

func actions(flags *flag.FlagSet) measure {
	b := &actionsBench{rigs: map[string]*rig{}, beats: map[string]float64{}}
	b.modes = choose(flags, "modes", "the modes to count", loopBare, modeOff, modeAhead, modeInline)
	b.scenes = choose(flags, "only", "the turns to count: throughput's, distant's, and one long stream", sceneInstant, sceneChain, sceneStream)
	flags.DurationVar(&b.length, "length", time.Minute, "of the stream")
	return b.measure
}

func (b *actionsBench) measure(ctx context.Context, r *run) error {
	g, err := newRig(ctx, r.store)
	if err != nil {
		return err
	}
	defer g.close()
	type row struct{ scene, mode string }
	var rows, long, short []row
	g.interceptor = b.intercept
	for _, scene := range b.scenes.chosen {
		model, tool := adapter(g.serve(lookupScript)), lookup
		switch scene {
		case sceneChain:
			model, tool = adapter(g.serve(chainScript)), work
		case sceneStream:
			model = adapter(g.serve(st.Sequence(tokens(max(1, int(b.length.Seconds()*10)), 10))))
		}
		for _, mode := range b.modes.chosen {
			if scene == sceneStream && (mode == loopBare || mode == modeInline) { // one streams to nobody, and the other is for calls
				continue
			}
			if b.rigs[scene+mode], err = g.branchIn(ctx, mode, stretto.Limits{IdleTimeout: time.Second}, model, tool); err != nil {
				return err
			}
			rows = append(rows, row{scene, mode})
		}
	}
	for _, row := range slices.Repeat(rows, r.repeat) {
		if row.scene == sceneStream {
			long = append(long, row)
		} else {
			short = append(short, row)
		}
	}
	// The streams all run at once. The short turns go nearly alone, since load merges workflow tasks.
	err = each(ctx, 2, 2, func(ctx context.Context, half int) error {
		rows, lanes := [][]row{long, short}[half], []int{len(long), 2}[half]
		return inLanes(ctx, len(rows), lanes, func(ctx context.Context, i int) error { return b.count(ctx, rows[i].scene, rows[i].mode) })
	})
	if err != nil {
		return err
	}
	for _, row := range rows {
		name := row.scene + ", " + labels[row.mode] + ": "
		for _, kind := range actionKinds {
			if counts := b.counts.of(row.scene + row.mode + kind.name); slices.Max(counts) > 0 {
				r.Add(name+kind.name, "per turn", counts...)
			}
		}
		if row.scene == sceneStream {
			r.AtMost(name+busiestBeats, r.Add(name+busiestBeats, "per min", b.counts.of(row.scene+row.mode+busiestBeats)...).Max, 6)
		}
	}
	r.Note("Each turn is a new conversation's, counted until that has closed. Instant is 3 steps of 3 instant reads; chain is %d reads of %s; stream is %s of text.", chainReads, chainRead, b.length)
	r.Note("Heartbeats are counted as they are sent, and the rest in the histories. A kind with none is left out.")
	return nil
}

func (b *actionsBench) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if beat, ok := request.(*workflowservice.RecordActivityTaskHeartbeatRequest); ok {
		b.mu.Lock()
		b.beats[string(beat.GetTaskToken())]++
		b.mu.Unlock()
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}

// playTurn returns the workflows of one turn. The last is the one with activities.
func (g *rig) playTurn(ctx context.Context, mode, text string) ([]string, error) {
	id := g.newID()
	if mode == loopBare {
		return []string{id}, g.askBare(ctx, id, text)
	}
	turn, err := g.client.Send(ctx, id, client.Message{Text: text})
	if err == nil {
		_, err = turn.Wait(ctx)
	}
	return []string{protocol.ConversationWorkflow(id), protocol.TurnWorkflow(id, 1)}, err
}

func (b *actionsBench) count(ctx context.Context, scene, mode string) error {
	g, counts := b.rigs[scene+mode], map[string]float64{}
	workflows, err := g.playTurn(ctx, mode, scenePrompts[scene])
	if err != nil {
		return fmt.Errorf("%s, %s: %w", scene, labels[mode], err)
	}
	for _, id := range workflows {
		if err := g.awaitClosed(ctx, id); err != nil {
			return err
		}
		err := g.eachEvent(ctx, id, func(e *historypb.HistoryEvent) {
			i := slices.IndexFunc(actionKinds, func(kind actionKind) bool { return kind.event == e.GetEventType() })
			if i >= 0 && e.GetWorkflowExecutionStartedEventAttributes().GetParentWorkflowExecution() == nil { // a child counts once
				counts[actionKinds[i].name]++
			}
		})
		if err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	busiest := 0.0
	for token, n := range b.beats {
		if strings.Contains(token, workflows[len(workflows)-1]) { // a token holds its workflow's id
			counts[heartbeats], busiest = counts[heartbeats]+n, max(busiest, n)
		}
	}
	b.counts.add(scene+mode+busiestBeats, busiest/b.length.Minutes())
	for _, kind := range actionKinds {
		if b.counts.add(scene+mode+kind.name, counts[kind.name]); !kind.beside {
			counts[allActions] += counts[kind.name]
		}
	}
	return nil
}
