package agentsfile

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/scoped"
	"github.com/stretto/stretto/internal/secret"
)

// scopedVariable is a family of environment variables, such as KEY_{scope.tenant}.
// The prefix is in capitals and a scope's value is spelt without any, so no value
// can reach a variable such as KEY_ADMIN, or another value's.
type scopedVariable struct {
	prefix, key string
	values      map[string]string // by the rest of the name, whose case counts on Windows too
}

var scopedName = regexp.MustCompile(`^([A-Z][A-Z0-9_]*_)\{scope\.([^{}\s]+)\}$`)

func isScoped(name string) bool { return strings.Contains(name, "{") }

func readScopedVariable(at *yaml.Node, name string) (*scopedVariable, error) {
	parts := scopedName.FindStringSubmatch(name)
	if parts == nil {
		return nil, faultf(at, "write a variable for each scope as capitals, _ and then one key, as in KEY_{scope.tenant}")
	}
	v := &scopedVariable{prefix: parts[1], key: parts[2], values: map[string]string{}}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if rest, ok := strings.CutPrefix(name, v.prefix); ok && rest == strings.ToLower(rest) && strings.TrimSpace(value) != "" {
			v.values[rest] = strings.TrimSpace(value)
			secret.Variable(name) // before any scope has used it, so that commands do not inherit it
		}
	}
	return v, nil
}

// spell keeps small letters and digits, and writes any other byte as _ and two hex digits.
func spell(value string) string {
	var name strings.Builder
	for _, c := range []byte(value) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "_%02x", c)
		}
	}
	return name.String()
}

func (v *scopedVariable) get(scope stretto.Scope) (string, error) {
	if scope[v.key] == "" {
		return "", fmt.Errorf("the conversation's scope has no %q", v.key)
	}
	rest := spell(scope[v.key])
	if value, ok := v.values[rest]; ok {
		return value, nil
	}
	return "", errors.New("set " + v.prefix + rest)
}

// scopedHeaders are headers whose values may have {scope.KEY} and ${NAME_{scope.KEY}} in them.
type scopedHeaders struct {
	shared headers
	// each has the others, in pieces, so that nothing that is filled in is read again.
	each map[string][]headerPiece
	keys []string
}

type headerPiece func(stretto.Scope) (string, error)

// plainReference is no slip for {scope.KEY}, even as ${SCOPE}.
var plainReference = regexp.MustCompile(`\$\{\w+(:-[^{}]*)?\}`)

var scopedPart = regexp.MustCompile(`\$\$\{|\$\{[^{}]*\{scope\.[^{}]*\}[^{}]*\}|\$\{[^{}]*\}|\{scope\.[^{}\s]+\}`)

func (h *scopedHeaders) decode(key, n *yaml.Node, f field) error {
	// Names, and what all scopes share, are checked as any header's are.
	plain, pieces := *n, map[string][]headerPiece{}
	plain.Content = slices.Clone(n.Content)
	for i := 1; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		value := *n.Content[i]
		keys, err := scoped.Keys(plainReference.ReplaceAllString(value.Value, ""))
		if err != nil {
			return faultf(&value, "%v", err)
		}
		if len(keys) > 0 {
			if pieces[n.Content[i-1].Value], value.Value, err = splitHeader(&value); err != nil {
				return err
			}
			h.keys, plain.Content[i] = append(h.keys, keys...), &value
		}
	}
	if err := h.shared.decode(key, &plain, f); err != nil {
		return err
	}
	for name := range h.shared {
		for given := range pieces {
			if strings.EqualFold(name, given) {
				delete(h.shared, name)
			}
		}
	}
	h.each = pieces
	return nil
}

// splitHeader also returns the value without the parts that depend on a scope.
func splitHeader(n *yaml.Node) (pieces []headerPiece, rest string, _ error) {
	from := 0
	addFixed := func(to int) error {
		fixed, err := substitute(&yaml.Node{Value: n.Value[from:to], Line: n.Line})
		pieces, rest = append(pieces, func(stretto.Scope) (string, error) { return fixed, nil }), rest+n.Value[from:to]
		return err
	}
	for _, at := range scopedPart.FindAllStringIndex(n.Value, -1) {
		part := n.Value[at[0]:at[1]]
		if !strings.Contains(part, "{scope.") {
			continue
		}
		if err := addFixed(at[0]); err != nil {
			return nil, "", err
		}
		piece := func(scope stretto.Scope) (string, error) {
			return scoped.Fill(part, scope, func(value string) (string, error) { return url.PathEscape(value), nil })
		}
		if name, ok := strings.CutPrefix(part, "${"); ok {
			v, err := readScopedVariable(n, strings.TrimSuffix(name, "}"))
			if err != nil {
				return nil, "", err
			}
			piece = v.get
		}
		pieces, from = append(pieces, piece), at[1]
	}
	err := addFixed(len(n.Value))
	return pieces, rest, err
}

func (h scopedHeaders) fill(_ context.Context, scope stretto.Scope) (map[string]string, error) {
	filled := map[string]string{}
	for name, pieces := range h.each {
		for _, piece := range pieces {
			text, err := piece(scope)
			if err != nil {
				return nil, fmt.Errorf("no header %s: %w", name, err)
			}
			filled[name] += text
		}
	}
	return filled, nil
}
