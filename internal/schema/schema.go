// Package schema infers JSON Schemas and checks values against them.
//
// One library infers and another checks, since the first holds a schema's
// numbers as floats.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"

	infer "github.com/google/jsonschema-go/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// AnyObject is the schema of a tool that declares none.
const AnyObject = `{"type":"object","properties":{}}`

// For infers T's schema.
func For[T any]() (json.RawMessage, error) {
	enums := map[reflect.Type]*infer.Schema{}
	if err := findEnums(reflect.TypeFor[T](), enums); err != nil {
		return nil, err
	}
	maps.DeleteFunc(enums, func(_ reflect.Type, s *infer.Schema) bool { return s == nil })
	s, err := infer.For[T](&infer.ForOptions{TypeSchemas: enums})
	if err != nil {
		return nil, fmt.Errorf("inferring a schema: %w", err)
	}
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type, s.Types = s.Types[1], nil // a pointer, slice or map at the top is still required
	}
	allowNull(s)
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

// Decode is json.Unmarshal that keeps numbers exact, as [json.Number].
func Decode(data []byte) (v any, err error) {
	if !json.Valid(data) {
		return nil, json.Unmarshal(data, &v)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	err = dec.Decode(&v)
	return v, err
}

// Check reports whether raw, if given, is a usable schema. A part that is sound
// but cannot be checked here, such as a look-ahead or a remote $ref, is no fault.
func Check(raw json.RawMessage) error {
	if len(raw) == 0 {
		return nil
	}
	if err := checkCost(raw); err != nil {
		return err
	}
	_, err := compile(raw)
	return err
}

// CheckObject is Check for a schema that must describe an object.
func CheckObject(raw json.RawMessage) error {
	if len(raw) == 0 {
		return nil
	}
	d, err := compile(raw)
	if err == nil && !d.isObject {
		return errors.New(`the arguments' schema must have "type": "object"`)
	}
	return err
}

// Mend makes another program's schema one that [CheckObject] accepts, by
// leaving its broken parts unchecked. It returns nil if raw says nothing.
func Mend(raw json.RawMessage) json.RawMessage {
	v, _ := Decode(raw)
	root, _ := v.(object)
	if len(root) == 0 {
		return nil
	}
	root["type"] = "object"
	for faults := read(root).faults; len(faults) > 0; faults = read(root).faults { // a $ref may have led into what was removed
		for _, f := range faults {
			f.mend()
		}
	}
	mended, _ := json.Marshal(root) // it came from JSON
	return mended
}

// Validate checks the JSON in value against raw. An empty schema accepts any JSON.
// It refuses only what is certainly invalid: the rest is for the tool to judge.
func Validate(raw json.RawMessage, value []byte) error {
	v, err := Decode(value)
	if err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if len(raw) == 0 {
		return nil
	}
	d, err := compile(raw)
	if err != nil {
		return err
	}
	return d.check(v, len(value))
}

// checker checks values against one schema, one at a time.
type checker struct {
	fault     error // why the schema is unusable
	isObject  bool
	validator func() (*jsonschema.Schema, error) // compiled at first use

	mu     sync.Mutex
	budget int // of references to follow: recursive alternatives can take exponential time
}

var errTooDeep = errors.New("the value is nested too deeply to be checked")

func (c *checker) spend(any) error {
	if c.budget--; c.budget < 0 {
		return errTooDeep
	}
	return nil
}

func (c *checker) check(v any, size int) error {
	validator, err := c.validator()
	if err != nil {
		return fmt.Errorf("bad schema: %w", err)
	}
	depth, err := measure(v)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.budget = (1<<20 + 64*size) / depth // each problem that is found holds its whole path
	problems, invalid := errors.AsType[*jsonschema.ValidationError](validator.Validate(v))
	if c.budget < 0 {
		return errTooDeep
	}
	if invalid {
		if why := explain(problems, 0); why != "" {
			return errors.New(why)
		}
	}
	return nil
}

// Unfence returns the JSON in an answer, without the code fence that models like to put round it.
func Unfence(answer string) string {
	answer = strings.TrimSpace(answer)
	if inner, ok := strings.CutPrefix(answer, "```"); ok && strings.HasSuffix(inner, "```") {
		return strings.TrimSpace(strings.TrimPrefix(strings.TrimSuffix(inner, "```"), "json"))
	}
	return answer
}

const maxCached, maxCachedBytes = 4096, 8 << 20

// Cache keeps what has been made of each schema. It starts afresh when it is
// full, as clients may send schemas without end.
type Cache[T any] struct {
	mu      sync.Mutex
	entries map[string]T
	bytes   int
}

// Get returns what build makes of raw.
func (c *Cache[T]) Get(raw []byte, build func(string) T) T {
	c.mu.Lock()
	value, ok := c.entries[string(raw)]
	c.mu.Unlock()
	if ok {
		return value
	}
	key := string(raw)
	value = build(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes += len(key); c.entries == nil || len(c.entries) >= maxCached || c.bytes > maxCachedBytes {
		c.entries, c.bytes = map[string]T{}, len(key)
	}
	c.entries[key] = value
	return value
}

var checkers Cache[*checker]

func compile(raw json.RawMessage) (*checker, error) {
	c := checkers.Get(raw, func(string) *checker {
		root, err := Decode(raw)
		if err != nil {
			return &checker{fault: fmt.Errorf("bad schema: %w", err)}
		}
		d := read(root)
		if len(d.faults) > 0 {
			return &checker{fault: errors.New("bad schema: " + d.faults[0].message)}
		}
		c := &checker{isObject: child(root, "type") == "object"}
		c.validator = sync.OnceValues(func() (*jsonschema.Schema, error) { return d.validator(c.spend) })
		return c
	})
	return c, c.fault
}
