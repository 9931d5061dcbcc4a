package gateway

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretto/stretto/internal/text"
)

// reader takes JSON from a stream, and stops at the byte that passes a limit.
// encoding/json holds a whole value, several times over, before its size can be known.
type reader struct {
	in *bufio.Reader
	// err is the first fault, after which every byte reads as zero.
	err error
}

var errNotUTF8 = invalid("the body is not UTF-8")

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) next() byte {
	if r.err != nil {
		return 0
	}
	c, err := r.in.ReadByte()
	if errors.Is(err, io.EOF) {
		err = invalid("bad body: unexpected EOF")
	}
	r.err = err
	return c
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// peek returns the next byte that is not white space, or zero if there is none.
func (r *reader) peek() byte {
	for r.err == nil {
		c, err := r.in.ReadByte()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				r.err = err
			}
			break
		}
		if !isSpace(c) {
			_ = r.in.UnreadByte() // it was just read
			return c
		}
	}
	return 0
}

func (r *reader) expect(want byte) {
	r.peek()
	if c := r.next(); c != want {
		r.fail(invalid("bad body: invalid character %q where %q belongs", c, want))
	}
}

// each reads an object or an array, calling member for the nth of its members.
func (r *reader) each(opening, closing byte, member func(n int)) {
	r.expect(opening)
	for n := 1; r.err == nil && r.peek() != closing; n++ {
		if n > 1 {
			r.expect(',')
		}
		member(n)
	}
	r.expect(closing)
}

// text reads a string of at most limit bytes, escapes resolved.
func (r *reader) text(limit int, tooLong error) string {
	var out rope
	r.expect('"')
	for c := r.next(); r.err == nil && c != '"'; c = r.next() {
		switch {
		case c < ' ':
			r.fail(invalid("bad body: invalid character %q in a string", c))
		case c == '\\':
			var encoded [utf8.UTFMax]byte
			for _, b := range utf8.AppendRune(encoded[:0], r.escape()) {
				out.add(b)
			}
		default:
			out.add(c)
		}
		if out.size > limit {
			r.fail(tooLong)
		}
	}
	return r.join(out)
}

// escape reads what follows a backslash. Half a surrogate pair is U+FFFD.
func (r *reader) escape() rune {
	c := r.next()
	if i := strings.IndexByte(`"\/bfnrt`, c); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i])
	}
	digits := [4]byte{r.next(), r.next(), r.next(), r.next()}
	first, err := strconv.ParseUint(string(digits[:]), 16, 16)
	if c != 'u' || err != nil {
		r.fail(invalid("bad body: invalid escape in a string"))
	}
	if utf16.IsSurrogate(rune(first)) {
		if ahead, _ := r.in.Peek(6); len(ahead) == 6 && ahead[0] == '\\' && ahead[1] == 'u' {
			second, _ := strconv.ParseUint(string(ahead[2:]), 16, 16) // a bad one is met again as an escape
			if pair := utf16.DecodeRune(rune(first), rune(second)); pair != utf8.RuneError {
				_, _ = r.in.Discard(len(ahead))
				return pair
			}
		}
	}
	return rune(first)
}

// compact reads any value as JSON without white space, of at most limit bytes.
func (r *reader) compact(limit int, tooLong error) string {
	var out rope
	depth, quoted, escaped := 0, false, false
	for r.peek(); r.err == nil; {
		c := r.next()
		switch out.add(c); {
		case out.size > limit:
			r.fail(tooLong)
		case quoted:
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
		case c == '"':
			quoted = true
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		if quoted {
			continue
		}
		adjacent, _ := r.in.Peek(1)
		spaced := len(adjacent) > 0 && isSpace(adjacent[0])
		if inWord(c) && inWord(r.peek()) {
			if spaced {
				out.add(' ') // or "1 2" would pass for 12
			}
		} else if r.peek(); depth <= 0 {
			break
		}
	}
	value := r.join(out)
	if r.err == nil && !json.Valid([]byte(value)) {
		r.fail(invalid("bad body: %q is not JSON, or is nested too deeply", text.Clip(value, 100)))
	}
	return value
}

// inWord reports whether c could be part of a number, true, false or null.
func inWord(c byte) bool { return c > ' ' && strings.IndexByte(`{}[],:"`, c) < 0 }

// rope collects bytes without copying them as it grows.
type rope struct {
	full [][]byte
	last []byte
	size int
}

func (p *rope) add(c byte) {
	if len(p.last) == cap(p.last) {
		p.full, p.last = append(p.full, p.last), make([]byte, 0, min(max(p.size, 64), 64<<10))
	}
	p.last = append(p.last, c)
	p.size++
}

func (r *reader) join(p rope) string {
	if r.err != nil {
		return ""
	}
	var whole strings.Builder
	whole.Grow(p.size)
	for _, piece := range append(p.full, p.last) {
		whole.Write(piece)
	}
	if !utf8.ValidString(whole.String()) {
		r.fail(errNotUTF8)
	}
	return whole.String()
}
