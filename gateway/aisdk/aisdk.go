// Package aisdk serves conversations to the AI SDK's useChat, at a path of your own.
//
//	chat := aisdk.New("/api/chat", agents, gateway.Options{Authorize: authorize})
//	mux.Handle("/api/chat", chat)
//	mux.Handle("/api/chat/", chat)
//
// [gateway.New] serves the same routes at /v1/ai-sdk/chat, with the rest of the API.
package aisdk

import (
	"net/http"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	"github.com/stretto/stretto/gateway/internal/mount"
)

// New returns a handler of these routes and no others, behind the gateway's login, limits and origin checks:
//
//	POST path              send, edit, regenerate, or answer a call
//	GET  path/{id}         load a conversation's messages
//	GET  path/{id}/stream  resume
//	POST path/{id}/stop    cancel
//
// Authorize sees a request's URL as the gateway has it, under /v1/ai-sdk/chat.
func New(path string, agents *client.Client, opts gateway.Options) http.Handler {
	return mount.At(path, mount.AISDK, gateway.New(agents, opts))
}
