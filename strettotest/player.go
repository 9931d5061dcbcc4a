package strettotest

import (
	"context"
	"crypto/rand"
	"errors"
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

func (a answer) hasCalls() bool {
	for _, b := range a.blocks {
		if b.kind == stretto.PartCall {
			return true
		}
	}
	return false
}

// events are what happens in a reply. At most one block is open at a time.
type events interface {
	begin(input stretto.Usage)
	open(b *block)
	delta(b *block, s string)
	close(b *block)
	end(a answer)
}

// transport carries a reply to the client.
type transport interface {
	flush() // sends what has been said
	hold()  // turns flush off
}

// player plays one reply to one client.
type player struct {
	ctx     context.Context
	arrived time.Time
	size    int // of the request
	events  events
	out     transport

	begun      bool
	blocks     []*block
	current    *block
	stop       stretto.StopReason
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
		if err := a.play(p); err != nil {
			return err
		}
		if err := p.ctx.Err(); err != nil {
			return err
		}
		if p.stop != "" {
			break
		}
	}
	if p.stop == "" {
		p.stop = stretto.StopEnd
	}
	p.begin()
	p.close()
	p.events.end(answer{blocks: p.blocks, stop: p.stop, usage: p.usage()})
	return nil
}

func (p *player) begin() {
	if !p.begun {
		p.begun = true
		u := p.usage()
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

func (p *player) sleepUntil(d time.Duration) error {
	due := p.arrived.Add(d)
	if time.Until(due) <= 0 {
		return nil
	}
	p.out.flush()
	return routine.Sleep(p.ctx, time.Until(due))
}

func (p *player) usage() stretto.Usage {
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
