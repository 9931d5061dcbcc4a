// Package scoped fills a conversation's scope into a setting, such as
// data/{scope.tenant}.
package scoped

import (
	"errors"
	"fmt"
	"regexp"
)

var (
	placeholder = regexp.MustCompile(`\{scope\.([^{}\s]+)\}`)
	// A slip must not leave a setting that every scope shares.
	attempt = regexp.MustCompile(`(?i)\{\s*\.?scope\b`)
)

// Keys lists the scope keys that a setting names, in order. It is empty for plain text.
func Keys(setting string) (keys []string, _ error) {
	if attempt.MatchString(placeholder.ReplaceAllString(setting, "x")) {
		return nil, errors.New("write a scope's value as {scope.KEY}")
	}
	for _, match := range placeholder.FindAllStringSubmatch(setting, -1) {
		keys = append(keys, match[1])
	}
	return keys, nil
}

// Fill replaces each {scope.KEY} with what use makes of its value, or for a nil
// use with the value. A key that is missing or empty is an error. No error
// quotes a value, since a model may read it.
func Fill(setting string, scope map[string]string, use func(value string) (string, error)) (string, error) {
	keys, err := Keys(setting)
	if err != nil {
		return "", err
	}
	values := map[string]string{}
	for _, key := range keys {
		value := scope[key]
		if value == "" {
			return "", fmt.Errorf("the conversation's scope has no %q", key)
		}
		if use != nil {
			if value, err = use(value); err != nil {
				return "", fmt.Errorf("the scope's %q %w", key, err)
			}
		}
		values["{scope."+key+"}"] = value
	}
	return placeholder.ReplaceAllStringFunc(setting, func(match string) string { return values[match] }), nil
}
