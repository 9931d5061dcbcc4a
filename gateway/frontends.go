package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway/internal/aguiwire"
	"github.com/stretto/stretto/gateway/internal/chat"
	"github.com/stretto/stretto/gateway/internal/mount"
	"github.com/stretto/stretto/gateway/internal/uimessage"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
)

const (
	chatPath   = mount.AISDK + "/{id}"
	resumePath = chatPath + "/stream"
)

// postChat answers the AI SDK's sendMessage, regenerate and tool answers.
func (x *exchange) postChat() error {
	body := x.body.(*chatBody)
	x.w.Header().Set(uimessage.Header, uimessage.Version)
	return x.converse(body.request, false, body.Writer)
}

// postRun answers AG-UI's runAgent.
func (x *exchange) postRun() error {
	body := x.body.(*runBody)
	return x.orNothing(mount.AGUI, x.converse(body.request, true, body.Writer))
}

func (x *exchange) chatHistory() error {
	view, err := x.session().History()
	if err != nil {
		return err
	}
	return x.reply(uimessage.HistoryOf(view), nil)
}

func (x *exchange) resumeChat() error {
	conv, err := x.agents.Conversation(x.ctx(), x.id())
	if err != nil {
		return x.orNothing(resumePath, err)
	}
	if conv.State == stretto.ConversationSettled && x.query.Get("replay") != "true" || x.r.Method == http.MethodHead {
		return x.done(http.StatusNoContent, nil)
	}
	x.w.Header().Set(uimessage.Header, uimessage.Version)
	return x.orNothing(resumePath, x.relay(new(uimessage.Body).Writer, func(ctx context.Context, w chat.Writer, out *chat.Stream) error {
		return x.session().Follow(ctx, 0, false, w, out)
	}))
}

// orNothing answers for a conversation that is not found, where a client asks after a new chat as a matter of course.
func (x *exchange) orNothing(path string, err error) error {
	run, isRun := x.body.(*runBody)
	switch {
	case err == nil || statusOf(err) != http.StatusNotFound:
	case isRun && run.request != nil && run.request.Message == nil && len(run.Resume) == 0:
		return x.relay(run.Writer, func(_ context.Context, w chat.Writer, _ *chat.Stream) error {
			w.Show(&chat.View{}, &chat.Reply{})
			w.End(nil)
			return nil
		})
	case path == resumePath:
		return x.done(http.StatusNoContent, nil)
	}
	return err
}

// converse does what a request asks, and streams the reply. To send is not to be allowed to read.
func (x *exchange) converse(req *chat.Request, whole bool, writer func(*chat.Stream) chat.Writer) error {
	mayRead := func() error {
		if req.Message == nil {
			return nil // that was the request's own action
		}
		return x.may(Read, "")
	}
	if x.access.Exists {
		if err := mayRead(); err != nil {
			return err
		}
	}
	session := x.session()
	turn, err := session.Do(req)
	if err == nil && !x.access.Exists {
		err = mayRead()
	}
	if err != nil {
		return err
	}
	return x.relay(writer, func(ctx context.Context, w chat.Writer, out *chat.Stream) error {
		return session.Follow(ctx, turn, whole, w, out)
	})
}

var actions = map[chat.Act]Action{chat.Decide: Decide, chat.PostResult: PostResult, chat.Cancel: Cancel, chat.Rewind: Rewind}

func (x *exchange) session() *chat.Session {
	return chat.Open(x.ctx(), x.agents, x.id(), chat.Caller{
		Name: x.who.Name, Agent: x.agent, Scope: x.scope, Sees: x.public,
		May: func(act chat.Act, call string) error { return x.may(actions[act], call) },
	})
}

// may asks the login about a further action, on the conversation that the request has been cleared for.
func (x *exchange) may(action Action, call string) error {
	if x.opts.Authorize == nil {
		return nil
	}
	who, err := x.opts.Authorize(x.r, Access{Action: action, Conversation: x.id(), Call: call, Exists: true, Scope: maps.Clone(x.scope), Agent: x.access.Agent})
	if err != nil && statusOf(err) == 0 || err == nil && !engine.Within(x.scope, who.Scope) {
		return refuse(http.StatusForbidden, "you may not %s in this conversation", action)
	}
	return err
}

// relay streams what follow writes. Until the first bytes are out, an error is an ordinary response.
func (x *exchange) relay(writer func(*chat.Stream) chat.Writer, follow func(context.Context, chat.Writer, *chat.Stream) error) error {
	ctx, cancel := context.WithCancel(x.ctx())
	defer cancel()
	defer context.AfterFunc(x.shutdown(), cancel)()

	begun := false
	out := &chat.Stream{KeepAlive: x.opts.KeepAlive, Push: func(data []byte) bool {
		if !begun {
			begun = true
			x.w.Header().Set("Content-Type", "text/event-stream")
			x.w.Header().Set("X-Accel-Buffering", "no") // for nginx
		}
		return x.push(ctx, data)
	}}
	w := writer(out)
	switch err := follow(ctx, w, out); {
	case err == nil:
	case !begun:
		return err
	case ctx.Err() != nil:
	case errors.Is(err, stretto.ErrNotFound):
		w.Fail(secret.Scrub(err.Error()))
	default:
		x.log("a chat's stream failed", err)
		w.Fail("The reply could not be followed. It goes on, and a reload will show it.")
	}
	if out.Flush(); ctx.Err() != nil && x.ctx().Err() == nil {
		// The server is shutting down. Both clients would take a clean end for a whole reply.
		panic(http.ErrAbortHandler)
	}
	return nil
}

type chatBody struct {
	uimessage.Body
	parsed
}

type runBody struct {
	aguiwire.Body
	parsed
}
