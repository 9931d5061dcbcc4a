package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/seal"
	"github.com/stretto/stretto/model/internal/wire"
)

// itemData is the vendor data of a Responses part.
type itemData struct {
	Item      string          `json:"item,omitempty"`
	Phase     string          `json:"phase,omitempty"`
	Namespace string          `json:"namespace,omitempty"`
	Summary   json.RawMessage `json:"summary,omitempty"`
	Encrypted string          `json:"encrypted_content,omitempty"`
}

// item is an output item as it streams.
type item struct {
	kind     string
	slot     wire.Slot
	data     itemData
	streamed bool   // its text came in deltas
	section  string // the summary part that the last delta belonged to
	done     bool

	callID, name string
	arguments    strings.Builder
	whole        string // arguments that came in the item itself
	ready        bool   // the arguments are final
	cut          bool   // the server says that they are not
}

type responsesDecoder struct {
	reply   *wire.Reply
	byIndex map[int64]*item // by output_index: item ids may change from event to event
	last    *item
	calls   []*item
	sealed  int // how many of calls
	spoke   bool
	ended   bool // the terminal event has come
	refusal strings.Builder

	maxOutput int64
}

func (d *responsesDecoder) Event(name string, event gjson.Result) {
	switch kind := strings.TrimPrefix(cmp.Or(event.Get("type").Str, name), "response."); kind {
	case "output_item.added":
		d.describe(d.added(event), event.Get("item"))
	case "output_item.done":
		d.complete(d.find(event, event.Get("item.type").Str), event.Get("item"))
	case "output_text.delta":
		d.write(d.find(event, "message"), event.Get("delta").Str)
	case "output_text.done":
		if it := d.find(event, "message"); !it.streamed {
			d.write(it, event.Get("text").Str)
		}
	case "reasoning_summary_text.delta", "reasoning_text.delta", "reasoning.delta":
		it, section := d.find(event, "reasoning"), event.Get("summary_index").Raw
		if it.streamed && section != it.section {
			d.write(it, "\n\n")
		}
		it.section = section
		d.write(it, event.Get("delta").Str)
	case "refusal.delta":
		d.refuse(event.Get("delta").Str)
	case "function_call_arguments.delta":
		it, piece := d.find(event, "function_call"), event.Get("delta").Str
		if d.reply.Hold(len(piece)); !it.ready && d.reply.Fits(it.arguments.Len()+len(piece)) {
			it.arguments.WriteString(piece)
		}
	case "function_call_arguments.done":
		it := d.find(event, "function_call")
		it.name = cmp.Or(it.name, event.Get("name").Str)
		d.restate(it, event.Get("arguments"))
	case "completed", "done", "incomplete", "failed", "cancelled":
		d.finish(event.Get("response"), kind)
	case "": // not streamed
		if event.Get("output").IsArray() {
			d.finish(event, "")
		}
	}
	d.release()
}

// End has nothing to do: only a terminal event ends a response.
func (d *responsesDecoder) End(bool) {}

// added opens an item, unless the event only repeats itself.
func (d *responsesDecoder) added(event gjson.Result) *item {
	described := event.Get("item")
	it := d.byIndex[event.Get("output_index").Int()]
	if it == nil || it.kind != described.Get("type").Str || it.callID != described.Get("call_id").Str ||
		it.callID == "" && (it.done || it.ready) {
		it = d.open(described.Get("type").Str)
		d.byIndex[event.Get("output_index").Int()] = it
	}
	return it
}

func (d *responsesDecoder) find(event gjson.Result, kind string) *item {
	index := event.Get("output_index")
	it := d.byIndex[index.Int()]
	if !index.Exists() && kind == "function_call" {
		id := cmp.Or(event.Get("item_id").Str, event.Get("item.id").Str)
		if at := slices.IndexFunc(d.calls, func(c *item) bool { return id != "" && c.data.Item == id }); at >= 0 {
			return d.calls[at]
		}
	}
	// A server that sends only done events may give them all one index.
	other := it != nil && it.done && it.callID != "" && cmp.Or(event.Get("item.call_id").Str, it.callID) != it.callID &&
		event.Get("item.id").Str != it.data.Item
	if it == nil || it.kind != kind || other {
		it = d.open(kind)
		d.byIndex[index.Int()] = it
	}
	return it
}

func (d *responsesDecoder) open(kind string) *item {
	d.reply.Hold(wire.EntryBytes + len(kind))
	d.last = &item{kind: strings.Clone(kind)}
	if kind == "function_call" {
		if d.calls = append(d.calls, d.last); len(d.calls) > seal.MaxCalls {
			d.reply.Fail(wire.Fatal("%v", seal.ErrTooManyCalls))
		}
	}
	return d.last
}

func (d *responsesDecoder) describe(it *item, described gjson.Result) {
	if it.data.Item == "" {
		d.reply.Hold(len(described.Raw)) // the fields below keep the event alive
	}
	it.data.Item = cmp.Or(described.Get("id").Str, it.data.Item)
	it.data.Phase = cmp.Or(described.Get("phase").Str, it.data.Phase)
	it.data.Namespace = cmp.Or(described.Get("namespace").Str, it.data.Namespace)
	it.callID = cmp.Or(it.callID, described.Get("call_id").Str)
	it.name = cmp.Or(it.name, described.Get("name").Str)
	if s := arguments(described.Get("arguments")); it.kind == "function_call" && it.arguments.Len() == 0 && seal.Classify(s) == seal.Object && !seal.IsEmptyObject(s) {
		it.whole = s
	}
}

func (d *responsesDecoder) write(it *item, s string) {
	kind := stretto.PartReasoning
	if it.kind == "message" {
		kind, d.spoke = stretto.PartText, d.spoke || s != ""
	}
	it.streamed = it.streamed || s != ""
	d.reply.Text(&it.slot, kind, s)
}

func (d *responsesDecoder) refuse(s string) {
	d.reply.Hold(len(s))
	d.refusal.WriteString(s)
}

// restate takes the whole arguments that a done event gives, over the deltas.
func (d *responsesDecoder) restate(it *item, whole gjson.Result) {
	if it.ready {
		return
	}
	// An empty restatement of arguments that did stream is a server's omission.
	s := arguments(whole)
	if omitted := seal.Classify(s) == seal.Blank || seal.IsEmptyObject(s) && it.text() != ""; !omitted && d.reply.Fits(len(s)) {
		d.reply.Hold(max(len(s)-it.arguments.Len(), 0))
		it.arguments.Reset()
		it.arguments.WriteString(s)
	}
	it.ready = !it.cut && seal.Classify(it.text()) == seal.Object
}

func (it *item) text() string { return cmp.Or(it.arguments.String(), it.whole) }

// complete takes an item in its final form.
func (d *responsesDecoder) complete(it *item, final gjson.Result) {
	again := it.done
	it.done = true
	d.describe(it, final)
	switch it.kind {
	case "function_call":
		status := final.Get("status").Str
		it.cut = status == "incomplete"
		d.restate(it, final.Get("arguments"))
		it.ready = it.ready || status == "completed" && seal.Classify(it.text()) == seal.Blank && !again && !d.ended
	case "message":
		d.completeMessage(it, final)
	case "reasoning":
		d.completeReasoning(it, final)
	default:
		if !again && final.IsObject() {
			d.reply.Opaque(json.RawMessage(final.Raw))
		}
	}
}

func (d *responsesDecoder) completeMessage(it *item, final gjson.Result) {
	streamed := it.streamed
	for _, piece := range final.Get("content").Array() {
		if !streamed {
			d.write(it, piece.Get("text").Str)
		}
		if d.refusal.Len() == 0 {
			d.refuse(piece.Get("refusal").Str)
		}
	}
	if it.slot.Taken() {
		d.reply.Sign(&it.slot, stretto.PartText, d.reply.Vendor("", it.data))
	}
}

func (d *responsesDecoder) completeReasoning(it *item, final gjson.Result) {
	summary := final.Get("summary")
	if !it.streamed {
		var sections []string
		for _, piece := range append(summary.Array(), final.Get("content").Array()...) {
			sections = append(sections, piece.Get("text").Str)
		}
		d.write(it, strings.Join(sections, "\n\n"))
	}
	encrypted := final.Get("encrypted_content").Str
	// Added now, a part would land behind the item that it led to.
	if encrypted == "" || it.data.Encrypted != "" || !it.slot.Taken() && it != d.last {
		return
	}
	if it.data.Encrypted = encrypted; summary.IsArray() {
		it.data.Summary = json.RawMessage(summary.Raw)
	}
	d.reply.Sign(&it.slot, stretto.PartReasoning, d.reply.Vendor("", it.data))
}

// release seals the calls at the head of the queue. One that is done but is no
// object was not cut off if the model went on to another item.
func (d *responsesDecoder) release() {
	for ; d.sealed < len(d.calls); d.sealed++ {
		it := d.calls[d.sealed]
		passed := it.done && !it.cut && it != d.last && !d.ended && seal.Classify(it.text()) != seal.Cut
		if it.name == "" || !it.ready && !passed {
			return
		}
		it.ready = true
		d.reply.Call(it.name, it.text(), d.reply.Vendor(it.callID, it.data))
	}
}

func (d *responsesDecoder) finish(response gjson.Result, event string) {
	d.ended = true
	d.reply.Usage(readUsage(response.Get("usage"), "input_tokens", "output_tokens"))
	status := response.Get("status").Str
	is := func(s string) bool { return status == s || event == s }
	switch {
	case response.Get("error").IsObject():
		d.reply.Fail(wire.StreamError(response.Get("error").Raw))
	case is("failed") || is("cancelled"):
		d.reply.Fail(wire.Transient("the server gave up on the response and gave no reason"))
	}
	d.reconcile(response.Get("output").Array())

	stop := stretto.StopEnd
	switch {
	case d.refusal.Len() > 0 || response.Get("incomplete_details.reason").Str == "content_filter":
		stop = stretto.StopRefusal
	// llama.cpp calls a response that it cut off completed.
	case is("incomplete"), len(d.calls) == 0 && d.maxOutput > 0 && response.Get("usage.output_tokens").Int() == d.maxOutput:
		stop = stretto.StopLength
	case slices.ContainsFunc(d.calls[d.sealed:], func(it *item) bool { return it.cut || it == d.last && seal.Classify(it.text()) == seal.Cut }):
		stop = stretto.StopLength
	default:
		for _, it := range d.calls[d.sealed:] {
			if it.ready = true; it.name == "" {
				d.reply.Fail(wire.Transient("the server sent a tool call without a name"))
			}
		}
		d.release()
	}
	d.reply.Stop(stop, d.refusal.String())
}

// reconcile takes from the final output what the events left out. That output
// may itself lack items, so a call is matched by its id or name, not its place.
func (d *responsesDecoder) reconcile(output []gjson.Result) {
	whole, spoke, unclaimed := d.last == nil, d.spoke, slices.Clone(d.calls)
	finalIDs := map[string]bool{}
	for _, final := range output {
		finalIDs[final.Get("call_id").Str] = true
	}
	for i, final := range output {
		kind := final.Get("type").Str
		switch it := d.byIndex[int64(i)]; {
		case kind == "function_call":
			at := slices.IndexFunc(unclaimed, func(c *item) bool { return c.callID == final.Get("call_id").Str })
			if at < 0 {
				at = slices.IndexFunc(unclaimed, func(c *item) bool {
					return (c.callID == "" || !finalIDs[c.callID]) && (c.name == "" || c.name == final.Get("name").Str)
				})
			}
			if at < 0 {
				d.complete(d.open(kind), final)
				continue
			}
			d.complete(unclaimed[at], final)
			unclaimed = slices.Delete(unclaimed, at, at+1)
		case it != nil && it.kind == kind:
			if !it.done || kind == "reasoning" {
				d.complete(it, final)
			}
		case whole || kind == "message" && !spoke:
			last := d.last
			if d.complete(d.open(kind), final); !whole {
				d.last = last
			}
		}
	}
}
