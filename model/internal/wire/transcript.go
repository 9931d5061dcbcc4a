package wire

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/text"
)

// Turn is what one side says before the other speaks. In a turn's calls and
// results, Call is the id to put on the wire.
type Turn struct {
	Assistant bool
	Results   []Result // one for each call of the turn before, in its order
	Parts     []stretto.Part
}

// Result is a call's result. Its Text is never blank.
type Result struct {
	Call   stretto.Part
	Text   string
	Failed bool
	Media  []stretto.Part
}

// Rules say what a vendor takes back.
type Rules struct {
	Origin
	// KeepID reports whether a call may go back under the id it came with.
	KeepID func(*stretto.VendorData) bool
	// Media reports whether the vendor reads a media type.
	Media func(mediaType string) bool
	// Keep reports whether a reasoning or opaque part, or blank text, goes back.
	Keep func(stretto.Part) bool
}

var (
	// SafeID matches the call ids that the strictest alphabets allow.
	SafeID     = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)
	unsafeName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)
)

// ImageOrPDF reports whether a media type is one that every vendor reads.
func ImageOrPDF(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}, mediaType)
}

// Blank reports whether s is only white space.
func Blank(s string) bool { return strings.TrimSpace(s) == "" }

// Turns puts a transcript in the shape that all vendors accept: the user speaks
// first, sides alternate, no turn is empty or ends in reasoning, and each call
// has a unique id and one result. Adding messages changes no turn but the last,
// which keeps the request's prefix cacheable.
func (r Rules) Turns(req stretto.ModelRequest) []Turn {
	t := tidier{Rules: r, tools: req.Tools, ids: map[string]bool{}, turns: []Turn{{}}}
	for _, m := range req.Messages {
		if m.Role == stretto.RoleAssistant {
			t.assistant(m.Parts)
		} else {
			t.user(m.Parts)
		}
	}
	for i := range t.turns {
		if turn := &t.turns[i]; len(turn.Parts) == 0 && len(turn.Results) == 0 {
			turn.Parts = []stretto.Part{Text(prompts.NoMessage)}
		}
	}
	// Only a paused server tool may be left for the model to carry on from.
	if last := t.turns[len(t.turns)-1]; last.Assistant && !slices.ContainsFunc(last.Parts, isOpaque) {
		return append(t.turns, Continue())
	}
	return t.turns
}

// Continue is the user's turn for a transcript that must not end with the model's.
func Continue() Turn { return Turn{Parts: []stretto.Part{Text(prompts.Continue)}} }

// Text returns a text part.
func Text(s string) stretto.Part { return stretto.Part{Type: stretto.PartText, Text: s} }

func isOpaque(p stretto.Part) bool { return p.Type == stretto.PartOpaque }

type tidier struct {
	Rules
	tools   []stretto.ToolSpec
	turns   []Turn
	ids     map[string]bool
	waiting map[string]int // from Stretto's id of a call to its place in the last turn's Results
}

func (t *tidier) side(assistant bool) *Turn {
	if t.turns[len(t.turns)-1].Assistant != assistant {
		t.turns = append(t.turns, Turn{Assistant: assistant})
	}
	return &t.turns[len(t.turns)-1]
}

func (t *tidier) assistant(parts []stretto.Part) {
	var (
		kept    []stretto.Part
		results []Result
		waiting = map[string]int{}
	)
	for _, p := range parts {
		switch {
		case p.Type == stretto.PartCall:
			waiting[p.Call] = len(results)
			p.Call, p.Tool, p.Text = t.id(p), t.name(p.Tool), ""
			p.Arguments = sendable(p.Arguments)
			results = append(results, Result{Call: p, Text: prompts.NoResult, Failed: true})
		case p.Type == stretto.PartText && !Blank(p.Text):
		case p.Type == stretto.PartMedia || p.Type == stretto.PartResult || !t.Keep(p):
			continue
		}
		kept = append(kept, p)
	}
	for len(kept) > 0 && kept[len(kept)-1].Type == stretto.PartReasoning {
		kept = kept[:len(kept)-1]
	}
	if len(kept) == 0 {
		return
	}
	turn := t.side(true)
	turn.Parts = append(turn.Parts, kept...)
	if t.waiting = waiting; len(results) > 0 {
		t.side(false).Results = results
	}
}

func (t *tidier) user(parts []stretto.Part) {
	turn := t.side(false)
	for _, p := range parts {
		at, answers := t.waiting[p.Call]
		switch {
		case p.Type == stretto.PartResult && answers:
			result := &turn.Results[at]
			result.Text, result.Failed = p.Text, p.Outcome != "" && p.Outcome.Failed()
			if Blank(p.Text) {
				result.Text = prompts.EmptyResult
			}
		case p.Type == stretto.PartResult:
			turn.Parts = append(turn.Parts, Text(fmt.Sprintf(prompts.StrayResult, p.Tool, p.Text)))
		case p.Type == stretto.PartMedia && answers:
			turn.Results[at].Media = append(turn.Results[at].Media, t.media(p))
		case p.Type == stretto.PartMedia:
			turn.Parts = append(turn.Parts, t.media(p))
		case p.Type == stretto.PartText && !Blank(p.Text):
			turn.Parts = append(turn.Parts, p)
		}
	}
}

// media turns what the vendor would refuse into text. It would otherwise fail
// every later request of the conversation too.
func (t *tidier) media(p stretto.Part) stretto.Part {
	mediaType, _, _ := strings.Cut(strings.ToLower(p.MediaType), ";")
	p.MediaType = strings.TrimSpace(mediaType)
	switch {
	case len(p.Data) > 0 && t.Media(p.MediaType):
		return p
	case strings.HasPrefix(p.MediaType, "text/") && utf8.Valid(p.Data) && !Blank(string(p.Data)):
		return Text(string(p.Data))
	}
	return Text(fmt.Sprintf(prompts.UnreadableMedia, p.MediaType, len(p.Data)))
}

// id derives nine letters and digits where the vendor's id will not do, as
// that suits every vendor.
func (t *tidier) id(p stretto.Part) string {
	var id string
	if v := p.Vendor; v != nil && v.API == t.API && v.ID != "" && t.KeepID(v) {
		id = v.ID
	}
	for salt := 0; id == "" || t.ids[id]; salt++ {
		h := fnv.New32a()
		fmt.Fprint(h, p.Call, "/", salt)
		id = fmt.Sprintf("c%08x", h.Sum32())
	}
	t.ids[id] = true
	return id
}

// name makes a name that a model invented legal to send back.
func (t *tidier) name(name string) string {
	if slices.ContainsFunc(t.tools, func(tool stretto.ToolSpec) bool { return tool.Name == name }) {
		return name
	}
	return cmp.Or(text.Head(unsafeName.ReplaceAllString(name, "_"), 64), "unknown")
}

// Attachments returns the media of a turn's results, each run headed by a line
// that names its call, for a format whose results hold only text.
func (t Turn) Attachments() (parts []stretto.Part) {
	for _, r := range t.Results {
		if len(r.Media) > 0 {
			parts = append(parts, Text(fmt.Sprintf(prompts.ResultContinued, r.Call.Tool, r.Call.Call)))
			parts = append(parts, r.Media...)
		}
	}
	return parts
}
