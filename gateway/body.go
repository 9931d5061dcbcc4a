package gateway

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// These stop a body early. The store applies the exact limits.
const (
	// envelope is the room on the wire for all that a body holds beside a message or a result.
	envelope = 128 << 10
	// labels is the room in memory for its ids, names, scope and schema.
	labels = 1 << 20

	maxKey        = 1 << 10
	maxParts      = 1000
	maxScopePairs = 32
)

// contentLimit is the limit on the message or result in the route's body, and its name.
func (x *exchange) contentLimit() (limit int, name string, _ error) {
	switch x.body.(type) {
	case *messageBody, *taskMessageBody:
		limits, err := x.agents.Limits(x.ctx())
		return limits.MaxMessageBytes, "max_message_bytes", err
	case *importBody:
		return engine.MaxImportBytes, "an import may", nil
	case *decisionBody:
		limits, err := x.agents.Limits(x.ctx())
		return limits.MaxArgumentBytes, "max_argument_bytes", err
	case *resultBody:
		limits, err := x.agents.Limits(x.ctx())
		return limits.MaxResultBytes, "max_result_bytes", err
	}
	return 0, "", nil
}

// decode reads exactly one JSON object into x.body, whatever the Content-Type.
func (x *exchange) decode() error {
	if body, ok := x.body.(history); ok {
		return x.decodeHistory(body)
	}
	content, name, err := x.contentLimit()
	if err != nil {
		return err
	}
	limit := 2*int64(content) + envelope // for base64 and escapes
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "the body is larger than the %d bytes that this route takes", limit)
	if x.r.ContentLength > limit {
		return tooLarge
	}
	err = decodeBody(http.MaxBytesReader(x.w, x.r.Body, limit), x.body, content+labels,
		refuse(http.StatusRequestEntityTooLarge, "the body holds more than %s (%d)", name, content))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	}
	if err != nil && statusOf(err) == 0 {
		return invalid("the body could not be read: %v", err)
	}
	return err
}

// decoder fills in a body, whose values may take room bytes in all.
type decoder struct {
	reader
	room int
	full error
}

func decodeBody(in io.Reader, body any, room int, full error) error {
	d := decoder{reader{in: bufio.NewReader(in)}, room, full}
	const byteOrderMark = "\ufeff"
	if start, _ := d.in.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = d.in.Discard(len(start))
	}
	if d.peek() != '{' {
		d.fail(invalid("the body must be a JSON object"))
	}
	d.object(reflect.ValueOf(body).Elem())
	if d.peek(); d.in.Buffered() > 0 {
		d.fail(invalid("bad body: there is more after the JSON object"))
	}
	return d.err
}

var errLongKey = invalid("bad body: a field's name, or a name in the scope, is too long")

func (d *decoder) key() string {
	defer d.expect(':')
	return d.text(maxKey, errLongKey)
}

func (d *decoder) object(v reflect.Value) {
	fields := reflect.VisibleFields(v.Type())
	seen := make([]bool, len(fields))
	d.each('{', '}', func(int) {
		key := d.key()
		switch i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return !f.Anonymous && strings.EqualFold(jsonName(f), key) }); {
		case i < 0 && v.Type() == reflect.TypeFor[stretto.Message]():
			d.fail(invalid(`bad body: unknown field %q (a message's text goes in "parts")`, text.Clip(key, 200)))
		case i < 0:
			d.fail(invalid("bad body: unknown field %q", text.Clip(key, 200)))
		case seen[i]:
			d.fail(invalid("bad body: the field %q appears twice", key))
		default:
			seen[i] = true
			d.value(key, v.FieldByIndex(fields[i].Index))
		}
	})
}

func (d *decoder) value(name string, v reflect.Value) {
	switch into := v.Addr().Interface().(type) {
	case *json.RawMessage:
		if !strings.EqualFold(name, "output") {
			*into = json.RawMessage(d.spend(d.compact(d.room, d.full)))
			break
		}
		*into = json.RawMessage(d.spend(d.compact(schema.MaxBytes, refuse(http.StatusRequestEntityTooLarge, "%s: a schema has at most %d bytes", name, schema.MaxBytes))))
	case *remark:
		if d.begins(name, "a string") {
			*into = remark(d.spend(d.text(envelope, refuse(http.StatusRequestEntityTooLarge, "%q is larger than %d bytes", name, envelope))))
		}
	case *anyValue:
		if into.given = true; d.peek() == '"' {
			into.text = d.spend(d.text(d.room, d.full))
		} else {
			into.text = d.spend(d.compact(d.room, d.full))
			into.null = into.text == "null"
		}
	case *bool:
		if d.begins(name, "true or false") {
			*into = d.compact(len("false"), invalid("bad body: %q is not true or false", name)) == "true"
		}
	case *int, *int64:
		if bad := invalid("bad body: %q is not a whole number", name); d.begins(name, "a number") {
			n, err := strconv.ParseInt(d.compact(20, bad), 10, 64)
			if v.SetInt(n); err != nil {
				d.fail(bad)
			}
		}
	case *time.Time:
		if s := d.string(name); s != "" && into.UnmarshalText([]byte(s)) != nil {
			d.fail(invalid("bad body: write %q as 2026-01-31T09:00:00Z", name))
		}
	case *[]byte:
		if d.begins(name, "a string") {
			var err error
			if *into, err = base64.StdEncoding.DecodeString(d.text(d.room/5*7, d.full)); err != nil { // with line breaks
				d.fail(invalid("bad body: %v", err))
			}
			if d.room -= len(*into); d.room < 0 {
				d.fail(d.full)
			}
		}
	case *[]partBody:
		if d.begins(name, "an array") {
			d.each('[', ']', func(n int) {
				if n > maxParts {
					d.fail(refuse(http.StatusRequestEntityTooLarge, "a message has at most %d parts", maxParts))
				}
				*into = append(*into, partBody{})
				d.value(name, v.Index(n-1))
			})
		}
	case *stretto.Scope:
		if d.begins(name, "an object") {
			*into = stretto.Scope{}
			d.each('{', '}', func(n int) {
				if n > maxScopePairs {
					d.fail(invalid("a scope has at most %d pairs", maxScopePairs))
				}
				key := d.key()
				(*into)[key] = d.string(name)
			})
		}
	default:
		d.composite(name, v)
	}
}

func (d *decoder) composite(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if d.peek() == 'n' {
			d.begins(name, "null")
		} else {
			v.Set(reflect.New(v.Type().Elem()))
			d.value(name, v.Elem())
		}
	case reflect.Struct:
		if d.begins(name, "an object") {
			d.object(v)
		}
	case reflect.Slice:
		if d.begins(name, "an array") {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
			d.each('[', ']', func(n int) {
				if d.room -= int(v.Type().Elem().Size()); d.room < 0 {
					d.fail(d.full)
				}
				v.Grow(1)
				v.SetLen(n)
				if d.value(name, v.Index(n-1)); name == "messages" && d.err != nil && statusOf(d.err) == http.StatusBadRequest {
					d.err = invalid("%v, in message %d", d.err, n)
				}
			})
		}
	default:
		v.SetString(d.string(name))
	}
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func (d *decoder) string(name string) string {
	if !d.begins(name, "a string") {
		return ""
	}
	return d.spend(d.text(d.room, d.full))
}

func (d *decoder) spend(s string) string {
	d.room -= len(s)
	return s
}

// begins reports whether the next value is of the kind wanted. A null is skipped, and any other refused.
func (d *decoder) begins(name, want string) bool {
	got, kind := "number", "a number"
	switch c := d.peek(); {
	case c == '"':
		got, kind = "string", "a string"
	case c == '[':
		got, kind = "array", "an array"
	case c == '{':
		got, kind = "object", "an object"
	case c == 't' || c == 'f':
		got, kind = "bool", "true or false"
	case c != '-' && (c < '0' || c > '9'):
		d.compact(len("null"), invalid("bad body: the value of %q is not JSON", name))
		return false
	}
	if kind != want {
		d.fail(invalid("bad body: %q has a JSON %s where %s belongs", name, got, want))
	}
	return d.err == nil
}
