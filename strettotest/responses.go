package strettotest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
)

type responsesItem struct {
	Type, ID, Role, Name string

	Arguments        json.RawMessage
	CallID           string `json:"call_id"`
	EncryptedContent string `json:"encrypted_content"`
	Content, Output  content[responsesBlock]
	Summary          []responsesBlock
}

type responsesBlock struct {
	Type, Text, Filename string

	ImageURL string `json:"image_url"`
	FileData string `json:"file_data"`
}

func decodeResponses(body []byte) (*wireRequest, error) {
	var in struct {
		Model, Instructions string

		Stream     bool
		Store      *bool
		Include    []string
		Input      content[responsesItem]
		Tools      []struct{ Type, Name string }
		ToolChoice any `json:"tool_choice"`
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return nil, err
	}
	if in.Model == "" || in.Input.absent() {
		return nil, errors.New("model and input are required")
	}
	req := &wireRequest{
		Request:            Request{Model: in.Model, Instructions: in.Instructions, NoCalls: in.ToolChoice == "none"},
		stream:             in.Stream,
		encryptedReasoning: slices.Contains(in.Include, "reasoning.encrypted_content"),
	}
	for _, tool := range in.Tools {
		if tool.Type != "function" {
			continue
		}
		if err := req.addTool(tool.Name, namePattern, 64); err != nil {
			return nil, err
		}
	}
	items := in.Input.blocks
	if in.Input.text != nil {
		items = []responsesItem{{Role: "user", Content: content[responsesBlock]{text: in.Input.text}}}
	}
	stored := in.Store == nil || *in.Store
	ids := map[string]bool{}
	for i, item := range items {
		if err := cmp.Or(item.checkPlace(items[i+1:], stored, ids), item.addTo(req)); err != nil {
			return nil, fmt.Errorf("input.%d: %w", i, err)
		}
	}
	return req, pairResults(req.Messages)
}

// checkPlace checks the item against the rest of the input.
func (it responsesItem) checkPlace(after []responsesItem, stored bool, ids map[string]bool) error {
	switch it.Type {
	case "function_call":
		if it.CallID == "" || len(it.CallID) > 64 || ids[it.CallID] {
			return fmt.Errorf("the call_id %q must be unique and have 1 to 64 characters", it.CallID)
		}
		ids[it.CallID] = true
	case "reasoning":
		if !stored && it.EncryptedContent == "" {
			return fmt.Errorf("the reasoning item %q needs its encrypted_content when store is false", it.ID)
		}
		if altered(it.EncryptedContent, it.ID) {
			return fmt.Errorf("the encrypted_content of %q belongs to another item", it.ID)
		}
		if len(after) == 0 || after[0].Type == "function_call_output" || cmp.Or(after[0].Role, "assistant") != "assistant" {
			return fmt.Errorf("the reasoning item %q lacks the item that followed it", it.ID)
		}
	}
	return nil
}

func (it responsesItem) addTo(req *wireRequest) error {
	switch it.Type {
	case "", "message":
		return it.addMessage(req)
	case "function_call":
		var args string
		if json.Unmarshal(it.Arguments, &args) != nil || !namePattern.MatchString(it.Name) {
			return fmt.Errorf("a function_call needs a string of arguments, and a name that matches %s", namePattern)
		}
		req.extend(stretto.RoleAssistant, callPart(it.CallID, it.Name, args))
	case "function_call_output":
		if it.Output.absent() {
			return errors.New("output is required")
		}
		parts, err := it.Output.parts(responsesBlock.parts)
		if err != nil {
			return err
		}
		req.extend(stretto.RoleTool, resultParts(it.CallID, parts)...)
	case "reasoning":
		part := stretto.Part{Type: stretto.PartReasoning}
		for _, b := range it.Summary {
			part.Text += b.Text
		}
		req.extend(stretto.RoleAssistant, part)
	default:
		req.extend(stretto.RoleAssistant, stretto.Part{Type: stretto.PartOpaque})
	}
	return nil
}

func (it responsesItem) addMessage(req *wireRequest) error {
	if it.Content.absent() {
		return errors.New("content is required")
	}
	for _, b := range it.Content.blocks {
		if strings.HasPrefix(b.Type, "input_") == (it.Role == "assistant") {
			return fmt.Errorf("content of the type %q is not valid for the role %q", b.Type, it.Role)
		}
	}
	parts, err := it.Content.parts(responsesBlock.parts)
	if err != nil {
		return err
	}
	switch it.Role {
	case "system", "developer":
		req.instruct(stretto.Message{Parts: parts}.Text())
	case "user":
		req.add(stretto.RoleUser, parts...)
	case "assistant":
		req.extend(stretto.RoleAssistant, parts...)
	default:
		return fmt.Errorf("unexpected role %q", it.Role)
	}
	return nil
}

func (b responsesBlock) parts() ([]stretto.Part, error) {
	switch b.Type {
	case "input_text", "output_text":
		return []stretto.Part{{Type: stretto.PartText, Text: b.Text}}, nil
	case "input_image", "input_file":
		return mediaParts(cmp.Or(b.ImageURL, b.FileData), b.Filename)
	}
	return []stretto.Part{{Type: stretto.PartOpaque}}, nil
}

type responsesEncoder struct {
	out       *response
	head      string // the fields that every response object repeats
	encrypted bool
	sequence  int
}

func newResponsesEncoder(out *response, req *wireRequest) encoder {
	return &responsesEncoder{
		out: out,
		head: fmt.Sprintf(`"id":"resp_%s","object":"response","created_at":%d,"model":%s,"parallel_tool_calls":true`,
			rand.Text(), time.Now().Unix(), quote(req.Model)),
		encrypted: req.encryptedReasoning,
	}
}

func (e *responsesEncoder) event(name, fields string, args ...any) {
	e.out.event(name, fields+`,"sequence_number":%d`, append(args, e.sequence)...)
	e.sequence++
}

// itemEvent writes an event about the inside of an item.
func (e *responsesEncoder) itemEvent(name string, b *block, fields string, args ...any) {
	e.event(name, fields+`,"item_id":"%s","output_index":%d`, append(args, itemID(b), b.index)...)
}

func (e *responsesEncoder) begin(stretto.Usage) {
	for _, name := range []string{"response.created", "response.in_progress"} {
		e.event(name, `"response":{%s,"status":"in_progress","error":null,"incomplete_details":null,"output":[],"usage":null}`, e.head)
	}
}

// itemKinds has, for each kind of block, the prefix of its id, the names of the events about its
// part and its text, the text's field when it is done, and the fields before and after that one.
var itemKinds = map[stretto.PartType]struct{ prefix, part, text, field, before, after string }{
	stretto.PartText:      {"msg_", "content_part", "output_text", "text", `"content_index":0,`, `,"logprobs":[]`},
	stretto.PartReasoning: {"rs_", "reasoning_summary_part", "reasoning_summary_text", "text", `"summary_index":0,`, ""},
	stretto.PartCall:      {"fc_", "", "function_call_arguments", "arguments", "", ""},
}

func (e *responsesEncoder) partEvent(b *block, stage string) {
	if k := itemKinds[b.kind]; k.part != "" {
		e.itemEvent("response."+k.part+"."+stage, b, `%s"part":%s`, k.before, itemPart(b))
	}
}

func (e *responsesEncoder) open(b *block) {
	e.event("response.output_item.added", `"output_index":%d,"item":%s`, b.index, e.item(b, false))
	e.partEvent(b, "added")
}

func (e *responsesEncoder) delta(b *block, s string) {
	k := itemKinds[b.kind]
	e.itemEvent("response."+k.text+".delta", b, `%s"delta":%s%s`, k.before, quote(s), k.after)
}

func (e *responsesEncoder) close(b *block) {
	k := itemKinds[b.kind]
	e.itemEvent("response."+k.text+".done", b, `%s"%s":%s%s`, k.before, k.field, quote(b.content.String()), k.after)
	e.partEvent(b, "done")
	e.event("response.output_item.done", `"output_index":%d,"item":%s`, b.index, e.item(b, true))
}

func (e *responsesEncoder) end(a answer) {
	status, _ := responsesStatus(a.stop)
	e.event("response."+status, `"response":%s`, e.whole(a))
}

func (e *responsesEncoder) fail(f *failure) {
	kind, code := openAIErrorCode(f)
	e.event("error", `"error":{"type":"%s","code":"%s","message":%s,"param":null}`, kind, code, quote(f.message))
	e.event("response.failed", `"response":{%s,"status":"failed","error":{"code":"%s","message":%s},"incomplete_details":null,"output":[],"usage":null}`,
		e.head, code, quote(f.message))
}

func (e *responsesEncoder) whole(a answer) string {
	items := make([]string, len(a.blocks))
	for i, b := range a.blocks {
		items[i] = e.item(b, true)
	}
	status, details := responsesStatus(a.stop)
	u := a.usage
	return fmt.Sprintf(`{%s,"status":"%s","error":null,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":%d},"total_tokens":%d}}`,
		e.head, status, details, strings.Join(items, ","), u.Total()-u.Output, u.CacheRead, u.CacheWrite, u.Output, u.Reasoning, u.Total())
}

func (e *responsesEncoder) item(b *block, done bool) string {
	status, part, encrypted := "in_progress", "", ""
	if done {
		status, part = "completed", itemPart(b)
		if b.partial {
			status = "incomplete"
		}
		if e.encrypted {
			encrypted = `,"encrypted_content":"` + sign(itemID(b)) + `"`
		}
	}
	switch b.kind {
	case stretto.PartReasoning:
		return fmt.Sprintf(`{"id":"%s","type":"reasoning","summary":[%s]%s}`, itemID(b), part, encrypted)
	case stretto.PartCall:
		return fmt.Sprintf(`{"id":"%s","type":"function_call","status":"%s","call_id":"call_%s","name":%s,"arguments":%s}`,
			itemID(b), status, b.id, quote(b.tool), quote(b.content.String()))
	}
	return fmt.Sprintf(`{"id":"%s","type":"message","status":"%s","role":"assistant","content":[%s]}`, itemID(b), status, part)
}

func itemID(b *block) string { return itemKinds[b.kind].prefix + b.id }

func itemPart(b *block) string {
	if b.kind == stretto.PartReasoning {
		return fmt.Sprintf(`{"type":"summary_text","text":%s}`, quote(b.content.String()))
	}
	return fmt.Sprintf(`{"type":"output_text","annotations":[],"logprobs":[],"text":%s}`, quote(b.content.String()))
}

func responsesStatus(stop stretto.StopReason) (status, details string) {
	switch stop {
	case stretto.StopLength:
		return "incomplete", `{"reason":"max_output_tokens"}`
	case stretto.StopRefusal:
		return "incomplete", `{"reason":"content_filter"}`
	}
	return "completed", "null"
}
