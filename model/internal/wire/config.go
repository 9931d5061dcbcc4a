package wire

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/stretto/stretto/internal/secret"
)

// One returns the options that a constructor was given, if any.
func One[T any](opts []T) (one T) {
	if len(opts) > 1 {
		panic("stretto: a model takes at most one Options")
	}
	if len(opts) == 1 {
		one = opts[0]
	}
	return one
}

// Config is the part of an adapter's options that every vendor has.
type Config struct {
	Vendor, Provider, Model string
	APIKey, BaseURL         string
	Headers                 map[string]string
	MaxOutputTokens         int
	StallTimeout            time.Duration
}

var credentialHeader = regexp.MustCompile(`(?i)auth|key|token|secret|cookie|password|credential`)

// Name is provider/model.
func (c Config) Name() string { return cmp.Or(c.Provider, c.Vendor) + "/" + c.Model }

// Foreign reports whether the server is somebody else's, who must see nothing
// of the vendor's environment variables.
func (c Config) Foreign() bool {
	return c.BaseURL != "" && c.Provider != "" && c.Provider != c.Vendor
}

// Env returns the first of the vendor's variables that is set and may be used.
func (c Config) Env(names ...string) string {
	for _, name := range names {
		if v := strings.TrimSpace(os.Getenv(name)); v != "" && !c.Foreign() {
			return v
		}
	}
	return ""
}

// HasAuthHeader reports whether Headers stand in for a key.
func (c Config) HasAuthHeader() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.Headers)), credentialHeader.MatchString)
}

// Secrets returns a set of the configuration's credentials, and more.
func (c Config) Secrets(more ...string) *secret.Set {
	more = append(append(more, c.APIKey), secret.Among(c.Headers)...)
	if base, err := url.Parse(c.BaseURL); err == nil {
		password, _ := base.User.Password()
		more = append(more, password)
	}
	return secret.New(more...)
}

// Check returns the configuration's first fault.
func (c Config) Check() error {
	var fault error
	for name, value := range c.Headers {
		if name == "" || strings.ContainsAny(name, " :") || strings.ContainsFunc(name+value, unicode.IsControl) {
			fault = Fatal("the header %q has a character that HTTP does not allow", name)
		}
	}
	base, err := url.Parse(c.BaseURL)
	switch {
	case c.Model == "":
		return Fatal("the model's name is empty")
	case c.BaseURL != "" && (err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https"):
		return Fatal("the base URL must start with http:// or https:// and name a host")
	case strings.ContainsFunc(c.APIKey, unicode.IsControl):
		return Fatal("the API key has a line break or another control character in it")
	case c.MaxOutputTokens < 0 || c.StallTimeout < 0:
		return Fatal("MaxOutputTokens and StallTimeout cannot be negative")
	}
	return fault
}

// MissingKey is the error for a vendor's own endpoint without a key.
func MissingKey(variable string) error {
	return Fatal("no API key: set %s", variable)
}

// Set adds a field to a request unless its value is zero.
func Set[T comparable](body map[string]any, name string, value T) {
	var zero T
	if value != zero {
		body[name] = value
	}
}

// SetObject adds a field to a request unless the object is empty.
func SetObject(body map[string]any, name string, object map[string]any) {
	if len(object) > 0 {
		body[name] = object
	}
}

// merge lays extra over body: objects merge, lists are joined, nil removes.
func merge(body, extra map[string]any) map[string]any {
	body = maps.Clone(body)
	for name, value := range extra {
		ours, isObject := body[name].(map[string]any)
		theirs, addsObject := value.(map[string]any)
		list, isList := body[name].([]any)
		more := reflect.ValueOf(value)
		switch {
		case value == nil:
			delete(body, name)
		case isObject && addsObject:
			body[name] = merge(ours, theirs)
		case isList && more.Kind() == reflect.Slice && more.Type().Elem().Kind() != reflect.Uint8:
			for i := range more.Len() {
				list = append(list, more.Index(i).Interface())
			}
			body[name] = list
		default:
			body[name] = value
		}
	}
	return body
}
