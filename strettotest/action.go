package strettotest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto"
)

// Reply is played in order, and ends normally unless an action ends it first.
// One Reply may answer any number of requests.
type Reply []Action

// Action is one step of a [Reply].
type Action struct {
	// setUp runs before anything is played, wherever the action stands.
	setUp func(*player)
	play  func(*player)
}

// Text says s. Neighbouring texts are deltas of one part.
func Text(s string) Action { return say(stretto.PartText, s) }

// Reasoning thinks s. Neighbouring thoughts are deltas of one part.
func Reasoning(s string) Action { return say(stretto.PartReasoning, s) }

func say(kind stretto.PartType, s string) Action {
	return Action{play: func(p *player) {
		if s != "" && (p.current == nil || p.current.kind != kind) {
			p.open(kind, "")
		}
		p.write(s)
	}}
}

// Call calls a tool. A string or a [json.RawMessage] is sent as it is, valid or
// not; nil is an empty object; anything else is marshalled, and Call panics if
// it cannot be.
func Call(tool string, args any) Action {
	text := arguments(args)
	return Action{play: func(p *player) {
		p.open(stretto.PartCall, tool)
		p.write(text)
		p.close()
	}}
}

// SlowCall is a [Call] that takes time to write. Its block opens at opens after
// the request's arrival, and its arguments follow in four evenly spaced chunks.
// The last is sent at closes, and the block closes with it.
func SlowCall(tool string, args any, opens, closes time.Duration) Action {
	const chunks = 4
	text := arguments(args)
	return Action{play: func(p *player) {
		if !p.sleepUntil(opens) {
			return
		}
		p.open(stretto.PartCall, tool)
		from := 0
		for i := 1; i <= chunks; i++ {
			to := len(text) * i / chunks
			for to > from && to < len(text) && !utf8.RuneStart(text[to]) {
				to--
			}
			if !p.sleepUntil(opens + (closes-opens)*time.Duration(i)/chunks) {
				return
			}
			p.write(text[from:to])
			from = to
		}
		p.close()
	}}
}

// PartialCall opens a call and writes only the start of its arguments. Follow
// it with [Break], [StreamError] or [Stop]. Gemini sends calls whole, so there
// nothing of it is sent.
func PartialCall(tool, prefix string) Action {
	return Action{play: func(p *player) {
		p.open(stretto.PartCall, tool)
		p.current.partial = true
		p.write(prefix)
	}}
}

// At waits until d after the request's arrival, so that delays do not add up.
func At(d time.Duration) Action {
	return Action{play: func(p *player) { p.sleepUntil(d) }}
}

// Wait waits until ch is closed or sent to, or the client goes away.
func Wait(ch <-chan struct{}) Action {
	return Do(func(ctx context.Context) {
		select {
		case <-ch:
		case <-ctx.Done():
		}
	})
}

// Do runs fn once all that precedes it has been sent. The context ends when the
// client goes away.
func Do(fn func(context.Context)) Action {
	return Action{play: func(p *player) {
		p.flush()
		fn(p.ctx)
	}}
}

// Break drops the connection.
func Break() Action { return endWith(errBroken) }

// Fail answers with an HTTP error in the vendor's shape. Once something has
// been said it is too late for a status, and the error is sent in the stream.
func Fail(status int, message string) Action {
	return endWith(&failure{status: status, message: message})
}

// RateLimit fails with a 429 that asks the client to wait for retryAfter.
func RateLimit(retryAfter time.Duration) Action {
	return endWith(&failure{status: http.StatusTooManyRequests, message: "rate limit exceeded", retryAfter: retryAfter})
}

// StreamError ends the reply with a server error under HTTP 200.
func StreamError(message string) Action {
	return endWith(&failure{status: http.StatusServiceUnavailable, message: message, inStream: true})
}

// Stop ends the reply for the given reason. Of the wire formats only Anthropic's
// has [stretto.StopPause]; the others end normally.
func Stop(reason stretto.StopReason) Action {
	if reason == stretto.StopBroken {
		return Break()
	}
	return Action{play: func(p *player) { p.stop = reason }}
}

// Usage sets the reply's usage, wherever in the reply it stands. The default is
// a token for every four bytes.
func Usage(u stretto.Usage) Action {
	return Action{setUp: func(p *player) { p.fixedUsage = &u }}
}

// Buffered holds the whole reply back until its end, as a buffering gateway
// does, wherever in the reply it stands.
func Buffered() Action {
	return Action{setUp: func(p *player) { p.held = true }}
}

func endWith(err error) Action {
	return Action{play: func(p *player) { p.err = err }}
}

func arguments(args any) string {
	switch args := args.(type) {
	case nil:
		return "{}"
	case string:
		return args
	case json.RawMessage:
		return string(args)
	}
	data, err := json.Marshal(args)
	if err != nil {
		panic(fmt.Sprintf("strettotest: a call's arguments: %v", err))
	}
	return string(data)
}
