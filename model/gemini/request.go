package gemini

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/wire"
)

// Google's documented stand-in for the signature of a call that it did not sign.
const unsigned = "skip_thought_signature_validator"

const minProBudget = 128

var (
	// These models think within a budget of tokens, and do not insist on signatures.
	budgeted = regexp.MustCompile(`gemini-[12]\.`)
	budgets  = map[string]int{"minimal": 512, "low": 2048, "medium": 8192, "high": 24576}
)

// current reports whether a model is Gemini 3 or later. Those take a schema
// beside tools, and media inside a function's response.
func current(model string) bool {
	return strings.Contains(model, "gemini-") && !budgeted.MatchString(model)
}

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
	Parts       []any             `json:"parts,omitempty"`
	Description string            `json:"description,omitempty"`
	Schema      json.RawMessage   `json:"parametersJsonSchema,omitempty"`
}

type encoder struct {
	wire.Origin
	model   string
	options Options
}

func (e encoder) request(req wire.Request) map[string]any {
	body := map[string]any{"contents": e.contents(req.ModelRequest)}
	if !wire.Blank(req.Instructions) {
		body["systemInstruction"] = content{Parts: []any{part{Text: &req.Instructions}}}
	}
	if len(req.Tools) > 0 {
		declarations := make([]function, len(req.Tools))
		for i, t := range req.Tools {
			declarations[i] = function{Name: t.Name, Description: t.Description, Schema: t.Schema}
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
	wire.SetObject(generation, "thinkingConfig", e.thinking(req.Plain))
	if req.Output != nil {
		generation["responseMimeType"], generation["responseJsonSchema"] = "application/json", req.Output
	}
	wire.SetObject(body, "generationConfig", generation)
	return body
}

func (e encoder) thinking(plain bool) map[string]any {
	effort := e.options.Reasoning
	switch {
	case effort == "", effort == "none" && plain: // how to turn it off is our guess
		return nil
	case effort == "none" && !strings.Contains(e.model, "-pro"):
		return map[string]any{"thinkingBudget": 0}
	case effort == "none" && budgeted.MatchString(e.model): // a Pro model always thinks
		return map[string]any{"thinkingBudget": minProBudget}
	case effort == "none":
		return map[string]any{"thinkingLevel": "LOW"}
	case effort == "max":
		effort = "high"
	}
	thinking := map[string]any{"thinkingLevel": strings.ToUpper(effort)}
	if budgeted.MatchString(e.model) {
		thinking = map[string]any{"thinkingBudget": cmp.Or(budgets[effort], budgets["high"])}
	}
	wire.Set(thinking, "includeThoughts", !plain)
	return thinking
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
		for i, r := range turn.Results {
			key := "output"
			if r.Failed {
				key = "error"
			}
			response := &function{ID: e.id(r.Call), Name: r.Call.Tool, Response: map[string]string{key: r.Text}}
			if current(e.model) && !req.Plain && !slices.ContainsFunc(r.Media, unfitForResponse) {
				response.Parts, turn.Results[i].Media = e.parts(r.Media), nil
			}
			responses = append(responses, part{FunctionResponse: response})
		}
		for _, parts := range [][]any{responses, e.parts(append(turn.Attachments(), turn.Parts...))} {
			if len(parts) > 0 {
				out = append(out, content{"user", parts})
			}
		}
	}
	return out
}

func unfitForResponse(p stretto.Part) bool {
	return p.Type != stretto.PartMedia || !wire.ImageOrPDF(p.MediaType)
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
