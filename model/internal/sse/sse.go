// Package sse reads server-sent events that carry JSON, as model servers really
// write them. The vendors' decoders drop JSON that has no data: prefix, which is
// how some errors arrive, and stop at events that are not JSON.
package sse

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/stretto/stretto/model/internal/seal"
)

// ErrTooLong is returned for a line or an event past the reader's limit.
var ErrTooLong = errors.New("event too long")

// Event is one event. Comments and blank lines give an Event with no Data, so
// that the caller can count them.
type Event struct {
	Name string
	Data string
	Deep bool // Data nests deeper than arguments may
}

// Reader reads events.
type Reader struct {
	// Junk is the first line that was neither an event nor JSON.
	Junk string

	in      *bufio.Reader
	limit   int
	afterCR bool
	name    string
}

// NewReader returns a reader of events of up to limit bytes.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReader(r), limit: limit}
}

// Next returns an event as soon as its JSON closes, without waiting for the
// blank line. A stream that ends inside JSON gives [io.ErrUnexpectedEOF].
func (r *Reader) Next() (Event, error) {
	var (
		data    strings.Builder
		scanner seal.Scanner
		bare    bool
	)
	for {
		line, err := r.line(r.limit - data.Len())
		if err != nil {
			if errors.Is(err, io.EOF) && data.Len() > 0 {
				err = io.ErrUnexpectedEOF
			}
			return Event{}, err
		}
		first := data.Len() == 0
		field, value, _ := strings.Cut(line, ":")
		switch {
		case bare:
			value = line
		case field == "data":
			value = strings.TrimPrefix(value, " ")
		case first && field == "error": // llama.cpp and GPUStack
			r.name = field
		case first && opensJSON(line):
			bare, value = true, line
		case first:
			r.note(field, value, line)
			return Event{}, nil
		case line == "":
			return r.event(data.String(), scanner), nil
		default:
			value = ""
		}
		if first && !opensJSON(value) {
			return r.event(strings.TrimSpace(value), scanner), nil
		}
		if scanner.Scan(value); first && scanner.Closed {
			return r.event(value, scanner), nil
		}
		data.WriteString(value)
		if scanner.Closed {
			return r.event(data.String(), scanner), nil
		}
		data.WriteByte('\n')
	}
}

func (r *Reader) note(field, value, line string) {
	switch {
	case field == "event", line == "":
		r.name = strings.TrimSpace(value)
	case field != "" && field != "id" && field != "retry":
		r.Junk = cmp.Or(r.Junk, line)
	}
}

func (r *Reader) event(data string, scanner seal.Scanner) Event {
	e := Event{Name: r.name, Data: strings.ToValidUTF8(strings.TrimSpace(data), "\uFFFD"), Deep: scanner.TooDeep()}
	if e.Data != "" {
		r.name = ""
	}
	return e
}

// line reads up to CR, LF or CRLF. It never looks past a CR, which could block.
func (r *Reader) line(limit int) (string, error) {
	for line := make([]byte, 0, 512); len(line) <= limit; {
		c, err := r.in.ReadByte()
		endsCRLF := r.afterCR && c == '\n'
		r.afterCR = c == '\r'
		switch {
		case endsCRLF:
		case c == '\r', c == '\n', len(line) > 0 && errors.Is(err, io.EOF):
			return strings.TrimPrefix(string(line), "\uFEFF"), nil
		case err != nil:
			return "", err
		default:
			line = append(line, c)
		}
	}
	return "", ErrTooLong
}

func opensJSON(s string) bool {
	s = strings.TrimLeft(s, " \t")
	return strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[")
}
