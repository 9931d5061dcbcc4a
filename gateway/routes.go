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
