package main

import (
	"context"
	"fmt"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

// timedStream times each token of a stream from its write to its reader.
type timedStream struct {
	prompt  string
	written []stamp // by token
	times   *samples
}

func newTimedStream(prompt string, tokens int, times *samples) *timedStream {
	return &timedStream{prompt, make([]stamp, tokens), times}
}

// reply writes the tokens at a rate per second, from when ready returns.
func (s *timedStream) reply(rate int, ready func(context.Context)) st.Reply {
	var start time.Time
	reply := st.Reply{st.Do(ready), st.Do(func(context.Context) { start = time.Now() })}
	for i := range s.written {
		reply = append(reply, st.Do(func(ctx context.Context) {
			_ = routine.Sleep(ctx, time.Until(start.Add(time.Duration(i+1)*time.Second/time.Duration(rate)))) // the write fails too
			s.written[i].set(ctx)
		}), st.Text(token))
	}
	return reply
}

// arrived times each token of a delta, which may hold several, and returns how many have now been read.
func (s *timedStream) arrived(name string, read int, delta string) int {
	for end := min(read+len(delta)/len(token), len(s.written)); read < end; read++ {
		s.times.add(name, s.written[read].since())
	}
	return read
}

func (s *timedStream) checkRead(read int) error {
	if read != len(s.written) {
		return fmt.Errorf("read %d of %d tokens", read, len(s.written))
	}
	return nil
}

func (s *timedStream) readEvents(ctx context.Context, g *rig) error {
	turn, err := g.client.Send(ctx, g.newID(), client.Message{Text: s.prompt})
	if err != nil {
		return err
	}
	read := 0
	for e, err := range turn.Events(ctx) {
		switch {
		case err != nil:
			return err
		case e.Type == stretto.EventTextDiscarded:
			return fmt.Errorf("the stream failed: %s", e.Error)
		case e.Type == stretto.EventText:
			read = s.arrived(tokenToReader, read, e.Text)
		}
	}
	return s.checkRead(read)
}

func (s *timedStream) readAdapter(ctx context.Context, model stretto.Model) error {
	read := 0
	for chunk, err := range model.Stream(ctx, stretto.ModelRequest{Messages: prompt(s.prompt)}) {
		if err != nil {
			return err
		}
		if chunk.Kind == stretto.ChunkDelta {
			read = s.arrived(tokenToAdapter, read, chunk.Part.Text)
		}
	}
	return s.checkRead(read)
}
