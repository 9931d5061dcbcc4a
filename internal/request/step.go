package request

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
)

// Past this many notices, they are folded into the instructions.
const maxNotices = 16

// Memory is what a conversation keeps from one accepted request for the next. Its JSON is stored.
type Memory struct {
	Last     Frame `json:"last"`
	Messages int   `json:"messages"` // how many the transcript had then

	// Last's instructions were made of the agent's own, these notes and this schema.
	Own    int64    `json:"own"`
	Notes  []string `json:"notes,omitempty"`
	Stated string   `json:"stated,omitempty"`
	// With its notices, the model has been given these notes too, and last asked for this schema.
	Told  []string `json:"told,omitempty"`
	Asked int64    `json:"asked"`

	Models map[string]Lessons `json:"models,omitempty"`
	Loop   Loop               `json:"loop,omitzero"`
	// After a summary has failed in this turn, none is asked for before this position.
	FailedTurn int `json:"failed_turn,omitempty"`
	SummaryAt  int `json:"summary_at,omitempty"`
}

// Lessons are what has been learnt of one model.
type Lessons struct {
	Remedies Remedies `json:"remedies,omitzero"`
	Window   int      `json:"window,omitempty"`
	// Counted is the largest prompt that it has reported, in tokens.
	Counted int `json:"counted,omitempty"`
	// Shrunk says that it once took a shorter request in place of one that it refused.
	Shrunk bool `json:"shrunk,omitempty"`
}

// Step is what one model step has to work with.
type Step struct {
	Memory       Memory
	Conversation string
	Turn         int
	Model        string

	Instructions string
	Notes        []stretto.Note
	Tools        []stretto.ToolSpec
	Output       json.RawMessage
	// Last is a subagent's final chance to report.
	Last bool

	Summarised int
	Summary    string
	Messages   []stretto.Message // after the summary, as Shown gives them

	// The agent's and the server's word on the context window, or zero.
	AgentWindow, ServerWindow int
	// The vendor counted Tokens when the transcript had TokensAt messages.
	Tokens, TokensAt int
}

// Plan is a request, and what to keep if the vendor accepts it.
type Plan struct {
	Frame    Frame
	Messages []stretto.Message // after the frame's summary
	Memory   Memory
	// Adjusted says which remedies are new in it, and why.
	Adjusted string
}

// Request builds the request.
func (p Plan) Request() stretto.ModelRequest { return p.Frame.Build(p.Messages) }

func (s Step) end() int { return s.Summarised + len(s.Messages) }

func (s Step) lessons() Lessons { return s.Memory.Models[s.Model] }

// Plan makes the step's first request. What has changed since the last is
// appended where that can be done, so that caches and signatures stay good.
func (s Step) Plan() Plan {
	m, own := s.Memory, Digest(s.Instructions)
	ids := make([]string, len(s.Notes))
	for i, n := range s.Notes {
		ids[i] = n.ID
	}
	notices := slices.Clone(m.Last.Notices)
	deleted := slices.ContainsFunc(slices.Concat(m.Notes, m.Told), func(id string) bool { return !slices.Contains(ids, id) })
	if m.Own != own || deleted || m.Last.Summarised != s.Summarised || len(notices) >= maxNotices {
		m.Own, m.Notes, m.Told, m.Stated, m.Asked, notices = own, ids, nil, string(s.Output), Digest(s.Output), nil
	}
	tell := func(text string, inResult bool) {
		if n := (Notice{s.end(), text, inResult}); !slices.Contains(notices, n) { // an earlier attempt may have
			notices = append(notices, n)
		}
	}
	if m.Loop.Warn {
		tell(prompts.Loop, true)
	}
	var stated, fresh []stretto.Note
	for _, n := range s.Notes {
		switch {
		case slices.Contains(m.Notes, n.ID):
			stated = append(stated, n)
		case n.Conversation == s.Conversation && s.Conversation != "": // the transcript still says it
		case !slices.Contains(m.Told, n.ID):
			fresh, m.Told = append(fresh, n), append(slices.Clip(m.Told), n.ID)
		}
	}
	if len(fresh) > 0 {
		tell(prompts.Notes(fresh), false)
	}
	if asked := Digest(s.Output); asked != m.Asked {
		m.Asked = asked
		tell(cmp.Or(prompts.Output(string(s.Output)), prompts.NoOutput), false)
	}
	if s.Last {
		tell(prompts.LastStep, false)
	}
	sections := []string{s.Instructions, prompts.Notes(stated), prompts.Output(m.Stated)}
	f := Frame{
		Model: s.Model, Instructions: strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n\n"),
		Tools: s.Tools, Summary: s.Summary, Summarised: s.Summarised, Notices: notices,
		Remedies: s.lessons().Remedies, NoCalls: s.Last, Output: s.Output,
	}
	f.Digests = Digests{Digest(f.Instructions), toolsDigest(f.Tools...), Digest(f.Summary)}
	return s.remember(Plan{Frame: f, Messages: s.Messages, Memory: m})
}

// remember works out which reasoning the frame makes stale, and puts the frame in the plan's memory.
func (s Step) remember(p Plan) Plan {
	f, last, seen := &p.Frame, s.Memory.Last, s.Memory.Messages
	f.Remedies, f.Stale = f.Remedies.within(f.Summarised, s.end()), last.Stale
	same := f.Digests == last.Digests && f.Summarised == last.Summarised &&
		len(f.Notices) >= len(last.Notices) && slices.Equal(f.Notices[:len(last.Notices)], last.Notices) &&
		f.Remedies.within(0, seen).key() == last.Remedies.within(0, seen).key()
	if !same && seen > 0 {
		f.Stale = s.end()
	}
	p.Memory.Last, p.Memory.Messages = *f, s.end()
	p.learn(func(l *Lessons) { l.Remedies = f.Remedies })
	return p
}

func (p *Plan) learn(change func(*Lessons)) {
	models := map[string]Lessons{}
	maps.Copy(models, p.Memory.Models)
	l := models[p.Frame.Model]
	change(&l)
	models[p.Frame.Model], p.Memory.Models = l, models
}
