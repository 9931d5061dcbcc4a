package embedded

import (
	"fmt"
	"reflect"
)

// privateField returns the *T in an unexported field of the struct that owner
// points to. Temporal offers no other way to its SQLite pool or its UI's
// handler. If an upgrade moves either, this package's tests fail here.
func privateField[T any](owner any, name string) (*T, error) {
	field := reflect.ValueOf(owner).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[*T]() {
		return nil, fmt.Errorf("this version of Temporal is not supported: %T has no field %s of type %s", owner, name, reflect.TypeFor[*T]())
	}
	return (*T)(field.UnsafePointer()), nil
}
