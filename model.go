package stretto

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"
)

// Model streams one reply. The packages under model/ implement it for the
// vendors' APIs. A Model that also implements [fmt.Stringer] is known by that
// name in usage records and traces. One that has the method
//
//	ContextWindow(context.Context) int
//
// is asked before each request how many tokens fit, and says zero if it cannot tell.
//
// A Model that passes requests on to another may have the method
//
//	Unwrap(context.Context) (Model, error)
//
// which returns the one that would get a request with that context. It then has
// that one's name and window, and that one's key is blanked for the scope on every
// worker. Without it, only the name of an adapter that answers reaches usage records.
type Model interface {
	// Stream makes one request, without retries. The sequence ends with a
	// [ChunkStop] or with an error, preferably a [*ModelError]. It must not
	// change req, whose messages are shared.
	Stream(ctx context.Context, req ModelRequest) iter.Seq2[Chunk, error]
}

// ModelRequest is what a [Model] is asked.
type ModelRequest struct {
	Instructions string
	// Messages have the roles user, assistant and tool. Neighbours may share a
	// role, and an assistant message may have nothing in it that a vendor takes.
	Messages []Message
	Tools    []ToolSpec
	// NoCalls keeps the tools in the request but forbids calling them.
	NoCalls bool
	// MaxArgumentBytes bounds one call's arguments. Zero means 4 MiB.
	MaxArgumentBytes int
	// Output, if set, is the JSON Schema of the final answer, for the vendor to
	// enforce where it can. The prompt states it too, and the answer is checked.
	Output json.RawMessage
	// Plain asks for none of the extras that an adapter adds by itself, such as
	// cache marks and reasoning summaries, since a request with them was refused.
	Plain bool
}

// ToolSpec is what a model is told about a tool.
type ToolSpec struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// ChunkKind says which fields of a [Chunk] are set.
type ChunkKind int

// The kinds of chunk. Index counts the parts of the reply from zero, and a new
// part always takes the next free index.
const (
	// ChunkDelta appends Part.Text to the text or reasoning part at Index,
	// starting it if it is new.
	ChunkDelta ChunkKind = iota + 1
	// ChunkPart adds Part whole at Index. For a call this is its seal: the
	// tool may start at once, so its arguments must be final.
	ChunkPart
	// ChunkVendor replaces the Vendor of the part at Index with Part.Vendor,
	// for a signature that follows what it signs.
	ChunkVendor
	// ChunkUsage gives the request's Usage so far, replacing earlier ones.
	ChunkUsage
	// ChunkStop ends the reply with Stop. For a refusal, Part.Text may say why.
	ChunkStop
)

// Chunk is one step of a streamed reply.
type Chunk struct {
	Kind  ChunkKind
	Index int
	Part  Part
	Usage Usage
	Stop  StopReason
}

// StopReason says why a reply ended.
type StopReason string

// The reasons for a reply to end.
const (
	StopEnd     StopReason = "end"     // normally, with or without calls
	StopLength  StopReason = "length"  // cut off
	StopRefusal StopReason = "refusal" // refused or filtered
	StopPause   StopReason = "pause"   // the vendor asks to be sent the transcript again
	StopBroken  StopReason = "broken"  // set by Stretto: the stream failed after calls had started
)

// Usage counts tokens. Input, CacheRead, CacheWrite and Output do not overlap;
// Reasoning is the part of Output that was spent thinking.
type Usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_tokens"`
	CacheWrite int64 `json:"cache_write_tokens"`
	Reasoning  int64 `json:"reasoning_tokens"`
	// Cost is that of the requests whose model had a [Price]. The worker sets it, not the [Model].
	Cost float64 `json:"cost,omitempty"`
}

// Total is the figure that counts against a budget.
func (u Usage) Total() int64 { return u.Input + u.CacheRead + u.CacheWrite + u.Output }

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Input:      u.Input + v.Input,
		Output:     u.Output + v.Output,
		CacheRead:  u.CacheRead + v.CacheRead,
		CacheWrite: u.CacheWrite + v.CacheWrite,
		Reasoning:  u.Reasoning + v.Reasoning,
		Cost:       roundCost(u.Cost + v.Cost),
	}
}

// ModelError is a failed model request. Any other error from a [Model] is
// taken to be retryable.
type ModelError struct {
	Model      string        // as in "anthropic/claude-sonnet-5-5"
	Status     int           // the HTTP status, or zero
	Message    string        // the vendor's words, or what to do about it
	Retryable  bool          // the same request may succeed later
	RetryAfter time.Duration // how long the vendor asked us to wait
	Overflow   bool          // the request did not fit the context window
	// Unreachable says that no connection could be made to the model's address.
	Unreachable bool
}

func (e *ModelError) Error() string {
	msg := e.Message
	if e.Status != 0 {
		msg = fmt.Sprintf("HTTP %d: %s", e.Status, msg)
	}
	if e.Model != "" {
		msg = e.Model + ": " + msg
	}
	return msg
}
