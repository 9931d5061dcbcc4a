package schema

import (
	"errors"
	"fmt"
)

// MaxBytes bounds the schema of an answer, which any caller may send.
const MaxBytes = 256 << 10

// Reading a schema costs the length of the path to each of its values, and a pattern many times its own.
const (
	maxValues       = 20_000
	maxPathBytes    = 4 << 20
	maxPatternBytes = 8 << 10
)

// checkCost refuses a schema that is small to send and large to read.
func checkCost(raw []byte) error {
	if len(raw) > MaxBytes || CountValues(raw) > maxValues {
		return fmt.Errorf("a schema has at most %d bytes and %d values", MaxBytes, maxValues)
	}
	root, _ := Decode(raw) // compile reports bad syntax
	c := cost{seen: map[string]bool{}}
	switch c.add(root, 0); {
	case c.paths > maxPathBytes:
		return errors.New("the schema is nested too deeply for its size")
	case c.patterns > maxPatternBytes:
		return fmt.Errorf("a schema's patterns have at most %d bytes in all", maxPatternBytes)
	}
	return nil
}

type cost struct {
	paths, patterns int
	seen            map[string]bool
}

func (c *cost) add(v any, path int) {
	c.paths += path
	list, _ := v.([]any)
	for _, item := range list {
		c.add(item, path+len("/0"))
	}
	fields, _ := v.(object)
	id, _ := fields["$id"].(string) // the start of each reference below it
	for name, field := range fields {
		c.add(field, path+len(id)+len(name)+len("/"))
	}
	pattern, _ := fields["pattern"].(string)
	c.pattern(pattern)
	byPattern, _ := fields["patternProperties"].(object)
	for pattern := range byPattern {
		c.pattern(pattern)
	}
}

func (c *cost) pattern(source string) {
	if !c.seen[source] {
		c.seen[source], c.patterns = true, c.patterns+len(source)
	}
}

// CountValues is about how many values the JSON in data has. Decoded, each takes
// tens of bytes, however few it took to write.
func CountValues(data []byte) (n int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			n++
		}
	}
	return n
}
