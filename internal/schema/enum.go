package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	infer "github.com/google/jsonschema-go/jsonschema"
)

// findEnums adds the schema of each type T within t that has a method Enum() []T.
// Other types that it has seen get nil.
func findEnums(t reflect.Type, found map[reflect.Type]*infer.Schema) (err error) {
	if _, seen := found[t]; seen {
		return nil
	}
	if found[t], err = enumOf(t); found[t] != nil || err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findEnums(t.Elem(), found)
	case reflect.Struct:
		for _, f := range reflect.VisibleFields(t) {
			if f.IsExported() && !f.Anonymous && f.Tag.Get("json") != "-" && err == nil {
				err = findEnums(f.Type, found)
			}
		}
	}
	return err
}

// enumOf goes by the values' JSON, so that a number which marshals as a word is a string.
func enumOf(t reflect.Type) (*infer.Schema, error) {
	method := reflect.New(t).MethodByName("Enum")
	if !method.IsValid() || method.Type() != reflect.FuncOf(nil, []reflect.Type{reflect.SliceOf(t)}, false) {
		return nil, nil
	}
	s := &infer.Schema{}
	for _, value := range method.Call(nil)[0].Seq2() {
		data, err := json.Marshal(value.Addr().Interface())
		if err != nil {
			return nil, fmt.Errorf("%v.Enum: %w", t, err)
		}
		kind := scalarType(data, t)
		if kind == "" || s.Type != "" && s.Type != kind {
			return nil, fmt.Errorf("%v.Enum: in JSON its values must be all strings, all numbers or all booleans", t)
		}
		s.Type, s.Enum = kind, append(s.Enum, json.RawMessage(data))
	}
	if len(s.Enum) == 0 {
		return nil, fmt.Errorf("%v.Enum returns no values", t)
	}
	return s, nil
}

func scalarType(data []byte, t reflect.Type) string {
	switch data[0] {
	case '{', '[', 'n':
		return ""
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	}
	if zero := reflect.Zero(t); zero.CanInt() || zero.CanUint() {
		return "integer"
	}
	return "number"
}

// allowNull lets a pointer to an enum be null, as any other pointer may be.
func allowNull(s *infer.Schema) {
	if s == nil {
		return
	}
	if len(s.Enum) > 0 && slices.Contains(s.Types, "null") {
		s.Enum = append(slices.Clip(s.Enum), nil)
	}
	allowNull(s.Items)
	allowNull(s.AdditionalProperties)
	for _, property := range s.Properties {
		allowNull(property)
	}
}
