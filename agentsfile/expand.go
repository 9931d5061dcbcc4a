package agentsfile

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// Aliases can refer to themselves, or multiply a small file without bound.
const (
	maxDepth    = 100
	maxExpanded = 4 * maxFileBytes
	nodeCost    = 64
)

// expander copies a tree, replacing its aliases and merge keys.
type expander struct{ size int }

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	if e.size += nodeCost + len(n.Value); depth > maxDepth || e.size > maxExpanded {
		return nil, faultf(n, "the file is nested too deeply, or its aliases expand too far")
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	out := *n
	out.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		var err error
		if out.Content[i], err = e.expand(child, depth+1); err != nil {
			return nil, err
		}
	}
	if out.Kind == yaml.MappingNode {
		return &out, merge(&out)
	}
	return &out, nil
}

// merge replaces a mapping's << with the pairs that it names. The mapping's own
// keys win, and then those that are merged first.
func merge(n *yaml.Node) error {
	seen := map[string]*yaml.Node{}
	for key := range pairs(n) {
		if key.Kind != yaml.ScalarNode {
			return faultf(key, "a key must be plain text")
		}
		if first := seen[key.Value]; first != nil {
			return faultf(key, "duplicate key %s; it is first on line %d", quote(key.Value), first.Line)
		}
		seen[key.Value] = key
	}
	var merged []*yaml.Node
	for key, value := range pairs(n) {
		if key.ShortTag() != "!!merge" {
			merged = append(merged, key, value)
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return faultf(key, "<< takes a mapping, or a list of them")
			}
			for key, value := range pairs(source) {
				if seen[key.Value] == nil {
					seen[key.Value] = key
					merged = append(merged, key, value)
				}
			}
		}
	}
	n.Content = merged
	return nil
}

// pairs yields a mapping's keys and values, and nothing for any other node.
func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}
