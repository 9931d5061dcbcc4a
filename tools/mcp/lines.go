package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/stretto/stretto/internal/schema"
)

// messageReader passes on the messages in a server's standard output. Servers
// also log there, and the SDK ends the connection at the first such line.
type messageReader struct {
	lines *bufio.Reader
	limit int
	skip  func(line []byte)

	ready    bytes.Buffer
	indented []byte // the lines since a lone "{", which may be one message
}

func (r *messageReader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 {
		r.ready = bytes.Buffer{} // let a large message go
		line, err := r.readLine()
		if r.take(bytes.TrimRight(line, " \t\r\n")); err != nil && r.ready.Len() == 0 {
			return 0, err
		}
	}
	return r.ready.Read(p)
}

func (r *messageReader) readLine() (line []byte, _ error) {
	for {
		piece, err := r.lines.ReadSlice('\n')
		if line = append(line, piece...); len(line)+len(r.indented) > r.limit {
			return nil, fmt.Errorf("it sent a message of more than %d bytes", r.limit)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (r *messageReader) take(line []byte) {
	switch {
	case len(line) == 0:
	case string(line) == "{":
		r.flush()
		r.indented = line
	case r.indented != nil && string(line) == "}":
		r.indented = append(r.indented, line...)
		r.flush()
	case r.indented != nil && (line[0] == ' ' || line[0] == '\t'):
		r.indented = append(r.indented, line...)
	default:
		r.flush()
		r.sort(line)
	}
}

func (r *messageReader) flush() {
	if r.indented != nil {
		r.sort(r.indented)
		r.indented = nil
	}
}

// sort passes line on or skips it.
func (r *messageReader) sort(line []byte) {
	var batch []json.RawMessage
	if line[0] != '[' || schema.CountValues(line) > maxValues || json.Unmarshal(line, &batch) != nil || len(batch) == 0 {
		batch = []json.RawMessage{line}
	}
	for _, item := range batch {
		// An answer may follow output that lacks its newline. A request there is only being quoted.
		start := max(0, bytes.IndexByte(item, '{'))
		before := bytes.TrimSpace(item[:start])
		msg, err := jsonrpc.DecodeMessage(item[start:])
		if _, answer := msg.(*jsonrpc.Response); err != nil || !json.Valid(item[start:]) || len(before) > 0 && !answer {
			r.skip(item)
			continue
		}
		if len(before) > 0 {
			r.skip(before)
		}
		r.ready.Write(item[start:])
		r.ready.WriteByte('\n')
	}
}
