package gateway

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

func (x *exchange) usage() (err error) {
	filter := client.UsageFilter{Scope: x.scope, Conversation: x.id()}
	if filter.Since, err = x.instant("since"); err != nil {
		return err
	}
	if filter.Until, err = x.instant("until"); err != nil {
		return err
	}
	for _, keys := range x.query["group_by"] {
		filter.GroupBy = append(filter.GroupBy, strings.Split(keys, ",")...)
	}
	if s := x.query.Get("include_deleted"); x.query.Has("include_deleted") {
		if filter.IncludeDeleted, err = strconv.ParseBool(s); err != nil {
			return invalid("bad include_deleted %q: it is true or false", text.Clip(s, 40))
		}
	}
	if x.id() != "" {
		// Usage takes any id, and would reach a subagent's.
		if _, err := x.agents.Conversation(x.ctx(), x.id()); err != nil {
			return err
		}
	}
	return x.reply(x.agents.Usage(x.ctx(), filter))
}

func (x *exchange) notes() error {
	notes, err := x.agents.Notes(x.ctx(), client.NoteFilter{Agent: x.query.Get("agent"), Scope: x.scope})
	return x.reply(map[string]any{"notes": append([]stretto.Note{}, notes...)}, err)
}

func (x *exchange) deleteNote() error {
	return x.done(http.StatusNoContent, x.agents.Within(x.scope).DeleteNote(x.ctx(), x.path["note"]))
}

type deployment struct {
	Namespace  string `json:"namespace"`
	TemporalUI string `json:"temporal_ui,omitempty"`
}

func (x *exchange) deployment() error {
	return x.reply(deployment{x.opts.Namespace, x.opts.TemporalUI}, nil)
}

func (x *exchange) metrics() error {
	switch {
	case x.opts.Metrics == nil:
		return refuse(http.StatusNotFound, "this gateway serves no metrics")
	case x.pinned():
		return refuse(http.StatusForbidden, "metrics cover every scope, and you are held to one")
	}
	x.opts.Metrics.ServeHTTP(x.w, x.r)
	return nil
}

func (x *exchange) health() error {
	if err := x.agents.Health(x.ctx()); err != nil {
		x.log("not ready", err) // the cause names addresses, and this route has no login
		return refuse(http.StatusServiceUnavailable, "the store or Temporal cannot be reached; the server's log has the cause")
	}
	return x.reply(map[string]string{"status": "ok"}, nil)
}
