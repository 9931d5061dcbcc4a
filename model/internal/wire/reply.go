package wire

import (
	"encoding/json"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/seal"
)

const (
	minHeldBytes      = 32 << 20
	maxMalformedBytes = 2000
	maxTwins          = 32 // how many calls with one id are compared
	// EntryBytes is what a decoder holds for a block or an item, however small.
	EntryBytes = 512
)

// Origin identifies the writer of a part.
type Origin struct {
	API  string
	Name string // provider/model
}

// Vendor returns vendor data for a part. A nil data is left out.
func (o Origin) Vendor(id string, data any) *stretto.VendorData {
	v := &stretto.VendorData{API: o.API, Model: o.Name, ID: id}
	// Only nesting past encoding/json's limit fails, and such data cannot be stored.
	if raw, err := json.Marshal(data); err == nil && string(raw) != "null" && string(raw) != "{}" {
		v.Data = raw
	}
	return v
}

// Data returns a part's vendor data if this model wrote it. A signature means
// nothing to another model, even behind the same API.
func (o Origin) Data(p stretto.Part) json.RawMessage {
	if v := p.Vendor; v != nil && v.API == o.API && (v.Model == o.Name || v.Model == "") {
		return v.Data
	}
	return nil
}

// DataOf decodes [Origin.Data]. Data that does not fit T counts as absent.
func DataOf[T any](o Origin, p stretto.Part) T {
	var data, none T
	if raw := o.Data(p); len(raw) == 0 || json.Unmarshal(raw, &data) != nil {
		return none
	}
	return data
}

// Slot is a part's place in the reply. The zero Slot has none yet.
type Slot struct{ position int }

// Taken reports whether the part has begun.
func (s Slot) Taken() bool { return s.position > 0 }

// Reply collects a decoder's chunks. Once it has stopped or failed it ignores
// all else, so a decoder need not check after each step.
type Reply struct {
	Origin
	MaxArgumentBytes int

	names map[string]mend.Names      // by tool, for arguments that were renamed for the vendor
	calls map[[2]string][]sealedCall // by id and name
	tag   thinkTag

	chunks     []stretto.Chunk
	parts      int
	held       int
	usage      stretto.Usage
	progressed bool
	stopped    bool
	err        error
}

type sealedCall struct {
	arguments string
	slot      Slot
}

// Text appends to a text or reasoning part, which it begins if need be.
func (r *Reply) Text(slot *Slot, kind stretto.PartType, s string) {
	switch {
	case s == "":
	case kind == stretto.PartText:
		r.write(slot, kind, r.untag(s))
	default:
		r.release(&Slot{})
		r.write(slot, kind, s)
	}
}

func (r *Reply) write(slot *Slot, kind stretto.PartType, s string) {
	if s == "" {
		return
	}
	if !slot.Taken() {
		*slot = r.take()
	}
	r.Hold(len(s))
	r.emit(stretto.Chunk{Kind: stretto.ChunkDelta, Index: slot.position - 1, Part: stretto.Part{Type: kind, Text: s}})
}

// Sign sets a part's vendor data. If the part has not begun, it is added with no text.
func (r *Reply) Sign(slot *Slot, kind stretto.PartType, vendor *stretto.VendorData) {
	if kind == stretto.PartText {
		r.release(slot)
	}
	if !slot.Taken() {
		*slot = r.add(stretto.Part{Type: kind, Vendor: vendor})
		return
	}
	r.Hold(len(vendor.Data))
	r.emit(stretto.Chunk{Kind: stretto.ChunkVendor, Index: slot.position - 1, Part: stretto.Part{Vendor: vendor}})
}

// Opaque adds a block that only its vendor understands.
func (r *Reply) Opaque(block any) {
	r.add(stretto.Part{Type: stretto.PartOpaque, Vendor: r.Vendor("", block)})
}

// Call seals a call. Arguments that are not an object are reported, never repaired.
// A call that repeats the id, name and arguments of another is that call.
func (r *Reply) Call(name, arguments string, vendor *stretto.VendorData) Slot {
	if !r.Fits(len(arguments)) {
		return Slot{}
	}
	part := stretto.Part{Type: stretto.PartCall, Tool: strings.Clone(name), Arguments: json.RawMessage("{}"), Vendor: vendor}
	switch seal.Classify(arguments) {
	case seal.Object:
		part.Arguments = r.names[name].Apply(json.RawMessage(strings.TrimSpace(arguments)))
	case seal.Cut, seal.Malformed:
		part.Text = text.Clip(arguments, maxMalformedBytes)
	case seal.Blank:
	}
	if vendor.ID == "" || part.Text != "" {
		return r.add(part)
	}
	key, arguments := [2]string{vendor.ID, part.Tool}, string(part.Arguments)
	twins := r.calls[key]
	for _, twin := range twins[max(len(twins)-maxTwins, 0):] {
		if seal.SameObject(twin.arguments, arguments) {
			return twin.slot
		}
	}
	slot := r.add(part)
	r.calls[key] = append(twins, sealedCall{arguments, slot})
	return slot
}

// Fits fails the reply if arguments of n bytes are past the limit.
func (r *Reply) Fits(n int) bool {
	if n > r.MaxArgumentBytes {
		r.Fail(Fatal("%v", seal.TooLong(r.MaxArgumentBytes)))
	}
	return !r.over()
}

// Hold counts n more bytes as kept in memory for this reply, and fails it if
// that is too many.
func (r *Reply) Hold(n int) {
	r.progressed = r.progressed || n > 0
	limit := max(minHeldBytes, 4*r.MaxArgumentBytes)
	if r.held += n; r.held > limit {
		r.Fail(Fatal("the reply is longer than the limit of %d bytes", limit))
	}
}

// Usage reports the tokens used so far.
func (r *Reply) Usage(u stretto.Usage) {
	if u != r.usage && u.Total() > 0 {
		r.usage = u
		r.emit(stretto.Chunk{Kind: stretto.ChunkUsage, Usage: u})
	}
}

// Stop ends the reply. Why is for a refusal.
func (r *Reply) Stop(reason stretto.StopReason, why string) {
	r.release(&Slot{})
	r.emit(stretto.Chunk{Kind: stretto.ChunkStop, Stop: reason, Part: stretto.Part{Text: why}})
	r.stopped = r.err == nil
}

// Fail ends the reply with an error.
func (r *Reply) Fail(err error) {
	if !r.over() {
		r.err = err
	}
}

func (r *Reply) over() bool { return r.stopped || r.err != nil }

func (r *Reply) take() Slot {
	r.Hold(EntryBytes)
	r.parts++
	return Slot{r.parts}
}

func (r *Reply) add(part stretto.Part) Slot {
	r.release(&Slot{})
	slot := r.take()
	r.Hold(len(part.Tool) + len(part.Arguments) + len(part.Vendor.ID) + len(part.Vendor.Data))
	r.emit(stretto.Chunk{Kind: stretto.ChunkPart, Index: slot.position - 1, Part: part})
	return slot
}

func (r *Reply) emit(chunk stretto.Chunk) {
	if !r.over() {
		r.chunks = append(r.chunks, chunk)
	}
}
