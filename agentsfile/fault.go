package agentsfile

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// fault is an error at a line of the file.
type fault struct {
	line    int
	message string
}

func (f *fault) Error() string { return f.message }

func faultAt(line int, format string, args ...any) error {
	return &fault{line, fmt.Sprintf(format, args...)}
}

func faultf(n *yaml.Node, format string, args ...any) error { return faultAt(n.Line, format, args...) }

// locate gives a fault its file's name, in the form that editors link.
func locate(name string, err error) error {
	if f, ok := errors.AsType[*fault](err); ok {
		return fmt.Errorf("%s:%d: %s", name, f.line, secret.Environment.Scrub(f.message))
	}
	return err
}

// unknown says that word is no valid name of its kind, and which are.
func unknown(kind, word string, valid []string) string {
	return fmt.Sprintf("unknown %s %s%s", kind, quote(word), text.Hint(word, valid))
}

func quote(s string) string { return fmt.Sprintf("%q", text.Clip(s, 80)) }
