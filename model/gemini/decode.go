package gemini

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/wire"
)

// partData is the vendor data of text, thoughts and calls.
type partData struct {
	Signature string `json:"signature,omitempty"`
}

// lastPart is the part that text may continue and a bare signature may follow.
type lastPart struct {
	kind stretto.PartType
	slot wire.Slot
	id   string
}

type decoder struct {
	reply       *wire.Reply
	last        lastPart
	call        *streamedCall
	finish, why string
}

func newDecoder(reply *wire.Reply, _ stretto.ModelRequest) wire.Decoder {
	return &decoder{reply: reply}
}

func (d *decoder) Event(_ string, event gjson.Result) {
	if usage := event.Get("usageMetadata"); usage.IsObject() {
		count := func(name string) int64 { return max(usage.Get(name+"TokenCount").Int(), 0) }
		d.reply.Usage(stretto.Usage{
			Input:     max(count("prompt")+count("toolUsePrompt")-count("cachedContent"), 0),
			CacheRead: count("cachedContent"),
			Output:    count("candidates") + count("thoughts"),
			Reasoning: count("thoughts"),
		})
	}
	if feedback := event.Get("promptFeedback"); feedback.Get("blockReason").Str != "" {
		d.reply.Stop(stretto.StopRefusal, cmp.Or(feedback.Get("blockReasonMessage").Str, "the prompt was blocked: "+feedback.Get("blockReason").Str))
	}
	for _, candidate := range event.Get("candidates").Array() {
		if candidate.Get("index").Int() != 0 {
			continue
		}
		reason := candidate.Get("finishReason").Str
		if reason != "" && reason != "STOP" && reason != "FINISH_REASON_UNSPECIFIED" {
			d.finish, d.why = reason, candidate.Get("finishMessage").Str
		}
		for _, p := range candidate.Get("content.parts").Array() {
			d.part(p)
		}
		if reason == "STOP" {
			d.finish = cmp.Or(d.finish, reason)
		}
	}
}

func (d *decoder) part(p gjson.Result) {
	signature, text := p.Get("thoughtSignature").Str, p.Get("text").Str
	hasContent := text != ""
	for name := range p.ForEach {
		hasContent = hasContent || name.Str != "text" && name.Str != "thought" && name.Str != "thoughtSignature"
	}
	if hasContent && d.finish == "STOP" {
		d.finish = "" // it was not the end, so another must come
	}
	switch {
	case !p.IsObject():
	case p.Get("functionCall").IsObject():
		d.function(p.Get("functionCall"), signature)
	case text != "":
		kind := stretto.PartText
		if p.Get("thought").Bool() {
			kind = stretto.PartReasoning
		}
		if d.last.kind != kind {
			d.last = lastPart{kind: kind}
		}
		d.reply.Text(&d.last.slot, kind, text)
		d.sign(signature)
	case !hasContent && d.call != nil:
		d.call.signature = cmp.Or(d.call.signature, signature)
	case !hasContent && (signature == "" || d.last.slot.Taken()):
		d.sign(signature)
	default: // a server tool, or a signature with nothing before it to sign
		d.reply.Opaque(json.RawMessage(p.Raw))
		d.last = lastPart{}
	}
}

// sign signs the last part and closes it, as a part has one signature at most.
func (d *decoder) sign(signature string) {
	if signature != "" {
		d.reply.Sign(&d.last.slot, d.last.kind, d.reply.Vendor(d.last.id, partData{signature}))
		d.last = lastPart{}
	}
}

func (d *decoder) function(f gjson.Result, signature string) {
	name := f.Get("name").Str
	header := f.Get("args").Exists() || !f.Get("partialArgs").Exists() && f.Get("willContinue").Bool()
	if d.call != nil && name != "" && (name != d.call.name || header) {
		d.reply.Fail(wire.Transient("the server began a call before it had finished the one before"))
	}
	if d.call == nil && name == "" {
		if f.Get("args").Exists() || f.Get("partialArgs").Exists() {
			d.reply.Fail(wire.Transient("the server sent a tool call without a name"))
		}
		d.sign(signature)
		return
	}
	d.call = cmp.Or(d.call, &streamedCall{name: name})
	c := d.call
	c.id, c.signature = cmp.Or(c.id, f.Get("id").Str), cmp.Or(c.signature, signature)
	d.reply.Hold(c.add(f, d.reply.MaxArgumentBytes))
	// Values streamed one by one make an object wherever they are cut.
	cut := d.finish != "" && (c.root != nil || name == "")
	if !d.reply.Fits(c.size) || f.Get("willContinue").Bool() || cut {
		return
	}
	slot := d.reply.Call(c.name, c.arguments(), d.reply.Vendor(c.id, partData{c.signature}))
	d.call, d.last = nil, lastPart{}
	if c.signature == "" {
		d.last = lastPart{stretto.PartCall, slot, c.id}
	}
}

// End decides only at EOF, because STOP may come in the middle of a stream.
func (d *decoder) End(bool) {
	if d.finish == "STOP" && d.call != nil {
		d.finish = "MAX_TOKENS"
	}
	switch d.finish {
	case "":
	case "STOP":
		d.reply.Stop(stretto.StopEnd, "")
	case "MAX_TOKENS", "CONTINUATION":
		d.reply.Stop(stretto.StopLength, "")
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "OTHER":
		d.reply.Fail(wire.Transient("the reply ended with %s %s", d.finish, d.why))
	case "MISSING_THOUGHT_SIGNATURE":
		d.reply.Fail(wire.Fatal("the reply ended with %s %s", d.finish, d.why))
	default:
		d.reply.Stop(stretto.StopRefusal, cmp.Or(d.why, "the reply was stopped: "+d.finish))
	}
}
