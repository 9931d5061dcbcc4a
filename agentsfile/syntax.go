package agentsfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readTree turns a file's bytes into a tree that has no aliases, merge keys or
// duplicate keys.
func readTree(data []byte) (*yaml.Node, error) {
	source, err := toText(data)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	if json.Valid([]byte(source)) {
		root = readJSON(source)
	} else if root, err = readYAML(source); err != nil {
		return nil, syntaxFault(source, err)
	}
	return new(expander).expand(root, 0)
}

var toLF = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// toText decodes UTF-8 or UTF-16, and ends every line with \n.
func toText(data []byte) (string, error) {
	var unmarked transform.Transformer = transform.Nop
	if len(data) >= 2 && data[0] == 0 {
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	} else if len(data) >= 2 && data[1] == 0 {
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil {
		return "", faultAt(1, "the file is not text: %v", err)
	}
	source := toLF.Replace(string(data))
	for i, line := range strings.Split(source, "\n") {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", faultAt(i+1, "this line is not UTF-8; save the file as UTF-8")
		}
	}
	return source, nil
}

func readYAML(source string) (*yaml.Node, error) {
	var root *yaml.Node
	for documents := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case isNull(document.Content[0]):
		case root != nil:
			return nil, faultf(&document, "a second document starts here; remove the ---")
		default:
			root = document.Content[0]
		}
	}
}

var (
	yamlPrefix     = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	misplacedSpace = regexp.MustCompile(`^[ -]*([\w-]+:)?\x{a0}`)
)

// syntaxFault finds the line of a syntax error. The parser names the start of
// the enclosing block, or no line, so this looks for the shortest start of the
// file that fails in the same way.
func syntaxFault(source string, err error) error {
	match := yamlPrefix.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	lines := strings.SplitAfter(strings.TrimSuffix(source, "\n"), "\n")
	from, _ := strconv.Atoi(match[1])
	from = min(max(from, 1), len(lines))
	at := from + sort.Search(len(lines)-from, func(i int) bool {
		_, other := readYAML(strings.Join(lines[:from+i], ""))
		return other != nil && other.Error() == err.Error()
	})
	line, reason := lines[at-1], strings.TrimPrefix(err.Error(), match[0])
	if indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]; strings.Contains(indent, "\t") {
		return faultAt(at, "this line is indented with a tab; YAML needs spaces")
	}
	for i := at - 1; i >= max(at-2, 0); i-- { // the parser may only notice on the next line
		if misplacedSpace.MatchString(lines[i]) {
			return faultAt(i+1, "this line has a no-break space where YAML needs a plain one")
		}
	}
	hint := ""
	switch {
	case strings.HasPrefix(line, "```"):
		hint = "; remove the Markdown fence"
	case strings.Contains(reason, "mapping values are not allowed"):
		hint = `; check the indentation, and quote a value that has ": " in it`
	case strings.Contains(reason, "expected key"), strings.Contains(reason, "expected '-'"):
		hint = "; check the indentation"
	case strings.Contains(reason, "end of stream"):
		hint = "; a quote is not closed"
	case strings.Contains(line, "${"):
		hint = "; quote a value that has ${…} in it"
	}
	return faultAt(at, "not valid YAML: %s%s", reason, hint)
}

// readJSON reads valid JSON, some of whose escapes the YAML parser refuses.
func readJSON(source string) *yaml.Node {
	data := []byte(source)
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	line, offset := 1, int64(0)
	open := []*yaml.Node{{}}
	for {
		token, err := tokens.Token()
		if err != nil {
			return open[0].Content[0]
		}
		line += bytes.Count(data[offset:tokens.InputOffset()], []byte("\n"))
		offset = tokens.InputOffset()
		n, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line, Value: fmt.Sprint(token)}, open[len(open)-1]
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, n.Value, open = yaml.MappingNode, "", append(open, n)
		case json.Delim('['):
			n.Kind, n.Value, open = yaml.SequenceNode, "", append(open, n)
		case nil:
			n.Value = "null"
		}
		if _, ok := token.(string); ok {
			n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
		}
		parent.Content = append(parent.Content, n)
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
