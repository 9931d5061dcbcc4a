// Package agui serves conversations to AG-UI clients, at a path of your own.
//
//	runs := agui.New("/api/agent", agents, gateway.Options{Authorize: authorize})
//	mux.Handle("/api/agent", runs)
//	mux.Handle("/api/agent/", runs)
//
// [gateway.New] serves the same routes at /v1/ag-ui, with the rest of the API.
package agui

import (
	"net/http"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	"github.com/stretto/stretto/gateway/internal/mount"
)

// New returns a handler of these routes and no others, behind the gateway's login, limits and origin checks:
//
//	POST path            run: send, edit, regenerate, answer a call, load or resume
//	POST path/{id}/stop  cancel
//
// Authorize sees a request's URL as the gateway has it, under /v1/ag-ui.
func New(path string, agents *client.Client, opts gateway.Options) http.Handler {
	return mount.At(path, mount.AGUI, gateway.New(agents, opts))
}
