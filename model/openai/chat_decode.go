package openai

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/seal"
	"github.com/stretto/stretto/model/internal/wire"
)

// chatData is the vendor data of a Chat Completions part.
type chatData struct {
	Field   string            `json:"field,omitempty"`   // where reasoning came, and so where it goes back
	Dialect Dialect           `json:"dialect,omitempty"` // what the stream gave away about its server
	Details []json.RawMessage `json:"reasoning_details,omitempty"`
	Extra   json.RawMessage   `json:"extra_content,omitempty"`
}

// chatPart is a part whose vendor data may change after it is sent on.
type chatPart struct {
	kind stretto.PartType
	slot wire.Slot
	id   string
	data chatData
}

type chatDecoder struct {
	reply   *wire.Reply
	calls   seal.Calls
	byKey   map[int]*chatPart
	details reasoningDetails
	dialect Dialect

	text, reasoning *chatPart
	// firstCall carries the reasoning details, as it is in every prefix that is kept.
	firstCall *chatPart

	stop    stretto.StopReason
	refusal strings.Builder
	began   bool
}

func newChatDecoder(reply *wire.Reply, req stretto.ModelRequest) wire.Decoder {
	d := &chatDecoder{reply: reply, byKey: map[int]*chatPart{}, calls: seal.Calls{MaxBytes: reply.MaxArgumentBytes}}
	for _, t := range req.Tools {
		d.calls.Tools = append(d.calls.Tools, t.Name)
	}
	d.newText()
	return d
}

func (d *chatDecoder) newText() {
	d.text, d.reasoning = &chatPart{kind: stretto.PartText}, &chatPart{kind: stretto.PartReasoning}
}

func (d *chatDecoder) Event(_ string, event gjson.Result) {
	var choices gjson.Result
	for name, value := range event.ForEach {
		switch name.Str {
		case "choices":
			choices = value
		case "usage":
			d.reply.Usage(readUsage(value, "prompt_tokens", "completion_tokens"))
		case "x_groq":
			d.dialect = DialectGroq
			d.reply.Usage(readUsage(value.Get("usage"), "prompt_tokens", "completion_tokens"))
		case "model":
			if !d.began && mistralModel.MatchString(value.Str) {
				d.dialect = DialectMistral
			}
		}
	}
	for _, choice := range choices.Array() {
		if choice.Get("index").Int() == 0 {
			d.choice(choice)
		}
	}
}

func (d *chatDecoder) choice(choice gjson.Result) {
	d.began = true
	delta := choice.Get("delta")
	if !delta.IsObject() {
		delta = choice.Get("message") // not streamed
	}
	d.content(delta)
	calls := delta.Get("tool_calls").Array()
	if legacy := delta.Get("function_call"); legacy.IsObject() && len(calls) == 0 {
		calls = gjson.Parse(`{"function":` + legacy.Raw + `}`).Array()
	}
	for _, call := range calls {
		d.call(call)
	}
	if failure := choice.Get("error"); failure.IsObject() {
		d.reply.Fail(wire.StreamError(failure.Raw))
	}

	reason := choice.Get("finish_reason").Str
	if reason == "" {
		if len(calls) > 0 && d.stop == stretto.StopEnd {
			d.stop = "" // the finish that came before was not the end
		}
		return
	}
	// A router may call a cut-off reply tool_calls; the native reason then knows better.
	for _, reason := range []string{reason, choice.Get("native_finish_reason").Str} {
		d.finishReason(strings.ToLower(reason))
	}
	// Some servers put a finish reason on every delta of a call.
	if d.stop == stretto.StopEnd && len(calls) == 0 && d.refusal.Len() == 0 {
		d.seal(d.calls.Pause())
	}
}

func (d *chatDecoder) finishReason(reason string) {
	switch reason {
	case "length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded":
		d.stop = stretto.StopLength
	case "content_filter", "refusal", "safety", "sensitive":
		d.stop = stretto.StopRefusal
	case "error", "abort", "network_error", "insufficient_system_resource":
		d.reply.Fail(wire.Transient("the server gave up on the reply (finish reason %s)", reason))
	default:
		d.stop = cmp.Or(d.stop, stretto.StopEnd)
	}
}

func (d *chatDecoder) content(delta gjson.Result) {
	if s := delta.Get("reasoning_content").Str; s != "" {
		d.think("reasoning_content", s)
	} else {
		d.think("reasoning", delta.Get("reasoning").Str)
	}
	if details := delta.Get("reasoning_details"); details.IsArray() {
		d.reply.Hold(len(details.Raw))
		if signed := d.details.add(details); signed && d.firstCall != nil {
			d.attachDetails(d.firstCall)
		}
	}
	for _, piece := range delta.Get("content").Array() {
		if !piece.IsObject() {
			d.reply.Text(&d.text.slot, stretto.PartText, piece.Str)
			continue
		}
		for _, thought := range piece.Get("thinking").Array() {
			d.think("thinking", cmp.Or(thought.Str, thought.Get("text").Str))
		}
		d.reply.Text(&d.text.slot, stretto.PartText, piece.Get("text").Str)
	}
	refusal := delta.Get("refusal").Str
	d.reply.Hold(len(refusal))
	d.refusal.WriteString(refusal)
}

func (d *chatDecoder) think(field, s string) {
	p := d.reasoning
	d.reply.Text(&p.slot, stretto.PartReasoning, s)
	if s != "" && p.data.Field == "" {
		p.data = chatData{Field: field, Dialect: d.dialect}
		d.sign(p)
	}
}

func (d *chatDecoder) call(call gjson.Result) {
	function := call.Get("function")
	delta := seal.Delta{Index: seal.NoIndex, ID: call.Get("id").String(), Name: function.Get("name").Str, Arguments: arguments(function.Get("arguments"))}
	if index := call.Get("index"); index.Type != gjson.Null {
		delta.Index = int(index.Int())
	}
	d.reply.Hold(len(delta.Arguments))
	key, err := d.calls.Add(delta)
	if err != nil {
		d.reply.Fail(wire.Fatal("%v", err))
	}
	if key < 0 {
		return
	}
	if d.byKey[key] == nil {
		d.reply.Hold(len(call.Raw))
		d.byKey[key] = &chatPart{kind: stretto.PartCall}
	}
	if p, extra := d.byKey[key], call.Get("extra_content"); extra.IsObject() {
		d.reply.Hold(len(extra.Raw))
		if extra.Get("google").Exists() {
			d.dialect = DialectGemini
		}
		if p.data.Extra, p.data.Dialect = json.RawMessage(extra.Raw), d.dialect; p.slot.Taken() {
			d.sign(p)
		}
	}
	d.seal(d.calls.Ready())
}

func (d *chatDecoder) seal(calls []seal.Call) {
	for _, c := range calls {
		p := cmp.Or(d.byKey[c.Key], &chatPart{kind: stretto.PartCall})
		p.id, p.data.Dialect = c.ID, d.dialect
		if d.firstCall == nil {
			d.firstCall, p.data.Details = p, d.details.list()
		}
		p.slot = d.reply.Call(c.Name, c.Arguments, d.reply.Vendor(p.id, p.data))
		d.newText()
	}
}

func (d *chatDecoder) sign(p *chatPart) { d.reply.Sign(&p.slot, p.kind, d.reply.Vendor(p.id, p.data)) }

func (d *chatDecoder) attachDetails(p *chatPart) {
	p.data.Details = d.details.list()
	d.sign(p)
}

// End takes either [DONE] or a finish reason as a proper end: servers omit one or the other.
func (d *chatDecoder) End(done bool) {
	if d.stop == "" && (!done || !d.began) {
		return
	}
	if d.refusal.Len() > 0 {
		d.stop = stretto.StopRefusal
	}
	if d.stop = cmp.Or(d.stop, stretto.StopEnd); d.stop == stretto.StopEnd {
		calls, cut := d.calls.Finish()
		if d.seal(calls); cut {
			d.stop = stretto.StopLength
		}
	}
	if d.calls.Nameless > 0 && d.firstCall == nil {
		d.reply.Fail(wire.Transient("the server sent a tool call without a name"))
	}
	if d.calls.Stray > 0 {
		slog.Warn("ignored tool arguments that belong to no call", "model", d.reply.Name, "bytes", d.calls.Stray)
	}
	if p := cmp.Or(d.firstCall, d.text); d.details.changed && p.slot.Taken() {
		d.attachDetails(p)
	}
	d.reply.Stop(d.stop, d.refusal.String())
}
