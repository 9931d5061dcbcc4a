package gemini

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/wire"
)

// Google's documented stand-in for the signature of a call that it did not sign.
const unsigned = "skip_thought_signature_validator"

var (
	// These models think within a budget of tokens, and do not insist on signatures.
	budgeted = regexp.MustCompile(`gemini-[12]\.`)
	budgets  = map[string]int{"minimal": 512, "low": 2048, "medium": 8192, "high": 24576}
)

type content struct {
	Role  string `json:"role,omitempty"`
	Parts []any  `json:"parts"` // part, or a part as the vendor wrote it
}

type part struct {
	Text             *string   `json:"text,omitempty"`
	Thought          bool      `json:"thought,omitempty"`
	InlineData       *blob     `json:"inlineData,omitempty"`
	FunctionCall     *function `json:"functionCall,omitempty"`
	FunctionResponse *function `json:"functionResponse,omitempty"`
	ThoughtSignature string    `json:"thoughtSignature,omitempty"`
}

type blob struct {
	MIMEType string `json:"mimeType"`
	Data     []byte `json:"data"`
}

type function struct {
	ID          string            `json:"id,omitempty"`
	Name        string            `json:"name"`
	Args        json.RawMessage   `json:"args,omitempty"`
	Response    map[string]string `json:"response,omitempty"`
	Description string            `json:"description,omitempty"`
	Schema      json.RawMessage   `json:"parametersJsonSchema,omitempty"`
}

type encoder struct {
	wire.Origin
	model   string
	options Options
}

func (e encoder) request(req stretto.ModelRequest) map[string]any {
	body := map[string]any{"contents": e.contents(req)}
	if !wire.Blank(req.Instructions) {
		body["systemInstruction"] = content{Parts: []any{part{Text: &req.Instructions}}}
	}
	if len(req.Tools) > 0 {
		declarations := make([]function, len(req.Tools))
		for i, t := range req.Tools {
			declarations[i] = function{Name: t.Name, Description: t.Description, Schema: wire.Schema(t)}
		}
		body["tools"] = []any{map[string]any{"functionDeclarations": declarations}}
		if req.NoCalls {
			body["toolConfig"] = map[string]any{"functionCallingConfig": map[string]any{"mode": "NONE"}}
		}
	}
	generation := map[string]any{}
	wire.Set(generation, "maxOutputTokens", e.options.MaxOutputTokens)
	wire.Set(generation, "temperature", e.options.Temperature)
	wire.Set(generation, "topP", e.options.TopP)
	switch effort := e.options.Reasoning; {
	case effort == "":
	case effort == "none":
		generation["thinkingConfig"] = map[string]any{"thinkingBudget": 0}
	case budgeted.MatchString(e.model):
		generation["thinkingConfig"] = map[string]any{"includeThoughts": true, "thinkingBudget": cmp.Or(budgets[effort], budgets["high"])}
	default:
		generation["thinkingConfig"] = map[string]any{"includeThoughts": true, "thinkingLevel": strings.ToUpper(effort)}
	}
	if len(generation) > 0 {
		body["generationConfig"] = generation
	}
	return body
}

func (e encoder) contents(req stretto.ModelRequest) (out []content) {
	rules := wire.Rules{
		Origin: e.Origin,
		KeepID: func(*stretto.VendorData) bool { return true },
		Media: func(mediaType string) bool {
			return wire.ImageOrPDF(mediaType) && mediaType != "image/gif" || mediaType == "image/heic" || mediaType == "image/heif"
		},
		Keep: func(p stretto.Part) bool { return len(e.Data(p)) > 0 },
	}
	turns := rules.Turns(req)
	if turns[len(turns)-1].Assistant {
		turns = append(turns, wire.Continue())
	}
	for _, turn := range turns {
		if turn.Assistant {
			out = append(out, content{"model", e.parts(turn.Parts)})
			continue
		}
		// Responses have a turn to themselves: Vertex AI counts its parts against the calls.
		var responses []any
		for _, r := range turn.Results {
			key := "output"
			if r.Failed {
				key = "error"
			}
			responses = append(responses, part{FunctionResponse: &function{ID: e.id(r.Call), Name: r.Call.Tool, Response: map[string]string{key: r.Text}}})
		}
		for _, parts := range [][]any{responses, e.parts(append(turn.Attachments(), turn.Parts...))} {
			if len(parts) > 0 {
				out = append(out, content{"user", parts})
			}
		}
	}
	return out
}

// id is empty unless this model gave the call one. Others match by order, and Vertex AI refuses ids.
func (e encoder) id(call stretto.Part) string {
	if v := call.Vendor; v != nil && v.API == e.API && v.ID != "" && cmp.Or(v.Model, e.Name) == e.Name {
		return call.Call
	}
	return ""
}

func (e encoder) parts(parts []stretto.Part) (out []any) {
	needsSignature := !budgeted.MatchString(e.model)
	for _, p := range parts {
		if p.Type == stretto.PartOpaque {
			out = append(out, e.Data(p))
			continue
		}
		next := part{ThoughtSignature: wire.DataOf[partData](e.Origin, p).Signature}
		switch p.Type {
		case stretto.PartCall:
			next.FunctionCall = &function{ID: e.id(p), Name: p.Tool, Args: p.Arguments}
			if needsSignature {
				next.ThoughtSignature, needsSignature = cmp.Or(next.ThoughtSignature, unsigned), false
			}
		case stretto.PartMedia:
			next.InlineData = &blob{p.MediaType, p.Data}
		default:
			next.Text, next.Thought = new(p.Text), p.Type == stretto.PartReasoning
		}
		out = append(out, next)
	}
	return out
}
