package strettotest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/routine"
)

// errBroken ends a reply by dropping the connection.
var errBroken = errors.New("connection dropped")

// failure ends a reply with a vendor's error.
type failure struct {
	status     int
	message    string
	retryAfter time.Duration
	inStream   bool // under HTTP 200, even if nothing has been said
}

func (f *failure) Error() string { return f.message }

// block is one part of a reply.
type block struct {
	kind    stretto.PartType
	index   int
	id      string
	tool    string
	content strings.Builder // text, or a call's arguments
	partial bool            // a call whose arguments were never finished
}

// answer is a reply that has ended without a failure.
type answer struct {
	blocks []*block
	stop   stretto.StopReason
	usage  stretto.Usage
}

// reason gives a format's word for how the reply ended.
func (a answer) reason(unusual map[stretto.StopReason]string, withCalls, without string) string {
	if slices.ContainsFunc(a.blocks, func(b *block) bool { return b.kind == stretto.PartCall }) {
		return cmp.Or(unusual[a.stop], withCalls)
	}
	return cmp.Or(unusual[a.stop], without)
}

// events are what happens in a reply. At most one block is open at a time.
type events interface {
	begin(input stretto.Usage)
	open(b *block)
	delta(b *block, s string)
	close(b *block)
	end(a answer)
}

// player plays one reply to one client.
type player struct {
	ctx     context.Context
	arrived time.Time
	size    int // of the request
	events  events
	send    func() // gives the client what has been said
	held    bool   // nothing is sent before the end

	answer           // so far
	err        error // that an action has ended the reply with
	begun      bool
	current    *block
	fixedUsage *stretto.Usage
}

// play returns nil, errBroken, a *failure or the context's error. It flushes
// only before it waits, so what is said in one instant costs one write.
func (p *player) play(reply Reply) error {
	for _, a := range reply {
		if a.setUp != nil {
			a.setUp(p)
		}
	}
	for _, a := range reply {
		if a.play == nil {
			continue
		}
		a.play(p)
		if err := cmp.Or(p.err, p.ctx.Err()); err != nil {
			return err
		}
		if p.stop != "" {
			break
		}
	}
	p.begin()
	p.close()
	p.stop, p.usage = cmp.Or(p.stop, stretto.StopEnd), p.count()
	p.events.end(p.answer)
	return nil
}

func (p *player) begin() {
	if !p.begun {
		p.begun = true
		u := p.count()
		u.Output, u.Reasoning = 0, 0
		p.events.begin(u)
	}
}

func (p *player) open(kind stretto.PartType, tool string) {
	p.begin()
	p.close()
	p.current = &block{kind: kind, index: len(p.blocks), id: rand.Text(), tool: tool}
	p.blocks = append(p.blocks, p.current)
	p.events.open(p.current)
}

func (p *player) write(s string) {
	if s != "" {
		p.current.content.WriteString(s)
		p.events.delta(p.current, s)
	}
}

func (p *player) close() {
	if p.current != nil {
		p.events.close(p.current)
		p.current = nil
	}
}

func (p *player) flush() {
	if !p.held {
		p.send()
	}
}

// sleepUntil reports false if the client went away meanwhile.
func (p *player) sleepUntil(d time.Duration) bool {
	if due := p.arrived.Add(d); time.Until(due) > 0 {
		p.flush()
		return routine.Sleep(p.ctx, time.Until(due)) == nil
	}
	return true
}

func (p *player) count() stretto.Usage {
	if p.fixedUsage != nil {
		return *p.fixedUsage
	}
	u := stretto.Usage{Input: tokens(p.size)}
	for _, b := range p.blocks {
		n := tokens(len(b.tool) + b.content.Len())
		u.Output += n
		if b.kind == stretto.PartReasoning {
			u.Reasoning += n
		}
	}
	return u
}

func tokens(bytes int) int64 { return int64(bytes+3) / 4 }
