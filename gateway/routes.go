package gateway

import (
	"net/http"
	"net/url"
	"strings"
)

type route struct {
	method, path string
	action       Action // empty for a route that needs no login
	// body, if set, returns what the request's JSON is decoded into.
	body   func() any
	handle func(*exchange) error
}

const (
	healthPath       = "/healthz"
	conversationPath = "/v1/conversations/{id}"
	taskPath         = conversationPath + "/tasks/{task}"
)

var routes = []route{
	{"GET", "/v1/conversations", List, nil, (*exchange).conversations},
	{"DELETE", "/v1/conversations", Delete, nil, (*exchange).deleteConversations},
	{"GET", conversationPath, Read, nil, (*exchange).conversation},
	{"DELETE", conversationPath, Delete, nil, (*exchange).deleteConversation},
	{"POST", conversationPath + "/messages", Send, bodyOf[messageBody], (*exchange).send},
	{"GET", conversationPath + "/messages", Read, nil, (*exchange).transcript},
	{"GET", conversationPath + "/events", Read, nil, (*exchange).events},
	{"GET", conversationPath + "/steps/{step}/request", ReadRequest, nil, (*exchange).stepRequest},
	{"GET", conversationPath + "/usage", ReadUsage, nil, (*exchange).usage},
	{"POST", conversationPath + "/cancel", Cancel, nil, (*exchange).cancel},
	{"POST", conversationPath + "/turns/{turn}/cancel", Cancel, nil, (*exchange).cancelTurn},
	{"POST", conversationPath + "/approvals/{call}", Decide, bodyOf[decisionBody], (*exchange).decide},
	{"POST", conversationPath + "/results/{call}", PostResult, bodyOf[resultBody], (*exchange).postResult},
	{"PUT", conversationPath + "/focus", Send, bodyOf[focusBody], (*exchange).focus},
	{"DELETE", conversationPath + "/focus", Send, nil, (*exchange).liftFocus},

	{"GET", conversationPath + "/tasks", Read, nil, (*exchange).tasks},
	{"GET", taskPath, Read, nil, (*exchange).task},
	{"GET", taskPath + "/events", Read, nil, (*exchange).taskEvents},
	{"GET", taskPath + "/messages", Read, nil, (*exchange).taskTranscript},
	{"GET", taskPath + "/steps/{step}/request", ReadRequest, nil, (*exchange).stepRequest},
	{"POST", taskPath + "/messages", Send, bodyOf[taskMessageBody], (*exchange).sendToTask},
	{"POST", taskPath + "/cancel", Cancel, nil, (*exchange).cancelTask},

	{"GET", "/v1/usage", ReadUsage, nil, (*exchange).usage},
	{"GET", "/v1/notes", ReadNotes, nil, (*exchange).notes},
	{"DELETE", "/v1/notes/{note}", DeleteNote, nil, (*exchange).deleteNote},
	{"GET", "/v1/agents", Describe, nil, (*exchange).agentNames},
	{"GET", "/v1/deployment", Describe, nil, (*exchange).deployment},
	{"GET", "/metrics", ReadMetrics, nil, (*exchange).metrics},

	{"GET", healthPath, "", nil, (*exchange).health},
	{"GET", "/openapi.json", "", nil, (*exchange).openAPIJSON},
	{"GET", "/openapi.yaml", "", nil, (*exchange).openAPIYAML},
	{"GET", "/assets/{file}", "", nil, (*exchange).asset},
	{"GET", "/", "", nil, (*exchange).console},
}

func bodyOf[T any]() any { return new(T) }

// lookUp returns the routes at a request's path, and the values of that path's
// wildcards. An inner http.ServeMux would answer in plain text, redirect to
// paths outside the mount, and overwrite the path values that Authorize may need.
func lookUp(r *http.Request) ([]route, map[string]string) {
	path := segments(r.URL.EscapedPath())
	for i, s := range path {
		path[i], _ = url.PathUnescape(s) // EscapedPath is always valid
	}
	if found, values := routesAt(path); found != nil {
		return found, values
	}
	// The path may still start with the subtree pattern that the gateway is mounted at.
	_, pattern, ok := strings.Cut(r.Pattern, "/")
	mount := strings.Split(pattern, "/")
	n := len(mount) - 1
	if !ok || n >= len(path) || mount[n] != "" && !strings.HasSuffix(mount[n], "...}") {
		return nil, nil
	}
	if _, ok := match(mount[:n], path[:n]); !ok {
		return nil, nil
	}
	return routesAt(path[n:])
}

func routesAt(path []string) (found []route, values map[string]string) {
	for _, rt := range routes {
		if v, ok := match(segments(rt.path), path); ok {
			found, values = append(found, rt), v
		}
	}
	return found, values
}

func segments(path string) []string { return strings.Split(strings.TrimPrefix(path, "/"), "/") }

func match(pattern, path []string) (map[string]string, bool) {
	if len(pattern) != len(path) {
		return nil, false
	}
	values := map[string]string{}
	for i, p := range pattern {
		if strings.HasPrefix(p, "{") && path[i] != "" {
			values[strings.Trim(p, "{}")] = path[i]
		} else if p != path[i] {
			return nil, false
		}
	}
	return values, true
}
