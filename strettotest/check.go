package strettotest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

var (
	namePattern     = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	overflowPattern = regexp.MustCompile(`(?i)prompt (is )?too long|context_length_exceeded|maximum context length|input token count.*exceeds|exceed_context_size_error`)
)

// CheckRequest returns the reason for which the API's vendor would refuse a
// request with this body, or nil. It knows the rules about transcripts: how
// calls pair with results, what ids and names may be, what may not be empty,
// and that signed reasoning comes back unchanged. It also knows the commonest
// rules about schemas, and that text must be Unicode.
func CheckRequest(api string, body []byte) error {
	format, ok := formats[api]
	if !ok {
		return fmt.Errorf("unknown API %q: use %s, %s, %s or %s", api, Anthropic, OpenAIChat, OpenAIResponses, Gemini)
	}
	_, err := format.read(body)
	return err
}

// wireRequest is a request with the options that shape its response.
type wireRequest struct {
	Request
	stream             bool
	includeUsage       bool // Chat Completions
	encryptedReasoning bool // Responses
}

// add starts a message.
func (r *wireRequest) add(role stretto.Role, parts ...stretto.Part) {
	r.Messages = append(r.Messages, stretto.Message{Role: role, Parts: parts})
}

// extend adds to the last message if it has this role, and else starts one.
func (r *wireRequest) extend(role stretto.Role, parts ...stretto.Part) {
	if !r.endsWith(role) {
		r.add(role)
	}
	last := &r.Messages[len(r.Messages)-1]
	last.Parts = append(last.Parts, parts...)
}

func (r *wireRequest) endsWith(role stretto.Role) bool {
	return len(r.Messages) > 0 && r.Messages[len(r.Messages)-1].Role == role
}

func (r *wireRequest) instruct(text string) {
	if r.Instructions != "" && text != "" {
		r.Instructions += "\n"
	}
	r.Instructions += text
}

func (r *wireRequest) addTool(name string, pattern *regexp.Regexp, maxLen int) error {
	if len(name) > maxLen || !pattern.MatchString(name) {
		return fmt.Errorf("tools: the name %q must match %s and have at most %d characters", name, pattern, maxLen)
	}
	if slices.Contains(r.Tools, name) {
		return fmt.Errorf("tools: the name %q is not unique", name)
	}
	r.Tools = append(r.Tools, name)
	return nil
}

// pairResults checks that each call has exactly one result, in the very next
// message, and gives results their tool's name. Calls without an id pair with
// results by name, in order.
func pairResults(messages []stretto.Message) error {
	var waiting []stretto.Part
	for _, m := range messages {
		var calls []stretto.Part
		for i, p := range m.Parts {
			switch p.Type {
			case stretto.PartCall:
				if p.Call != "" && slices.ContainsFunc(calls, func(c stretto.Part) bool { return c.Call == p.Call }) {
					return fmt.Errorf("the call id %q is not unique", p.Call)
				}
				calls = append(calls, p)
			case stretto.PartResult:
				if m.Role != stretto.RoleTool {
					return fmt.Errorf("the result %q is in a message of the role %s", p.Call, m.Role)
				}
				j := slices.IndexFunc(waiting, func(c stretto.Part) bool {
					return c.Call == p.Call && (c.Call != "" || c.Tool == p.Tool)
				})
				if j < 0 {
					return fmt.Errorf("the result %q answers no open call in the message before it", p.Call)
				}
				m.Parts[i].Tool = waiting[j].Tool
				waiting = slices.Delete(waiting, j, j+1)
			}
		}
		if len(waiting) > 0 {
			break
		}
		waiting = calls
	}
	if len(waiting) > 0 {
		return fmt.Errorf("the call %q to %s has no result in the next message", waiting[0].Call, waiting[0].Tool)
	}
	return nil
}

// signaturePrefix marks this package's signatures. It is whole base64 groups.
const signaturePrefix = "c2NyaXB0"

// sign stands in for a vendor's signature. It needs no state to verify.
func sign(content string) string {
	sum := sha256.Sum256([]byte(content))
	return signaturePrefix + base64.StdEncoding.EncodeToString(sum[:18])
}

// altered reports whether this package made the signature, for other content.
func altered(signature, content string) bool {
	return strings.HasPrefix(signature, signaturePrefix) && signature != sign(content)
}

func isObject(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && json.Valid(data)
}

// callPart keeps arguments that are not a JSON object as text.
func callPart(id, tool, args string) stretto.Part {
	if !isObject([]byte(args)) {
		return stretto.Part{Type: stretto.PartCall, Call: id, Tool: tool, Text: args}
	}
	return stretto.Part{Type: stretto.PartCall, Call: id, Tool: tool, Arguments: json.RawMessage(args)}
}

// mediaParts decodes a data URL. Media given by reference has no Data.
func mediaParts(url, name string) ([]stretto.Part, error) {
	rest, inline := strings.CutPrefix(url, "data:")
	if !inline {
		return []stretto.Part{{Type: stretto.PartMedia, Name: name}}, nil
	}
	mediaType, encoded, ok := strings.Cut(rest, ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return nil, fmt.Errorf("the data URL that starts %.40q is not base64", url)
	}
	return []stretto.Part{{Type: stretto.PartMedia, Name: name, MediaType: mediaType, Data: data}}, nil
}

// resultParts makes one result of the text among parts, followed by the media.
func resultParts(call string, parts []stretto.Part) []stretto.Part {
	out := []stretto.Part{{Type: stretto.PartResult, Call: call, Text: stretto.Message{Parts: parts}.Text()}}
	for _, p := range parts {
		if p.Type == stretto.PartMedia {
			p.Call = call
			out = append(out, p)
		}
	}
	return out
}

// content is a field that holds a string or a list of blocks.
type content[B any] struct {
	text   *string
	blocks []B
}

func (c *content[B]) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &c.text)
	}
	return json.Unmarshal(data, &c.blocks)
}

func (c content[B]) absent() bool { return c.text == nil && len(c.blocks) == 0 }

// parts decodes the content. An empty string has no parts.
func (c content[B]) parts(decode func(B) ([]stretto.Part, error)) ([]stretto.Part, error) {
	if c.text != nil && *c.text != "" {
		return []stretto.Part{{Type: stretto.PartText, Text: *c.text}}, nil
	}
	var all []stretto.Part
	for i, b := range c.blocks {
		parts, err := decode(b)
		if err != nil {
			return nil, fmt.Errorf("content.%d: %w", i, err)
		}
		all = append(all, parts...)
	}
	return all, nil
}
