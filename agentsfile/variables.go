package agentsfile

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/stretto/stretto/internal/secret"
)

// variables is a mapping of names to text, in which ${VAR} has been replaced.
type variables map[string]string

func (v *variables) decode(_, n *yaml.Node, f field) error {
	*v = variables{}
	for key, value := range pairs(n) {
		if key.Value == "" || strings.Contains(key.Value, "=") {
			return faultf(key, "%s is not a valid name in %s", quote(key.Value), f.name)
		}
		if value.Kind != yaml.ScalarNode {
			return faultf(value, "%s in %s must be a single value", quote(key.Value), f.name)
		}
		expanded, err := substitute(value)
		if err != nil {
			return err
		}
		(*v)[key.Value] = expanded
	}
	return needMapping(n, f)
}

// headers is variables that can be sent over HTTP, by their canonical names.
type headers map[string]string

func (h *headers) decode(key, n *yaml.Node, f field) error {
	var given variables
	if err := given.decode(key, n, f); err != nil {
		return err
	}
	*h = headers{}
	for key := range pairs(n) {
		name, value := http.CanonicalHeaderKey(key.Value), strings.TrimSpace(given[key.Value])
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return faultf(key, "the header %s has a character that HTTP does not allow", quote(key.Value))
		}
		if _, ok := (*h)[name]; ok {
			return faultf(key, "duplicate header %s", quote(key.Value))
		}
		(*h)[name] = value
	}
	return nil
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	reference    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
)

// substitute replaces ${VAR} and ${VAR:-default}. $${ stands for ${.
func substitute(n *yaml.Node) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(n.Value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		inner, closed := strings.CutSuffix(match[2:], "}")
		name, fallback, hasFallback := strings.Cut(inner, ":-")
		value := os.Getenv(name)
		switch {
		case !closed || !variableName.MatchString(name):
			err = faultf(n, "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
		case value == "" && !hasFallback:
			err = faultf(n, "the environment variable %s is not set; set it, or give a default as in ${%[1]s:-}", name)
		case value == "":
			return fallback
		case !isPath(value):
			secret.Variable(name)
		}
		return value
	})
	return expanded, err
}

// isPath reports whether a value names a file, and so is plainly no credential.
func isPath(value string) bool {
	_, err := os.Stat(value)
	return filepath.IsAbs(value) && err == nil
}
