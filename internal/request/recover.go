package request

import (
	"errors"
	"slices"

	"github.com/stretto/stretto"
)

const (
	// Once a request is known to be accepted, the search for one that leaves out less
	// ends after this many trials, or this many tokens in trials that were accepted.
	maxTrials      = 60
	maxTrialTokens = 1_000_000
	// An error that may be an outage is looked into only at every so many attempts.
	doubtPeriod = 5
)

// Vendor is the model, as recovery uses it.
type Vendor interface {
	// Send makes the step's request, and reports whether any output came.
	Send(Plan) (began bool, err error)
	// Probe finds out whether a request is accepted, and drops its reply.
	Probe(stretto.ModelRequest) error
	Summarise(*Summary) (string, error)
}

// Tries says where an attempt stands among its step's.
type Tries struct {
	Attempt int
	// Counted: the agent has set how many requests a failing model gets.
	Counted bool
}

// Recover follows a request that failed before any output. If it may have been
// refused for what it had, Recover looks for the least that must be left out, and
// sends the request without it. The error is nil if a Send succeeded.
func (s Step) Recover(p Plan, failure error, tries Tries, v Vendor) error {
	verdict := judge(failure)
	if verdict == unrelated {
		return failure
	}
	e, _ := errors.AsType[*stretto.ModelError](failure)
	options := s.options(p)
	c := s.clues(p, e, options)
	r := &recovery{step: s, first: p, refusal: e, vendor: v, doubtful: verdict == doubtful, overflow: c.named[summarise]}
	r.rungs, r.named = c.rungs(options)
	r.guesses, r.answers = s.guesses(p, e, c, options), map[string]bool{}
	r.answers[r.key(nil)] = false
	if r.doubtful {
		suspect := r.named > 0 || s.newMedia(options) || s.afterFailedTurn()
		if due := suspect && tries.Attempt == 1 || (suspect || !tries.Counted) && tries.Attempt%doubtPeriod == 0; !due {
			return failure
		}
	}
	return r.run()
}

// afterFailedTurn reports whether the turn before this one got no answer.
func (s Step) afterFailedTurn() bool {
	for _, m := range slices.Backward(s.Messages) {
		if m.Turn != s.Turn {
			return m.Role != stretto.RoleAssistant
		}
	}
	return false
}

type recovery struct {
	step     Step
	first    Plan
	refusal  *stretto.ModelError
	vendor   Vendor
	doubtful bool
	overflow bool

	guesses []option
	rungs   [][]option
	named   int
	answers map[string]bool // whether a request is accepted, by key

	summarised    int
	summary       string
	trials, spent int
}

func summarises(o option) bool { return o.kind == summarise }

func (r *recovery) key(set []option) string {
	key := r.first.Frame.Remedies.with(set).key()
	if slices.ContainsFunc(set, summarises) {
		key += "+"
	}
	return key
}

func (r *recovery) run() error {
	for {
		set, done := r.next()
		switch {
		case done && set == nil:
			return r.refusal
		case done:
			return r.finish(set)
		case r.summarised == 0 && slices.ContainsFunc(set, summarises):
			if err := r.summarise(); err != nil {
				return err
			}
			continue
		}
		// A trial whose acceptance would end the search is the step's request itself.
		key, p := r.key(set), r.plan(set)
		r.answers[key] = true
		var err error
		if best, last := r.next(); last && !r.doubtful && r.key(best) == key {
			var began bool
			if began, err = r.vendor.Send(p); began || err == nil {
				return err
			}
		} else {
			req := p.Request()
			if err = r.vendor.Probe(req); err == nil {
				r.spent += estimate(req)
			}
		}
		if err != nil && !r.refuses(err) {
			return err
		}
		r.answers[key] = err == nil
		// The first sign of life may only be the end of an outage.
		if r.trials++; r.doubtful && err == nil && r.trials == 1 && len(set) > 1 {
			if over, err := r.sendWhole(); over {
				return err
			}
		}
	}
}

// refuses reports whether a trial's failure says something about the trial. A
// vendor that refuses with a 4xx can have an outage in the middle of the search.
func (r *recovery) refuses(err error) bool {
	v := judge(err)
	r.doubtful = r.doubtful || v == doubtful
	return v != unrelated
}

func (r *recovery) sendWhole() (over bool, err error) {
	began, err := r.vendor.Send(r.first)
	return began || judge(err) == unrelated, err
}

// finish sends the request that the search has settled on. If a failure may have
// been an outage, each remedy must first prove needed while the vendor is up.
func (r *recovery) finish(set []option) error {
	if r.doubtful {
		for i := len(set) - 1; i >= 0 && len(set) > 1 && r.trials < 2*maxTrials && r.spent < maxTrialTokens; i-- {
			fewer := slices.Delete(slices.Clone(set), i, i+1)
			req := r.plan(fewer).Request()
			r.trials++
			if err := r.vendor.Probe(req); err == nil {
				set, r.spent = fewer, r.spent+estimate(req)
			} else if !r.refuses(err) {
				return err
			}
		}
		if over, err := r.sendWhole(); over {
			return err
		}
	}
	_, err := r.vendor.Send(r.plan(set))
	return err
}

// summarise makes the summary, or else takes it off the ladder.
func (r *recovery) summarise() error {
	req := r.first.Request()
	window := min(r.step.window(), estimate(req))
	free := room(window, req)
	job := r.first.summary(cut(r.step.Messages, free/4), window, free)
	summary, err := r.vendor.Summarise(job)
	switch {
	case err == nil:
		r.summarised, r.summary = job.Summarised, summary
		return nil
	case judge(err) == unrelated && !errors.Is(err, ErrUnfinished):
		return err
	case errors.Is(err, ErrUnfinished) && r.step.Memory.Messages > 0 && !r.step.afterFailedTurn():
		// The history is worth one failed turn: the next may get its summary.
		return r.refusal
	}
	i := slices.IndexFunc(r.rungs, func(rung []option) bool { return summarises(rung[0]) })
	if r.rungs = slices.Delete(r.rungs, i, i+1); i < r.named {
		r.named--
	}
	return nil
}

// ErrUnfinished is a summary or a set of notes that was cut off, refused or empty.
var ErrUnfinished = errors.New("the model did not finish")

func (r *recovery) plan(set []option) Plan {
	p := r.first
	p.Frame.Remedies = p.Frame.Remedies.with(set)
	changes := p.Frame.Remedies.describe(r.first.Frame.Remedies, p.Frame.Tools)
	if slices.ContainsFunc(set, summarises) {
		p.Messages = p.Messages[r.summarised-p.Frame.Summarised:]
		p.Frame.Summarised, p.Frame.Summary, p.Frame.Digests.Summary = r.summarised, r.summary, Digest(r.summary)
		changes = append(changes, "older messages were summarised")
		// Once may be for something that the summary happened to cover; twice is for length.
		window := max(estimate(r.first.Request())*9/10, minWindow)
		p.learn(func(l *Lessons) {
			if r.overflow || l.Shrunk {
				l.Window = min(window, r.step.window())
			}
			l.Shrunk = true
		})
	}
	p.Adjusted = adjustment(changes, r.refusal)
	return r.step.remember(p)
}
