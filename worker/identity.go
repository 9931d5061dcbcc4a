package worker

import (
	"cmp"
	"reflect"

	"go.temporal.io/sdk/client"
)

// identity is what Temporal would call a worker. The SDK does not export its
// client's, and a client that a team has wrapped has none to find.
func identity(given string, temporal client.Client, otherwise string) string {
	if v := reflect.Indirect(reflect.ValueOf(temporal)); given == "" && v.Kind() == reflect.Struct {
		if field := v.FieldByName("identity"); field.Kind() == reflect.String {
			given = field.String()
		}
	}
	return cmp.Or(given, otherwise)
}
