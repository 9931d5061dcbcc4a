// Package schema infers JSON Schemas and checks values against them.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// AnyObject is the schema of a tool that declares none.
const AnyObject = `{"type":"object","properties":{}}`

// For infers T's schema.
func For[T any]() (json.RawMessage, error) {
	s, err := jsonschema.For[T](nil)
	if err != nil {
		return nil, fmt.Errorf("inferring a schema: %w", err)
	}
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type, s.Types = s.Types[1], nil // a pointer, slice or map at the top is still required
	}
	return json.Marshal(s)
}

// Marshal is json.Marshal without HTML escapes, which only confuse a model.
func Marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), nil
}

// Check reports whether raw, if given, is a usable schema.
func Check(raw json.RawMessage) error {
	if len(raw) == 0 {
		return nil
	}
	_, err := compile(raw)
	return err
}

// CheckObject is Check for a schema that must describe an object.
func CheckObject(raw json.RawMessage) error {
	if len(raw) == 0 {
		return nil
	}
	r, err := compile(raw)
	if err == nil && r.Schema().Type != "object" {
		return errors.New(`the arguments' schema must have "type": "object"`)
	}
	return err
}

// Validate checks the JSON in value against raw. An empty schema accepts any JSON.
func Validate(raw json.RawMessage, value []byte) error {
	var v any
	if err := json.Unmarshal(value, &v); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if len(raw) == 0 {
		return nil
	}
	r, err := compile(raw)
	if err != nil {
		return err
	}
	return r.Validate(v)
}

// Unfence returns the JSON in an answer, without the code fence that models like to put round it.
func Unfence(answer string) string {
	answer = strings.TrimSpace(answer)
	if inner, ok := strings.CutPrefix(answer, "```"); ok && strings.HasSuffix(inner, "```") {
		return strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(inner, "```"), "json"))
	}
	return answer
}

const maxCached = 4096

var cache = struct {
	sync.Mutex
	m map[string]*jsonschema.Resolved
}{m: map[string]*jsonschema.Resolved{}}

func compile(raw json.RawMessage) (*jsonschema.Resolved, error) {
	cache.Lock()
	defer cache.Unlock()
	if r, ok := cache.m[string(raw)]; ok {
		return r, nil
	}
	var s jsonschema.Schema
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, fmt.Errorf("bad schema: %w", err)
	}
	switch s.Schema {
	case "http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft-07/schema#":
	default:
		s.Schema = "" // the validator refuses other drafts outright; read them as the current one
	}
	r, err := s.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("bad schema: %w", err)
	}
	if len(cache.m) >= maxCached {
		clear(cache.m)
	}
	cache.m[string(raw)] = r
	return r, nil
}
