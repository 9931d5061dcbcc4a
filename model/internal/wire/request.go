package wire

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/mend"
)

// Request is a request whose schemas are in the vendor's dialect. It has an
// Output only if that is to be enforced.
type Request struct {
	stretto.ModelRequest
	Strict bool // Output fits OpenAI's strict mode
}

// Enforcement says when a server can hold a reply to a schema.
type Enforcement int

// The kinds of enforcement.
const (
	WithoutTools Enforcement = iota // a schema would keep the model from calling tools
	Always
	Never
)

var families = []struct {
	name   *regexp.Regexp
	family mend.Family
}{
	{regexp.MustCompile(`(?i)(^|[/.])claude-`), mend.Claude},
	{regexp.MustCompile(`(?i)(^|/)gemini-`), mend.Gemini},
	{regexp.MustCompile(`(?i)(^|/|^ft:)((chat)?gpt-\d|o\d($|-))`), mend.OpenAI},
}

// Family goes by a model's name, since a gateway passes schemas on as they
// are. Any other name at the vendor's own address is one of the vendor's.
func Family(model, baseURL string, vendor mend.Family) mend.Family {
	for _, f := range families {
		if f.name.MatchString(model) {
			return f.family
		}
	}
	if baseURL == "" {
		return vendor
	}
	return mend.Other
}

// prepare also returns, by tool, the names to give the reply's arguments.
func (m *Model) prepare(req stretto.ModelRequest) (Request, map[string]mend.Names) {
	toVendor, fromVendor := map[string]mend.Names{}, map[string]mend.Names{}
	req.Tools = slices.Clone(req.Tools)
	for i, spec := range req.Tools {
		tool := m.Mender.Tool(spec.Schema)
		if req.Tools[i].Schema = tool.Schema; len(tool.ToVendor) > 0 {
			toVendor[spec.Name], fromVendor[spec.Name] = tool.ToVendor, tool.FromVendor
		}
	}
	if len(toVendor) > 0 {
		req.Messages = slices.Clone(req.Messages)
		for i, message := range req.Messages {
			parts := slices.Clone(message.Parts)
			for j, p := range parts {
				if p.Type == stretto.PartCall {
					parts[j].Arguments = toVendor[p.Tool].Apply(sendable(p.Arguments))
				}
			}
			req.Messages[i].Parts = parts
		}
	}

	var output mend.Output
	// A local server may answer to a vendor's name for a model.
	withTools := m.Enforcement == Always && m.Server.kind.Load() == nil
	if len(req.Output) > 0 && !req.Plain && m.Enforcement != Never && (withTools || req.NoCalls || len(req.Tools) == 0) {
		output = m.Mender.Output(req.Output)
	}
	if req.Output = output.Schema; req.Output != nil && !withTools {
		req.Tools = nil // none may be called, and some servers refuse to have both
	}
	return Request{req, output.Strict}, fromVendor
}

// sendable returns arguments that a server can parse.
func sendable(arguments json.RawMessage) json.RawMessage {
	if !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) {
		return json.RawMessage("{}")
	}
	return wellFormed(arguments)
}

// An escaped backslash, a pair of surrogates, or half of one.
var surrogates = regexp.MustCompile(`\\(?i:\\|ud[89ab]..\\ud[c-f]..|ud[89a-f]..)`)

// wellFormed puts U+FFFD for what is not Unicode in some JSON. encoding/json
// does that for a string, but passes raw JSON on as it is.
func wellFormed(data []byte) []byte {
	if bytes.Contains(data, []byte(`\ud`)) || bytes.Contains(data, []byte(`\uD`)) {
		data = surrogates.ReplaceAllFunc(data, func(escape []byte) []byte {
			if len(escape) == len(`\ud800`) {
				return []byte("\uFFFD")
			}
			return escape
		})
	}
	if utf8.Valid(data) { // spares a copy
		return data
	}
	return bytes.ToValidUTF8(data, []byte("\uFFFD"))
}
