package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/text"
)

// exchange is one request and its response.
type exchange struct {
	*gateway
	w http.ResponseWriter
	r *http.Request

	path  map[string]string
	query url.Values
	body  any
	who   Identity
	// access is what the login was asked.
	access Access
	// scope is what the request has been cleared for: a message's scope, or the
	// filter of a route that names no conversation.
	scope stretto.Scope
	// agent is likewise the one to give a message or an import, or empty for the conversation's own.
	agent string
}

// asked is what a request asks for that bears on who may make it.
type asked struct {
	scope  stretto.Scope
	agent  string
	create bool // the conversation, if it is new
	// id is the conversation's, on a route that has it in the body.
	id string
	// action, if set, takes the place of the route's.
	action Action
}

// creator is a body that may create a conversation.
type creator interface{ asks() asked }

func (x *exchange) serve() error {
	found, values := lookUp(x.r)
	x.path = values
	// A probe knows the process by its address, not by name.
	if found == nil || found[0].path != healthPath {
		if err := x.checkHost(); err != nil {
			return err
		}
	}
	if err := x.checkOrigin(found != nil && found[0].action == ""); err != nil {
		return err
	}
	if found == nil {
		return refuse(http.StatusNotFound, "there is no route %q; openapi.json lists them", text.Clip(x.r.URL.Path, 200))
	}
	i := slices.IndexFunc(found, func(rt route) bool {
		return rt.method == x.r.Method || rt.method == http.MethodGet && x.r.Method == http.MethodHead
	})
	if i < 0 {
		return x.otherMethod(found)
	}
	rt := found[i]
	if rt.action == "" {
		return rt.handle(x)
	}
	if err := x.checkToken(); err != nil {
		return err
	}
	// The request is read first, so that Authorize sees the scope that it asks
	// for, and so that a slow body cannot outlast the conversation that was
	// checked. A caller who is refused still learns nothing else.
	wish, malformed := x.read(rt)
	if err := x.authorize(cmp.Or(wish.action, rt.action), wish); err != nil {
		return x.orNothing(rt.path, err)
	}
	if malformed != nil {
		return malformed
	}
	return rt.handle(x)
}

// read parses the query and the body, and returns what they ask for.
func (x *exchange) read(rt route) (wish asked, err error) {
	if x.query, err = url.ParseQuery(x.r.URL.RawQuery); err != nil {
		return wish, invalid("bad query: %v", err)
	}
	if rt.body != nil {
		x.body = rt.body()
		err = x.decode()
	}
	body, creates := x.body.(creator)
	switch {
	case err != nil:
		wish.create = creates
	case creates:
		if wish = body.asks(); x.id() == "" {
			x.path["id"], err = wish.id, engine.CheckID("conversation", wish.id)
		}
	case x.id() == "":
		wish.scope, err = x.scopeFilter()
	}
	return wish, err
}

// otherMethod answers OPTIONS, a browser's preflight included, and refuses the rest.
func (x *exchange) otherMethod(found []route) error {
	var methods []string
	for _, rt := range found {
		if methods = append(methods, rt.method); rt.method == http.MethodGet {
			methods = append(methods, http.MethodHead)
		}
	}
	allow, h := strings.Join(methods, ", "), x.w.Header()
	h.Set("Allow", allow)
	if x.r.Method != http.MethodOptions {
		return refuse(http.StatusMethodNotAllowed, "this route takes %s", allow)
	}
	if h.Get("Access-Control-Allow-Origin") != "" {
		h.Set("Access-Control-Allow-Methods", allow)
		h.Set("Access-Control-Allow-Headers", x.r.Header.Get("Access-Control-Request-Headers"))
		h.Set("Access-Control-Max-Age", "600")
	}
	return x.done(http.StatusNoContent, nil)
}

func (x *exchange) ctx() context.Context { return x.r.Context() }

// id is the conversation that the route names, if any.
func (x *exchange) id() string { return x.path["id"] }

// reply answers with v, unless there is an error.
func (x *exchange) reply(v any, err error) error {
	if err != nil {
		return err
	}
	return x.write(http.StatusOK, "application/json", v)
}

// done answers with no body, unless there is an error.
func (x *exchange) done(status int, err error) error {
	if err == nil {
		x.w.WriteHeader(status)
	}
	return err
}

func (x *exchange) write(status int, contentType string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
	_, _ = x.w.Write(append(data, '\n')) // if the caller has gone, there is nobody to tell
	return nil
}
