package modelstep

import (
	"container/list"
	"context"
	"sync"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// How much of recent transcripts a worker keeps, so that a step reads only what is new.
	cacheBytes      = 64 << 20
	messageOverhead = 512
	messageBatch    = 256
)

// history is what the model is shown of a transcript: a summary of the first
// messages, and the rest, one for one.
type history struct {
	key        int64
	rewinds    int
	summarised int
	summary    string
	messages   []stretto.Message
	bytes      int
}

func (h *history) append(m stretto.Message) {
	h.messages = append(h.messages, m)
	h.bytes += engine.Size(m.Parts) + messageOverhead
}

// history brings the cached transcript up to this step. Only a rewind changes
// messages, so a cache from any step since the last is good.
func (m *attempt) history(ctx context.Context) (h history, err error) {
	h = m.transcripts.take(m.in.Key)
	if h.rewinds != m.begun.Rewinds || h.summarised != m.begun.Summarised || h.summarised+len(h.messages) > m.begun.Messages {
		h = history{key: m.in.Key, rewinds: m.begun.Rewinds, summarised: m.begun.Summarised}
		if h.summary, err = sqlstore.Read(ctx, m.Store, engine.GetSummary{Ref: m.in.Ref}); err != nil {
			return h, err
		}
	}
	latest := m.begun.Latest[max(0, len(m.begun.Latest)-(m.begun.Messages-h.summarised-len(h.messages))):]
	if err = m.eachMessage(ctx, m.in.Key, h.summarised+len(h.messages), m.begun.Messages-len(latest), h.append); err == nil {
		for _, message := range latest {
			h.append(request.Shown(message))
		}
	}
	m.transcripts.put(h)
	return h, err
}

// eachMessage reads the messages after position from, up to position to, as a model is to see them.
func (s *Stepper) eachMessage(ctx context.Context, conv int64, from, to int, each func(stretto.Message)) error {
	for ; from < to; from += messageBatch {
		page, err := s.Store.Messages(ctx, conv, from, min(from+messageBatch, to))
		if err != nil {
			return err
		}
		for _, message := range page {
			each(request.Shown(message))
		}
	}
	return nil
}

// transcripts is a cache that drops the least recently used. Taking an entry
// removes it, so that only one attempt at a time appends to its messages.
type transcripts struct {
	mu      sync.Mutex
	entries map[int64]*list.Element
	order   list.List
	bytes   int
}

func (c *transcripts) take(key int64) history {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.remove(key)
}

func (c *transcripts) remove(key int64) history {
	e := c.entries[key]
	if e == nil {
		return history{key: key}
	}
	h := c.order.Remove(e).(history)
	delete(c.entries, key)
	c.bytes -= h.bytes
	return h
}

func (c *transcripts) put(h history) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[int64]*list.Element{}
	}
	if c.remove(h.key); h.bytes > cacheBytes {
		return // it would push out all the others, and then itself
	}
	c.entries[h.key] = c.order.PushFront(h)
	for c.bytes += h.bytes; c.bytes > cacheBytes; {
		c.remove(c.order.Back().Value.(history).key)
	}
}
