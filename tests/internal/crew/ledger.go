package crew

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/stretto/stretto"
)

// Work is every tool's arguments.
type Work struct {
	// Marker is the script's own name for the call, which owes nothing to Stretto's keys.
	Marker string `json:"marker"`
	Millis int    `json:"millis,omitempty"`
	// Held makes the tool wait until the test releases its marker.
	Held bool `json:"held,omitempty"`
}

// ResultOf is what a tool returns.
func ResultOf(marker string) string { return "[result " + marker + "]" }

// Ledger is the folder in which tools record what they really did, out of Stretto's reach.
type Ledger string

// Entry is the start or the end of one execution.
type Entry struct {
	Work
	Ended        bool `json:",omitempty"`
	Tool         string
	Conversation string
	Call         string
	Key          string
	PID          int
	Time         time.Time
}

func (l Ledger) file(name string) string { return filepath.Join(string(l), name) }
func (l Ledger) path() string            { return l.file("ledger.jsonl") }
func (l Ledger) gate(w Work) string      { return l.file("released-" + w.Marker) }
func (l Ledger) exit(e Entry) string     { return l.file(fmt.Sprintf("left-%s-%d", e.Marker, e.PID)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Release lets a held tool go on, now or when it comes.
func (l Ledger) Release(marker string) error {
	return os.WriteFile(l.gate(Work{Marker: marker}), nil, 0o600)
}

// Holds reports whether an execution has been neither released nor cancelled.
func (l Ledger) Holds(e Entry) bool { return e.Held && !exists(l.gate(e.Work)) && !exists(l.exit(e)) }

func (l Ledger) tool(name string, opts stretto.ToolOptions) stretto.Tool {
	return stretto.NewTool(name, "Records itself in a ledger.", func(ctx context.Context, in Work) (string, error) {
		call := stretto.CallFrom(ctx)
		return l.Execute(ctx, Entry{Work: in, Tool: name, Conversation: call.Conversation, Call: call.ID, Key: call.IdempotencyKey})
	}, opts)
}

// Execute is what every tool does.
func (l Ledger) Execute(ctx context.Context, e Entry) (string, error) {
	e.PID = os.Getpid()
	if err := l.append(e); err != nil {
		return "", err
	}
	for e.Held && !exists(l.gate(e.Work)) {
		if !Sleep(ctx, 20*time.Millisecond) {
			return "", errors.Join(ctx.Err(), os.WriteFile(l.exit(e), nil, 0o600))
		}
	}
	if !Sleep(ctx, time.Duration(e.Millis)*time.Millisecond) {
		return "", ctx.Err()
	}
	e.Ended = true
	return ResultOf(e.Marker), l.append(e)
}

// append is one write to a file that all workers share, so no kill can tear a line.
func (l Ledger) append(e Entry) error {
	f, err := os.OpenFile(l.path(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	e.Time = time.Now()
	return errors.Join(json.NewEncoder(f).Encode(e), f.Close())
}

// Read returns the whole lines from an offset on, and the offset that follows them.
func (l Ledger) Read(offset int) (entries []Entry, next int, err error) {
	f, err := os.Open(l.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, int64(offset), math.MaxInt32))
	if err != nil {
		return nil, 0, err
	}
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(data) {
		var e Entry
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, 0, err
		}
		entries = append(entries, e)
	}
	return entries, offset + len(data), nil
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
