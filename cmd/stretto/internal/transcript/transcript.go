// Package transcript reads a conversation that was saved to a file.
package transcript

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/text"
)

// document is a saved conversation, or a page of its messages. With a role, it is one message.
type document struct {
	Agent, Title, Next, Role string
	Scope                    stretto.Scope
	Messages                 []json.RawMessage
}

// Parse takes an object with messages, an array of messages, or one message after another.
func Parse(data []byte) (in client.Import, _ error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return in, errors.New("it is not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8")
	}
	values, err := split(data)
	if err != nil {
		return in, err
	}
	var doc document
	if values[0][0] == '[' {
		err = json.Unmarshal(values[0], &doc.Messages)
	} else {
		err = json.Unmarshal(values[0], &doc)
	}
	switch {
	case err == nil && doc.Role != "":
		doc = document{Messages: values}
	case err != nil && values[0][0] == '{':
		return in, fmt.Errorf("it is not a transcript: %s", explain(err))
	case doc.Messages == nil:
		return in, errors.New(`it is not a transcript, which has "messages" as from: stretto conversations show ID --json`)
	case len(values) > 1:
		return in, errors.New("it has more than one transcript or page; join their messages into one array")
	case doc.Next != "":
		return in, errors.New(`it has "next", so it is only one page of a transcript; add the other pages' messages, and remove "next"`)
	}
	in = client.Import{Agent: doc.Agent, Title: doc.Title, Scope: doc.Scope, Messages: make([]stretto.Message, len(doc.Messages))}
	for i, raw := range doc.Messages {
		d := json.NewDecoder(bytes.NewReader(raw))
		d.DisallowUnknownFields() // or another format's "content" would be dropped in silence
		if err := d.Decode(&in.Messages[i]); err != nil {
			return in, fmt.Errorf("message %d: %s; a message is written as %s", i+1, explain(err), example)
		}
	}
	return in, nil
}

const example = `{"role":"user","parts":[{"type":"text","text":"hi"}]}`

// explain words a decoding error in the file's terms rather than Go's.
func explain(err error) string {
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		if field == `"content"` || field == `"text"` {
			return "unknown field " + field + `: text goes in "parts"`
		}
		return "unknown field " + text.Clip(field, 80)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "it"
		if e.Field != "" {
			what = strconv.Quote(strings.ToLower(e.Field))
		}
		want := map[reflect.Kind]string{reflect.String: "a string", reflect.Int: "a whole number", reflect.Slice: "an array"}[e.Type.Kind()]
		if e.Type == reflect.TypeFor[[]byte]() {
			want = "a string of base64"
		}
		return fmt.Sprintf("%s has a JSON %s where %s belongs", what, text.Clip(e.Value, 40), cmp.Or(want, "an object"))
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return `"data" is not base64`
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok || strings.HasPrefix(err.Error(), "Time.") {
		return `write "time" as "2026-01-31T09:00:00Z"`
	}
	return err.Error()
}

// split returns the file's JSON values, of which there is at least one.
func split(data []byte) (values []json.RawMessage, _ error) {
	for d := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		err := d.Decode(&value)
		switch {
		case err == nil:
			values = append(values, value)
			continue
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("it ends in the middle of its JSON, so it may have been cut off")
		case !errors.Is(err, io.EOF):
		case len(values) == 0:
			return nil, errors.New("it is empty")
		default:
			return values, nil
		}
		at := int64(len(data))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at = syntax.Offset - 1
		}
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(data[:max(0, min(at, int64(len(data))))], []byte("\n")), err)
	}
}
