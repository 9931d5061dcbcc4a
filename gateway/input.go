package gateway

import (
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

// scopeFilter reads scope.tenant=acme, scope=tenant=acme and scope=tenant:acme.
func (x *exchange) scopeFilter() (stretto.Scope, error) {
	scope := stretto.Scope{}
	for key, values := range x.query {
		for _, value := range values {
			name, dotted := strings.CutPrefix(key, "scope.")
			if key == "scope" {
				i := strings.IndexByte(value, '=')
				if i < 0 {
					i = strings.IndexByte(value, ':')
				}
				if i < 0 {
					return nil, invalid("bad scope %q: write scope.NAME=VALUE", text.Clip(value, 200))
				}
				name, value = value[:i], value[i+1:]
			} else if !dotted {
				continue
			}
			if old, ok := scope[name]; ok && old != value {
				return nil, invalid("the scope gives %q two values", text.Clip(name, 200))
			}
			scope[name] = value
		}
	}
	return scope, nil
}

func (x *exchange) page() (client.Page, error) {
	p := client.Page{Cursor: x.query.Get("cursor"), Backward: x.query.Get("backward") == "true"}
	if s := x.query.Get("limit"); s != "" {
		var err error
		if p.Limit, err = strconv.Atoi(s); err != nil || p.Limit < 1 {
			return p, invalid("bad limit %q: it is a number from 1", text.Clip(s, 40))
		}
	}
	return p, nil
}

func (x *exchange) instant(name string) (time.Time, error) {
	if !x.query.Has(name) {
		return time.Time{}, nil
	}
	// An offset's plus sign that was not escaped arrives as a space.
	s := strings.ReplaceAll(x.query.Get(name), " ", "+")
	t, err := time.Parse(time.RFC3339, s)
	if err != nil {
		return t, invalid("bad %s %q: write a time as 2026-01-31T09:00:00Z", name, text.Clip(s, 40))
	}
	return t, nil
}
