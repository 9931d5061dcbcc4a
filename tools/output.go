package tools

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/stretto/stretto"
)

// capped passes on a program's output, and stops the program at the limit.
type capped struct {
	to             io.Writer
	written, limit int
	stop           context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if c.written += len(p); c.written > c.limit {
		err := tooLarge("the program was stopped, because its output", c.limit)
		c.stop(err)
		return 0, err
	}
	return c.to.Write(p)
}

const (
	maxProgressLine = 1 << 10
	// Progress is stored as events. After this many lines, one a second is enough.
	progressBurst = 500
)

// progress reports the lines written to it as a call's progress.
type progress struct {
	call     stretto.Call
	line     []byte
	reported int
	last     time.Time
}

func (p *progress) Write(data []byte) (int, error) {
	for _, b := range data {
		if b == '\n' || b == '\r' { // a progress bar ends its lines with \r alone
			p.flush()
		} else if len(p.line) < maxProgressLine {
			p.line = append(p.line, b)
		}
	}
	return len(data), nil
}

func (p *progress) flush() {
	if len(p.line) > 0 && (p.reported < progressBurst || time.Since(p.last) >= time.Second) {
		p.call.Progress(strings.ToValidUTF8(string(p.line), ""))
		p.reported++
		p.last = time.Now()
	}
	p.line = p.line[:0]
}
