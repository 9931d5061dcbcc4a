// Package transcript reads a conversation that was saved to a file.
package transcript

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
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
	case err != nil || doc.Messages == nil:
		return in, errors.Join(errors.New(`it is not a transcript, which has "messages" as from: stretto conversations show ID --json`), err)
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
			return in, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return in, nil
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
