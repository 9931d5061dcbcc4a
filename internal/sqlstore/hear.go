package sqlstore

import (
	"strings"
	"sync"
)

// listeners are told of topics that name something after a colon.
type listeners struct {
	mu  sync.RWMutex
	all map[*listener]struct{}
}

type listener struct {
	prefix string
	hear   func(string)
}

// Hear calls hear, which must not block, with the name that follows topic each
// time that is notified. A notification may be lost.
func (s *Store) Hear(topic string, hear func(name string)) (stop func()) {
	s.subscribe().Close() // which has the driver listen
	ls, l := &s.hub.listeners, &listener{topic + ":", hear}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.all == nil {
		ls.all = map[*listener]struct{}{}
	}
	ls.all[l] = struct{}{}
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.all, l)
	}
}

func (ls *listeners) tell(topics []string) {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	for l := range ls.all {
		for _, topic := range topics {
			if name, ours := strings.CutPrefix(topic, l.prefix); ours {
				l.hear(name)
			}
		}
	}
}
