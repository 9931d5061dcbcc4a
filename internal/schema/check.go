package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretto/stretto/internal/text"
)

// problem is why a value is invalid.
type problem struct {
	path    []string // within the value, innermost first
	message string
}

func (p *problem) Error() string {
	if len(p.path) == 0 {
		return p.message
	}
	path := slices.Clone(p.path)
	slices.Reverse(path)
	return "at /" + strings.Join(path, "/") + ": " + p.message
}

// verdict is invalid if it has a problem, and otherwise valid or unsure. The
// third answer keeps what cannot be checked from counting as a match under
// not, if and oneOf, where a match refuses a value.
type verdict struct {
	problem   *problem
	unsure    bool
	evaluated []string // the properties or indexes that some keyword has covered
}

func (v *verdict) fail(format string, args ...any) {
	if v.problem == nil {
		v.problem = &problem{message: fmt.Sprintf(format, args...)}
	}
}

// and adds another verdict on the same value.
func (v *verdict) and(other verdict) {
	v.problem, v.unsure = cmp.Or(v.problem, other.problem), v.unsure || other.unsure
	v.evaluated = append(v.evaluated, other.evaluated...)
}

type checker struct {
	*document
	budget int // recursive alternatives can take exponential time
}

// check judges value. Via holds the references followed since the last step into it.
func (c *checker) check(schema, value any, via []uintptr) (v verdict) {
	s, _ := schema.(object)
	if c.budget--; c.budget < 0 || schema == false {
		v.fail("no value is allowed")
		return v
	}
	if s == nil || value == nil && s["nullable"] == true {
		return v
	}
	if s["$ref"] != nil {
		if target, ok := c.targets[identity(s)]; ok && !slices.Contains(via, identity(s)) {
			v = c.check(target, value, append(via, identity(s)))
		} else {
			v.unsure = true
		}
		if c.refAlone {
			return v
		}
	}
	v.unsure = v.unsure || s["$comment"] == unchecked || s["$dynamicRef"] != nil || s["$recursiveRef"] != nil
	if c.scalar(&v, s, value); v.problem != nil {
		return v
	}
	c.combine(&v, s, value, via)
	switch value := value.(type) {
	case []any:
		c.array(&v, s, value)
	case object:
		c.dependencies(&v, s, value, via)
		c.object(&v, s, value)
	}
	return v
}

func (c *checker) combine(v *verdict, s object, value any, via []uintptr) {
	all, _ := s["allOf"].([]any)
	for _, sub := range all {
		v.and(c.check(sub, value, via))
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		subs, _ := s[keyword].([]any)
		var reasons []string
		sure := 0
		for _, sub := range subs {
			if got := c.check(sub, value, via); got.problem != nil {
				reasons = append(reasons, text.Clip(got.problem.Error(), 300))
			} else if v.and(got); !got.unsure {
				sure++
			}
		}
		if len(subs) > 0 && len(reasons) == len(subs) {
			v.fail("%s: no alternative matches: %s", keyword, strings.Join(reasons, "; "))
		} else if keyword == "oneOf" && sure > 1 {
			v.fail("oneOf: %d alternatives match, and only one may", sure)
		}
	}
	if s["not"] != nil {
		if got := c.check(s["not"], value, via); got.problem == nil && got.unsure {
			v.unsure = true
		} else if got.problem == nil {
			v.fail("not: %s must not match %s", show(value), show(s["not"]))
		}
	}
	if s["if"] != nil {
		if got := c.check(s["if"], value, via); got.problem != nil {
			v.and(c.check(s["else"], value, via))
		} else if v.and(got); !got.unsure {
			v.and(c.check(s["then"], value, via))
		}
	}
}

// member checks one property or item.
func (c *checker) member(v *verdict, schema any, key string, value any) {
	if schema == nil || v.problem != nil {
		return
	}
	got := c.check(schema, value, nil)
	if got.problem != nil {
		got.problem.path = append(got.problem.path, key)
	}
	got.evaluated = []string{key}
	v.and(got)
}

// unevaluated checks the members that no other keyword has. What could not be
// checked might have covered any of them.
func (c *checker) unevaluated(v *verdict, schema any, keys []string, value any) {
	if schema == nil || v.unsure {
		return
	}
	covered := slices.Sorted(slices.Values(v.evaluated))
	for _, key := range keys {
		if _, ok := slices.BinarySearch(covered, key); !ok {
			c.member(v, schema, key, child(value, key))
		}
	}
}

func (c *checker) array(v *verdict, s object, items []any) {
	count(v, s, "Items", len(items))
	first, _ := s["prefixItems"].([]any)
	rest := s["items"]
	if tuple, ok := rest.([]any); ok {
		first, rest = tuple, s["additionalItems"]
	}
	keys, seen := make([]string, len(items)), map[string]int{}
	for i, item := range items {
		if keys[i] = strconv.Itoa(i); i < len(first) {
			c.member(v, first[i], keys[i], item)
		} else {
			c.member(v, rest, keys[i], item)
		}
		if s["uniqueItems"] == true {
			form := canonical(item)
			if j, ok := seen[form]; ok {
				v.fail("uniqueItems: items %d and %d are equal", j, i)
			}
			seen[form] = i
		}
	}
	if s["contains"] != nil {
		matches := verdict{}
		for i, item := range items {
			if got := c.check(s["contains"], item, nil); got.problem == nil {
				matches.and(verdict{unsure: got.unsure, evaluated: keys[i : i+1]})
			}
		}
		if n := len(matches.evaluated); n == 0 && s["minContains"] == nil {
			v.fail("contains: no item matches %s", show(s["contains"]))
		} else if !matches.unsure {
			count(v, s, "Contains", n)
		}
		v.and(matches)
	}
	c.unevaluated(v, s["unevaluatedItems"], keys, items)
}

func (c *checker) object(v *verdict, s, fields object) {
	count(v, s, "Properties", len(fields))
	need(v, "required", s["required"], fields)
	properties, _ := s["properties"].(object)
	patterns, _ := s["patternProperties"].(object)
	names := slices.Sorted(maps.Keys(fields))
	var unexpected []string
	for _, name := range names {
		c.member(v, properties[name], name, fields[name])
		known := properties[name] != nil
		for source, sub := range patterns {
			if re := c.patterns[source]; re == nil {
				known, v.unsure = true, true
			} else if re.MatchString(name) {
				known = true
				c.member(v, sub, name, fields[name])
			}
		}
		if !known && s["additionalProperties"] == false {
			unexpected = append(unexpected, name)
		} else if !known {
			c.member(v, s["additionalProperties"], name, fields[name])
		}
		if s["propertyNames"] != nil {
			v.and(c.check(s["propertyNames"], name, nil))
		}
	}
	if unexpected != nil {
		v.fail("unexpected additional properties %q", unexpected)
	}
	c.unevaluated(v, s["unevaluatedProperties"], names, fields)
}

func (c *checker) dependencies(v *verdict, s, fields object, via []uintptr) {
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		rules, _ := s[keyword].(object)
		for name, rule := range rules { // a list of names, or a schema
			if _, present := fields[name]; present {
				need(v, fmt.Sprintf("%s[%q]", keyword, name), rule, fields)
				v.and(c.check(rule, fields, via))
			}
		}
	}
}

func need(v *verdict, keyword string, names any, fields object) {
	list, _ := names.([]any)
	missing := slices.DeleteFunc(slices.Clone(list), func(name any) bool {
		_, present := fields[fmt.Sprint(name)]
		return present
	})
	if len(missing) > 0 {
		v.fail("%s: missing properties: %q", keyword, missing)
	}
}
