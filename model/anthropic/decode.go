package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/seal"
	"github.com/stretto/stretto/model/internal/wire"
)

// partData is the vendor data of thinking and of calls.
type partData struct {
	Signature string          `json:"signature,omitempty"`
	Redacted  string          `json:"redacted,omitempty"`
	Caller    json.RawMessage `json:"caller,omitempty"` // the server tool whose code made the call
	Container string          `json:"container,omitempty"`
}

// openBlock is a content block as it streams.
type openBlock struct {
	kind     string
	start    gjson.Result
	slot     wire.Slot
	pieces   strings.Builder // of the input or the signature
	stopped  bool
	followed bool // another block has begun since, so this one was not cut off
}

// input prefers what was streamed. The start always has an input, {} if it is yet to come.
func (b *openBlock) input() string {
	whole := b.start.Get("input").Raw
	if !wire.Blank(b.pieces.String()) || seal.IsEmptyObject(whole) {
		return b.pieces.String()
	}
	return whole
}

type decoder struct {
	reply    *wire.Reply
	blocks   map[int64]*openBlock
	last     *openBlock
	waiting  []*openBlock // calls yet to seal, in order
	scripted *openBlock   // the last call that a server tool's code made

	usage     stretto.Usage
	container string
	stop      stretto.StopReason
	why       string
}

func newDecoder(reply *wire.Reply, _ stretto.ModelRequest) wire.Decoder {
	return &decoder{reply: reply, blocks: map[int64]*openBlock{}}
}

func (d *decoder) Event(name string, event gjson.Result) {
	switch cmp.Or(event.Get("type").Str, name) {
	case "message_start":
		d.message(event.Get("message"))
	case "message": // not streamed
		d.message(event)
		d.finish()
	case "content_block_start":
		d.begin(event.Get("index").Int(), event.Get("content_block"))
	case "content_block_delta":
		d.delta(event.Get("index").Int(), event.Get("delta"))
	case "content_block_stop":
		d.close(d.blocks[event.Get("index").Int()])
	case "message_delta":
		d.count(event.Get("usage"))
		d.conclude(event.Get("delta"))
	case "message_stop":
		d.finish()
	}
}

// End accepts a stop reason without message_stop, which some gateways leave out.
func (d *decoder) End(bool) {
	if d.stop != "" {
		d.finish()
	}
}

func (d *decoder) message(m gjson.Result) {
	if d.last != nil {
		d.reply.Fail(wire.Transient("the server began a second message in the middle of the first"))
	}
	d.count(m.Get("usage"))
	d.container = m.Get("container.id").Str
	blocks := m.Get("content").Array()
	for i, b := range blocks {
		d.begin(int64(i), b)
		// A whole message that was cut off has the finished part of its last input as an object.
		if i < len(blocks)-1 || stopReasons[m.Get("stop_reason").Str] != stretto.StopLength {
			d.close(d.last)
		}
	}
	d.conclude(m)
}

func (d *decoder) begin(index int64, start gjson.Result) {
	d.reply.Hold(wire.EntryBytes + len(start.Raw))
	d.close(d.blocks[index]) // some gateways number every block 0
	if d.last != nil {
		d.last.followed = true
		if !strings.HasSuffix(d.last.kind, "tool_use") {
			d.close(d.last)
		}
		d.release()
	}
	b := &openBlock{kind: start.Get("type").Str, start: start}
	d.blocks[index], d.last = b, b
	switch b.kind {
	case "text":
		d.reply.Text(&b.slot, stretto.PartText, start.Get("text").Str)
	case "thinking":
		d.reply.Text(&b.slot, stretto.PartReasoning, start.Get("thinking").Str)
	case "tool_use":
		d.waiting = append(d.waiting, b)
	}
}

func (d *decoder) delta(index int64, delta gjson.Result) {
	b, kind := d.blocks[index], delta.Get("type").Str
	if b == nil {
		if kind == "input_json_delta" {
			d.reply.Fail(wire.Transient("the stream has arguments for a call that never began"))
			return
		}
		d.begin(index, gjson.Parse(`{"type":"text"}`))
		b = d.last
	}
	switch kind {
	case "text_delta":
		d.reply.Text(&b.slot, stretto.PartText, delta.Get("text").Str)
	case "thinking_delta":
		d.reply.Text(&b.slot, stretto.PartReasoning, delta.Get("thinking").Str)
	case "signature_delta", "input_json_delta":
		piece := delta.Get("signature").Str + delta.Get("partial_json").Str
		d.reply.Hold(len(piece))
		b.pieces.WriteString(piece)
		if kind == "input_json_delta" {
			d.reply.Fits(b.pieces.Len())
		} else if b.stopped {
			d.sign(b)
		}
	}
}

func (d *decoder) close(b *openBlock) {
	if b == nil || b.stopped {
		return
	}
	b.stopped = true
	switch b.kind {
	case "text", "":
	case "thinking":
		d.sign(b)
	case "redacted_thinking":
		d.reply.Sign(&b.slot, stretto.PartReasoning, d.reply.Vendor("", partData{Redacted: b.start.Get("data").Str}))
	case "tool_use":
		d.release()
	default:
		d.opaque(b)
	}
}

func (d *decoder) sign(b *openBlock) {
	if signature := cmp.Or(b.pieces.String(), b.start.Get("signature").Str); signature != "" {
		d.reply.Sign(&b.slot, stretto.PartReasoning, d.reply.Vendor("", partData{Signature: signature}))
	}
}

// opaque keeps a server tool's use or result, with its streamed input put in.
func (d *decoder) opaque(b *openBlock) {
	fields := map[string]json.RawMessage{}
	for name, value := range b.start.ForEach {
		fields[name.Str] = json.RawMessage(value.Raw)
	}
	switch input := b.pieces.String(); seal.Classify(input) {
	case seal.Object:
		fields["input"] = json.RawMessage(input)
	case seal.Cut, seal.Malformed:
		return
	case seal.Blank:
	}
	d.reply.Opaque(fields)
}

// release seals the calls at the head of the queue. Input that is empty or does
// not parse looks the same as a length cut until something follows it.
func (d *decoder) release() {
	for len(d.waiting) > 0 {
		b := d.waiting[0]
		if !b.stopped || !b.followed && seal.Classify(b.input()) != seal.Object {
			return
		}
		d.waiting = d.waiting[1:]
		b.slot = d.reply.Call(b.start.Get("name").Str, b.input(), d.vendor(b))
	}
}

func (d *decoder) vendor(b *openBlock) *stretto.VendorData {
	var data partData
	if caller := b.start.Get("caller"); caller.Get("tool_id").Str != "" {
		data = partData{Caller: json.RawMessage(caller.Raw), Container: d.container}
		d.scripted = b
	}
	return d.reply.Vendor(b.start.Get("id").Str, data)
}

func (d *decoder) conclude(m gjson.Result) {
	if id := m.Get("container.id").Str; id != "" && id != d.container {
		if d.container = id; d.scripted != nil {
			d.reply.Sign(&d.scripted.slot, stretto.PartCall, d.vendor(d.scripted))
		}
	}
	if reason := m.Get("stop_reason").Str; reason != "" && (d.stop == "" || d.stop == stretto.StopEnd) {
		d.stop, d.why = cmp.Or(stopReasons[reason], stretto.StopEnd), m.Get("stop_details.explanation").Str
		d.settle()
	}
}

// settle deals with the calls that were waiting to learn how the message ends.
func (d *decoder) settle() {
	if d.stop == stretto.StopLength || d.stop == stretto.StopRefusal {
		d.waiting = nil
	}
	for _, b := range d.waiting {
		if !b.followed && seal.Classify(b.input()) == seal.Cut {
			d.stop, d.waiting = stretto.StopLength, nil
			return
		}
		b.stopped, b.followed = true, true
	}
	d.release()
}

func (d *decoder) finish() {
	if d.stop == "" && len(d.waiting) > 0 && seal.Classify(d.waiting[len(d.waiting)-1].input()) == seal.Blank {
		d.reply.Fail(wire.Transient("the stream ended without saying whether its last call was complete"))
	}
	d.stop = cmp.Or(d.stop, stretto.StopEnd)
	d.settle()
	d.reply.Stop(d.stop, d.why)
}

// count keeps the figures that an event leaves out or that a gateway zeroes.
func (d *decoder) count(usage gjson.Result) {
	for path, field := range map[string]*int64{
		"input_tokens":                          &d.usage.Input,
		"output_tokens":                         &d.usage.Output,
		"cache_read_input_tokens":               &d.usage.CacheRead,
		"cache_creation_input_tokens":           &d.usage.CacheWrite,
		"output_tokens_details.thinking_tokens": &d.usage.Reasoning,
	} {
		if n := usage.Get(path).Int(); n > 0 {
			*field = n
		}
	}
	d.reply.Usage(d.usage)
}

var stopReasons = map[string]stretto.StopReason{
	"max_tokens": stretto.StopLength, "model_context_window_exceeded": stretto.StopLength,
	"refusal": stretto.StopRefusal, "pause_turn": stretto.StopPause,
}
