package agentsfile

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// field is a key of the format.
type field struct {
	name  string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields = append(fields, field{name, f.Index, f.Type, f.Tag})
		}
	}
	return fields
}

// A decoder is a type that reads itself from a key's value.
type decoder interface {
	decode(key, n *yaml.Node, f field) error
}

// decode sets v from n, the value of key. Unlike the YAML package's own
// decoding, it refuses what it would otherwise drop or round.
func decode(key, n *yaml.Node, v reflect.Value, f field) error {
	if d, ok := v.Addr().Interface().(decoder); ok {
		return d.decode(key, n, f)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(key, n, v.Elem(), f)
	case reflect.Struct:
		return decodeStruct(key, n, v, f)
	case reflect.Slice:
		if n.Kind != yaml.SequenceNode && !isNull(n) {
			return faultf(n, "%s must be a list, as in [first, second]", f.name)
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			if err := decode(item, asText(item), v.Index(i), field{name: "each of " + f.name}); err != nil {
				return err
			}
		}
		return nil
	}
	return decodeScalar(n, v, f)
}

// asText keeps a word such as null or ~ as it is written.
func asText(n *yaml.Node) *yaml.Node {
	if isNull(n) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: n.Value, Line: n.Line}
	}
	return n
}

func decodeStruct(key, n *yaml.Node, v reflect.Value, f field) error {
	if short := shortKey(v.Type()); short != "" && n.Kind == yaml.ScalarNode {
		n = &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Content: []*yaml.Node{{Value: short, Line: n.Line}, n}}
	}
	if err := needMapping(n, f); err != nil {
		return err
	}
	if s, ok := v.Addr().Interface().(interface{ setSource(source) }); ok {
		s.setSource(source{key, n})
	}
	fields := fieldsOf(v.Type())
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	for key, value := range pairs(n) {
		if i := slices.Index(names, key.Value); i >= 0 {
			if err := decode(key, value, v.FieldByIndex(fields[i].index), fields[i]); err != nil {
				return err
			}
		} else if v.Type() != reflect.TypeFor[fileSpec]() || !strings.HasPrefix(key.Value, "x-") {
			return faultf(key, "%s", unknown("key", key.Value, names))
		}
	}
	return nil
}

func shortKey(t reflect.Type) string {
	f, _ := t.FieldByName("source")
	return f.Tag.Get("short")
}

func needMapping(n *yaml.Node, f field) error {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return faultf(n, "%s must be a mapping of keys to values", f.name)
	}
	return nil
}

// source is where in the file a mapping is.
type source struct{ key, node *yaml.Node }

func (s *source) setSource(to source) { *s = to }

// find returns the mapping's key called name, or nil.
func (s source) find(name string) *yaml.Node {
	for key := range pairs(s.node) {
		if key.Value == name {
			return key
		}
	}
	return nil
}

// at returns the key called name, or else the mapping's own key.
func (s source) at(name string) *yaml.Node { return cmp.Or(s.find(name), s.key) }

// located is a value with its source.
type located[T any] struct {
	source
	value T
}

func (l *located[T]) decode(key, n *yaml.Node, f field) error {
	l.source = source{key, n}
	return decode(key, n, reflect.ValueOf(&l.value).Elem(), f)
}

// word is text that knows its line.
type word = located[string]

// named is a mapping whose keys the user chooses, in the file's order.
type named[T any] []entry[T]

type entry[T any] struct {
	name string
	key  *yaml.Node
	spec T
}

func (m *named[T]) decode(_, n *yaml.Node, f field) error {
	for key, value := range pairs(n) {
		e := entry[T]{name: key.Value, key: key}
		if err := decode(key, value, reflect.ValueOf(&e.spec).Elem(), field{name: quote(e.name) + " in " + f.name}); err != nil {
			return err
		}
		*m = append(*m, e)
	}
	return needMapping(n, f)
}

func (m named[T]) get(name string) (spec T, ok bool) {
	for _, e := range m {
		if e.name == name {
			return e.spec, true
		}
	}
	return spec, false
}

func (m named[T]) names() (names []string) {
	for _, e := range m {
		names = append(names, e.name)
	}
	return names
}
