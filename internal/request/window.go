package request

import (
	"cmp"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/text"
)

const (
	defaultWindow = 200_000
	// No smaller window is learnt.
	minWindow = 1000
	// A prompt count outside this range is no sign of truncation: test servers
	// report small constants, and only servers with small windows truncate.
	minTruncated, maxTruncated = 1500, 33_000

	// Rough figures, for what no vendor has counted yet.
	bytesPerToken  = 4
	tokensPerMedia = 2000

	// A summary is asked for in pieces of at least minPiece bytes, and about maxPieces at most.
	minPiece, maxPieces = 1000, 32
	summaryOverhead     = 1200
	// How many messages later a failed summary is asked for again in the same turn.
	summaryPause = 8
)

func tokens(messages ...stretto.Message) (n int) {
	for _, m := range messages {
		n += 4
		for _, p := range m.Parts {
			if n += (len(p.Text) + len(p.Arguments)) / bytesPerToken; p.Type == stretto.PartMedia {
				n += tokensPerMedia
			}
		}
	}
	return n
}

// fixedTokens estimates what no summary can shrink.
func fixedTokens(req stretto.ModelRequest) int {
	n := len(req.Instructions)
	for _, t := range req.Tools {
		n += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return n / bytesPerToken
}

func estimate(req stretto.ModelRequest) int { return fixedTokens(req) + tokens(req.Messages...) }

func (s Step) window() int {
	w := cmp.Or(s.AgentWindow, s.ServerWindow, defaultWindow)
	return min(w, cmp.Or(s.ServerWindow, w), cmp.Or(s.lessons().Window, w))
}

// room is the part of a window that messages may take.
func room(window int, req stretto.ModelRequest) int { return max(window-fixedTokens(req), window/4) }

// Counted takes the vendor's count of the prompt. One that is far under what was
// sent shows a server that truncates in silence, and so its window.
func (p *Plan) Counted(req stretto.ModelRequest, u stretto.Usage) {
	prompt, sent := int(u.Input+u.CacheRead+u.CacheWrite), fixedTokens(req)
	for _, m := range req.Messages {
		for _, part := range m.Parts {
			if part.Type != stretto.PartReasoning { // which a server may rightly drop
				sent += (len(part.Text) + len(part.Arguments)) / bytesPerToken
			}
		}
	}
	p.learn(func(l *Lessons) {
		l.Counted = max(l.Counted, prompt)
		switch {
		case l.Counted >= minTruncated && l.Counted <= maxTruncated && sent > 2*l.Counted:
			l.Window = min(l.Counted, cmp.Or(l.Window, l.Counted))
		case l.Window > 0 && prompt > 2*l.Window:
			l.Window = 0 // it has been proved wrong
		}
	})
}

// Summary is a job for the model: to say in short what the messages up to a position say.
type Summary struct {
	Summarised int

	soFar, transcript string
	piece, words      int
}

// DueSummary returns the summary that a filling window calls for, or nil.
func (s Step) DueSummary(p Plan, req stretto.ModelRequest) *Summary {
	if s.Memory.FailedTurn == s.Turn && s.end() < s.Memory.SummaryAt {
		return nil
	}
	used, window := estimate(req), s.window()
	if since := s.TokensAt - s.Summarised; s.Tokens > 0 && since >= 0 && since <= len(s.Messages) {
		counted := s.Tokens + tokens(s.Messages[since:]...)
		if s.lessons().Window == 0 || counted > used { // a learnt window may be an estimate itself
			used = counted
		}
	}
	free := room(window, req)
	if used-fixedTokens(req) <= free*4/5 {
		return nil
	}
	// One that frees little would be due again at the next step.
	if at := cut(s.Messages, free/4); tokens(s.Messages[:at]...) >= min(free, tokens(s.Messages...))/4 {
		return p.summary(at, window, free)
	}
	return nil
}

// WithSummary is the step once a summary has been made.
func (s Step) WithSummary(summarised int, summary string) Step {
	s.Messages = s.Messages[summarised-s.Summarised:]
	s.Summarised, s.Summary, s.Tokens = summarised, summary, 0
	return s
}

// WithoutSummary is the step once a summary has failed.
func (s Step) WithoutSummary() Step {
	s.Memory.FailedTurn, s.Memory.SummaryAt = s.Turn, s.end()+summaryPause
	return s
}

// cut returns how many messages to summarise so that about keep tokens are
// left. It never parts a call from its result, and always leaves the latest exchange.
func cut(messages []stretto.Message, keep int) (at int) {
	for i, kept := len(messages)-1, 0; i > 0; i-- {
		if kept += tokens(messages[i]); kept > keep && at != 0 {
			break
		}
		if messages[i].Role != stretto.RoleTool {
			at = i
		}
	}
	return at
}

// summary covers the plan's first messages, less what the model has refused of them.
func (p Plan) summary(messages, window, free int) *Summary {
	if messages == 0 {
		return nil
	}
	f := p.Frame
	job := &Summary{
		Summarised: f.Summarised + messages,
		piece:      max(window*bytesPerToken*2/3-summaryOverhead, minPiece), words: min(max(free/6, 100), 2000),
	}
	if _, refused := f.Remedies.Clips[f.Summarised]; !refused && f.Remedies.Forgotten < f.Summarised {
		job.soFar = f.Summary
	}
	var b strings.Builder
	for i, m := range p.Messages[:messages] {
		if at := f.Summarised + i + 1; at > f.Remedies.Forgotten {
			prompts.Render(&b, f.Remedies.message(at, m))
		}
	}
	job.transcript = b.String()
	return job
}

// Write has the model fold the transcript into the summary, in pieces that fit.
// Ask must fail for a reply that is unfinished or empty.
func (j Summary) Write(ask func(instructions, prompt string) (string, error)) (string, error) {
	summary, size := j.soFar, j.piece
	rest := abridge(j.transcript, maxPieces*size)
	for left := 2 * maxPieces; rest != ""; left-- {
		piece := text.Head(rest, max(size-len(summary), size/2))
		next, err := ask(prompts.SummaryInstructions(j.words), prompts.SummaryPrompt(summary, piece))
		switch v := judge(err); {
		case err == nil:
			summary, rest = next, rest[len(piece):]
		case (v == refused || v == doubtful) && len(piece) > minPiece && left > 0:
			size = len(piece) / 2
			rest = abridge(rest, maxPieces*size)
		default:
			return "", err
		}
	}
	return summary, nil
}
