package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"go.temporal.io/server/common/log/tag"
)

// fatalError is what the server would exit for.
type fatalError struct{ message string }

func (e *fatalError) Error() string { return e.message }

// logger gives the server's log to slog.
type logger struct {
	out      *slog.Logger
	stopping context.Context
}

func (l logger) Debug(msg string, tags ...tag.Tag)  { l.log(slog.LevelDebug, msg, tags) }
func (l logger) Info(msg string, tags ...tag.Tag)   { l.log(slog.LevelInfo, msg, tags) }
func (l logger) Warn(msg string, tags ...tag.Tag)   { l.log(slog.LevelWarn, msg, tags) }
func (l logger) Error(msg string, tags ...tag.Tag)  { l.log(slog.LevelError, msg, tags) }
func (l logger) DPanic(msg string, tags ...tag.Tag) { l.log(slog.LevelError, msg, tags) }
func (l logger) Panic(msg string, tags ...tag.Tag)  { l.Fatal(msg, tags...) }

// Fatal panics, because the server does not expect it to return. The exception
// is a service that was stopped before it began to serve, which reports that as fatal.
func (l logger) Fatal(msg string, tags ...tag.Tag) {
	l.log(slog.LevelError, msg, tags)
	if l.stopping.Err() != nil && strings.HasPrefix(msg, "Failed to serve") {
		return
	}
	for _, t := range tags {
		msg += fmt.Sprintf(", %s: %v", t.Key(), t.Value())
	}
	panic(&fatalError{msg})
}

func (l logger) log(level slog.Level, msg string, tags []tag.Tag) {
	if level > slog.LevelDebug && l.stopping.Err() != nil {
		level = slog.LevelDebug // the services complain as they lose each other
	}
	if !l.out.Enabled(context.Background(), level) {
		return
	}
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	l.out.LogAttrs(context.Background(), level, msg, attrs...)
}

// catchFatal, when deferred, sets err to what was logged as fatal on this goroutine.
func catchFatal(err *error) {
	switch r := recover().(type) {
	case nil:
	case *fatalError:
		*err = r
	default:
		panic(r)
	}
}
