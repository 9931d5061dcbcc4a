package channel

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/routine"
)

const (
	// No platform repeats a message after this long.
	rememberFor = 48 * time.Hour
	// An owner that was being replaced may have stored a message after its successor looked.
	rescanEvery = 30 * time.Second
	// Each may hold a message's files in memory.
	maxDeliveries = 16
)

// inbox stores what a platform delivers, and then deals with it: in order within
// the lane of each place, and with no lane waiting for another.
type inbox struct {
	*core
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup
	slots   chan struct{}

	lanesMu sync.Mutex
	lanes   map[string]bool // those being served; true if one must be looked at again
}

func newInbox(ctx context.Context, c *core) *inbox {
	in := &inbox{core: c, lanes: map[string]bool{}, slots: make(chan struct{}, maxDeliveries)}
	in.ctx, in.cancel = context.WithCancel(ctx)
	in.running.Go(in.tend)
	return in
}

func (in *inbox) close() {
	in.lanesMu.Lock()
	in.cancel()
	in.lanesMu.Unlock()
	in.running.Wait()
}

func (in *inbox) tend() {
	for forgot := (time.Time{}); in.ctx.Err() == nil; _ = routine.Sleep(in.ctx, rescanEvery) {
		lanes, err := in.db.Lanes(in.ctx)
		for _, lane := range lanes {
			in.wake(lane)
		}
		if err == nil && time.Since(forgot) > time.Hour {
			forgot, err = time.Now(), in.db.Forget(in.ctx, time.Now().Add(-rememberFor))
		}
		in.warn(in.ctx, "cannot tend the inbox", err)
	}
}

func (in *inbox) Receive(ctx context.Context, m Message) error {
	if !listed(in.Allow, m.User) {
		if m.Direct || m.Mentioned {
			in.Logger.Info("ignoring a user who is not in allow", "user", m.User, "chat", m.Place.Chat)
		}
		return nil
	}
	return in.persist(ctx, "cannot store a message", 0, func() error {
		if meant, err := in.isMeant(ctx, m); !meant {
			return err
		}
		lane := in.idOf(m.Place)
		err := in.db.Receive(ctx, lane, digest(m.Place.Chat, m.ID), m)
		if err == nil {
			in.wake(lane)
		}
		return err
	})
}

// isMeant reports whether a message is for the bot. In a group it must be mentioned,
// except in a subagent's thread, and for a command where it has a conversation.
func (in *inbox) isMeant(ctx context.Context, m Message) (bool, error) {
	if m.Direct || m.Mentioned {
		return true, nil
	}
	s, err := in.seatOf(ctx, m.Place)
	switch _, _, isCommand := parseCommand(m); {
	case err != nil || s.Task == "" && !isCommand:
		return false, err
	case s.version > 0:
		return true, nil
	}
	if _, err = in.Client.Conversation(ctx, s.conversation); errors.Is(err, stretto.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (in *inbox) wake(lane string) {
	in.lanesMu.Lock()
	defer in.lanesMu.Unlock()
	_, served := in.lanes[lane]
	if in.lanes[lane] = true; served || in.ctx.Err() != nil {
		return
	}
	in.running.Go(func() {
		for in.lookAgain(lane) {
			_ = in.persist(in.ctx, "cannot deliver a message", 0, func() error { return in.drain(lane) })
		}
	})
}

func (in *inbox) lookAgain(lane string) bool {
	in.lanesMu.Lock()
	defer in.lanesMu.Unlock()
	again := in.lanes[lane]
	if in.lanes[lane] = false; !again {
		delete(in.lanes, lane)
	}
	return again
}

// drain deals with a lane's messages. After a crash the first may be dealt with again, which changes nothing.
func (in *inbox) drain(lane string) error {
	for {
		var m Message
		id, err := in.db.Next(in.ctx, lane, &m)
		if id == "" || err != nil {
			return err
		}
		select {
		case in.slots <- struct{}{}:
		case <-in.ctx.Done():
			return in.ctx.Err()
		}
		reply, err := in.act(in.ctx, m)
		if <-in.slots; err != nil {
			return err
		}
		if reply != "" {
			in.warn(in.ctx, "a reply was dropped", in.persist(in.ctx, "cannot reply", 6, func() error { return in.reply(in.ctx, m, reply) }))
		}
		if err := in.db.Done(in.ctx, lane, id); err != nil {
			return err
		}
	}
}

const cursorName = "cursor"

func (in *inbox) Cursor(ctx context.Context, v any) error {
	_, err := in.db.Get(ctx, cursorName, v)
	return err
}

func (in *inbox) SetCursor(ctx context.Context, v any) error {
	version, err := in.db.Get(ctx, cursorName, new(any))
	if err != nil {
		return err
	}
	return in.db.Put(ctx, cursorName, version, "", v)
}
