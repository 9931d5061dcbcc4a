package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

// envelope is the room for all that a body holds beside a message or a result.
const envelope = 128 << 10

// bodyLimit leaves room for base64 and escapes. The store applies the exact limit.
func (x *exchange) bodyLimit() (int64, error) {
	switch x.body.(type) {
	case *messageBody, *taskMessageBody:
		limits, err := x.agents.Limits(x.ctx())
		return 2*int64(limits.MaxMessageBytes) + envelope, err
	case *resultBody:
		limits, err := x.agents.Limits(x.ctx())
		return 2*int64(limits.MaxResultBytes) + envelope, err
	}
	return envelope, nil
}

// decode reads exactly one JSON object into x.body, whatever the Content-Type.
func (x *exchange) decode() error {
	limit, err := x.bodyLimit()
	if err != nil {
		return err
	}
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the body is larger than the %d bytes that this route takes", limit)
	if x.r.ContentLength > limit {
		return tooLarge
	}
	data, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	switch {
	case err != nil:
		return invalid("the body could not be read: %v", err)
	case !bytes.HasPrefix(data, []byte("{")):
		return invalid("the body must be a JSON object")
	case !utf8.Valid(data):
		return invalid("the body is not UTF-8")
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err = dec.Decode(x.body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:] // the rest names Go's embedded structs
		return invalid("bad body: %q has a JSON %s where %s belongs", field, wrong.Value, jsonKind(wrong.Type))
	}
	if err != nil {
		return invalid("bad body: %s", text.Clip(strings.TrimPrefix(err.Error(), "json: "), 200))
	}
	if dec.InputOffset() != int64(len(data)) {
		return invalid("bad body: there is more after the JSON object")
	}
	return nil
}

func jsonKind(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String, t == reflect.TypeFor[[]byte]():
		return "a string"
	case t.Kind() == reflect.Slice:
		return "an array"
	}
	return "an object"
}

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
	p := client.Page{Cursor: x.query.Get("cursor")}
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
