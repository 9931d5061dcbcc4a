package channel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/routine"
)

const (
	requestTimeout = 30 * time.Second
	// A request that is under way at a shutdown has this long, so that its outcome is known.
	grace = 3 * time.Second
	// The wait after a failure that no event's retry will make good.
	rest = 5 * time.Second
)

// stage is one process's hold on a view. The view is read from the store each
// time and saved by its version, so an owner that has been replaced posts nothing more.
type stage struct {
	*core
	name, conversation string

	// Under core.mu.
	users int
	next  time.Time // when the view needs showing again without an event; zero for never

	busy    sync.Mutex
	view    view
	version int64
	saved   []byte
	typed   time.Time
}

// handle shows a batch of events.
func (c *core) handle(ctx context.Context, b follow.Batch) error {
	place, ok := c.placeOf(b.Conversation, b.Scope)
	if !ok {
		return nil
	}
	fromChat := func(e stretto.Event) bool { return strings.HasPrefix(e.Message, c.Name+":") }
	err := c.update(ctx, viewName(b.Conversation, b.Task), b.Conversation, func(v *view) error {
		if v.Place.Chat == "" {
			if b.Task != "" && !slices.ContainsFunc(b.Events, fromChat) {
				return nil // most subagents are never shown, and need nothing stored
			}
			v.Place, v.Group, v.Muted = place, b.Scope[scopeSender] == "", b.Task != ""
		}
		if v.Log != b.Log {
			v.Log, v.Seq = b.Log, 0
		}
		for _, e := range b.Events {
			if e.Seq <= v.Seq {
				continue
			}
			if e.Type == stretto.EventApprovalRequested && b.Task == "" {
				if err := c.issueTicket(ctx, b, e); err != nil {
					return err
				}
			}
			v.apply(e, moment{channel: c.Name, subagent: b.Task != "", now: time.Now(), pace: c.Pace})
		}
		return nil
	})
	if errors.Is(err, stretto.ErrNotFound) {
		return nil
	}
	if err == nil && len(b.Events) > 0 && b.Events[len(b.Events)-1].Type == stretto.EventText {
		_ = routine.Sleep(ctx, c.Pace/8) // tokens gather, and are not saved one by one
	}
	return err
}

// update changes a view, and shows it. The view goes with the conversation, if one is given.
func (c *core) update(ctx context.Context, name, conversation string, change func(*view) error) error {
	c.mu.Lock()
	s := cmp.Or(c.stages[name], &stage{core: c, name: name, conversation: conversation})
	c.stages[name], s.users = s, s.users+1
	c.mu.Unlock()

	s.busy.Lock()
	defer s.busy.Unlock()
	restless, err := s.play(ctx, change)

	c.mu.Lock()
	defer c.mu.Unlock()
	switch s.users--; {
	case err != nil && !s.next.IsZero() && !errors.Is(err, stretto.ErrNotFound):
		s.next = time.Now().Add(rest)
	case err == nil && restless:
		s.next = time.Now()
	default:
		if s.next = (time.Time{}); s.users == 0 {
			delete(c.stages, name)
		}
	}
	return err
}

// keepShowing sees to what comes with time and not with events: drafts, progress and the typing indicator.
func (c *core) keepShowing(ctx context.Context) {
	var showing sync.WaitGroup
	defer showing.Wait()
	for routine.Sleep(ctx, c.Pace/3) == nil {
		c.mu.Lock()
		now := time.Now()
		maps.DeleteFunc(c.holds, func(_ string, until time.Time) bool { return until.Before(now) })
		for _, s := range c.stages {
			if s.users == 0 && s.next.Before(now) {
				showing.Go(func() {
					c.warn(ctx, "cannot update a chat", c.update(ctx, s.name, s.conversation, func(*view) error { return nil }))
				})
			}
		}
		c.mu.Unlock()
	}
}

func (s *stage) play(ctx context.Context, change func(*view) error) (restless bool, err error) {
	s.view = view{}
	if s.version, err = s.db.Get(ctx, s.name, &s.view); err != nil {
		return false, err
	}
	s.saved, _ = json.Marshal(s.view)
	if err := change(&s.view); err != nil {
		return false, err
	}
	restless, err = s.show(ctx)
	return restless, cmp.Or(s.save(ctx), err)
}

func (s *stage) save(ctx context.Context) error {
	now, _ := json.Marshal(s.view)
	if bytes.Equal(now, s.saved) {
		return nil
	}
	ctx, cancel := lingering(ctx)
	defer cancel()
	err := s.db.Put(ctx, s.name, s.version, s.conversation, s.view)
	if err == nil {
		s.saved, s.version = now, s.version+1
	}
	return err
}

// show brings the chat into line with the view, and reports whether time alone will call for more.
func (s *stage) show(ctx context.Context) (restless bool, dropped error) {
	v, pace := &s.view, s.Pace
	if v.Group {
		pace *= 2
	}
	restless = v.updateProgress(time.Now().Add(-2 * s.Pace))
	for _, n := range v.Notes {
		if n.Shown {
			continue
		}
		if n.Key != "" && time.Now().Before(n.Due) {
			restless = true
			continue
		}
		switch err := s.showNote(ctx, n); {
		case isRefusal(err): // the follower counts a failure, and its next try finds the way clear
			dropped = err
		case err != nil:
			return false, err
		}
		n.Shown, n.Due = true, time.Now().Add(pace)
	}
	v.Notes = slices.DeleteFunc(v.Notes, func(n *note) bool { return n.Key == "" && n.Shown })
	return s.showTyping(ctx) || restless, dropped
}

func (s *stage) showNote(ctx context.Context, n *note) error {
	texts := s.traits.Dialect.Render(n.Text)
	for i, text := range texts {
		p := Post{Text: text}
		if i == len(texts)-1 {
			p.Buttons = buttons(n.Ticket)
		}
		if i == len(n.Pages) {
			n.Pages = append(n.Pages, page{})
		}
		if err := s.showPage(ctx, &n.Pages[i], p); err != nil {
			return err
		}
	}
	for ; len(n.Pages) > len(texts); n.Pages = n.Pages[:len(n.Pages)-1] {
		var err error
		last := &n.Pages[len(n.Pages)-1]
		if last.ID == "" && last.Key != "" { // only posting it again can find it
			err = s.post(ctx, last, Post{Text: "…"})
		}
		if last.ID != "" {
			err = s.request(ctx, s.view.Place, func(ctx context.Context) error { return s.platform.Delete(ctx, s.view.Place, last.ID) })
		}
		if err != nil && !isRefusal(err) {
			return err
		}
	}
	return nil
}

func (s *stage) showPage(ctx context.Context, pg *page, p Post) error {
	if pg.ID == "" {
		if err := s.post(ctx, pg, p); err != nil {
			return err
		}
	}
	want := digest(p.Text, p.Buttons)
	if pg.Digest == want {
		return nil
	}
	p.Key, pg.Digest = pg.Key, "" // an edit that seems to fail may yet arrive
	err := s.request(ctx, s.view.Place, func(ctx context.Context) error { return s.platform.Edit(ctx, s.view.Place, pg.ID, p) })
	if isRefusal(err) { // somebody has deleted it, or it is too old to edit
		*pg = page{}
		return s.post(ctx, pg, p)
	}
	if err == nil {
		pg.Digest = want
	}
	return err
}

// post stores that it is about to send a message, and afterwards that it has.
// Whoever finds only the first knows that the message may be there already.
func (s *stage) post(ctx context.Context, pg *page, p Post) error {
	if p.Again = pg.Key != ""; !p.Again {
		s.view.Posts++
		pg.Key = digest(s.Store.ID(), s.name, s.view.Log, s.view.Posts)
	}
	p.Key = pg.Key
	err := s.request(ctx, s.view.Place, func(ctx context.Context) (err error) {
		if err = s.save(ctx); err == nil {
			pg.ID, err = s.platform.Post(ctx, s.view.Place, p)
		}
		return err
	})
	_, isLimited := errors.AsType[*limited](err)
	switch {
	case p.Again: // what was found may have an earlier text
	case err == nil:
		pg.Digest = digest(p.Text, p.Buttons)
	case isLimited || isRefusal(err):
		*pg = page{}
	}
	if err != nil {
		return err
	}
	return s.save(ctx)
}

// showTyping reports whether the indicator will need renewing. Nothing waits on its failure.
func (s *stage) showTyping(ctx context.Context) bool {
	v, every := &s.view, s.traits.TypingEvery
	on, message := v.Busy && !v.Muted, v.Asked[v.Turn]
	tell := func(message string, on bool) {
		if err := s.request(ctx, v.Place, func(ctx context.Context) error { return s.platform.Typing(ctx, v.Place, message, on) }); err != nil {
			s.Logger.Debug("cannot show typing", "error", s.secrets.Hide(err))
		}
	}
	if v.Typing != nil && (!on || *v.Typing != message) {
		tell(*v.Typing, false)
		v.Typing = nil
	}
	if on && (v.Typing == nil || every > 0 && time.Since(s.typed) >= every) {
		tell(message, true)
		v.Typing, s.typed = &message, time.Now()
	}
	return on && every > 0
}

// request makes one of the platform, unless the chat is under a rate limit.
func (c *core) request(ctx context.Context, at Place, do func(context.Context) error) error {
	c.mu.Lock()
	wait := time.Until(c.holds[at.Chat])
	c.mu.Unlock()
	if wait > 0 {
		return &limited{errors.New("waiting out a rate limit"), wait}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := lingering(ctx)
	defer cancel()
	err := do(ctx)
	if limit, ok := errors.AsType[*limited](err); ok {
		c.mu.Lock()
		c.holds[at.Chat] = time.Now().Add(limit.wait)
		c.mu.Unlock()
	}
	return err
}

// lingering returns a context for one request, which outlasts its parent by the grace.
func lingering(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), requestTimeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
