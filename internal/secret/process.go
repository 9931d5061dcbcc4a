package secret

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
)

// These hold a credential whether or not anything here has read them.
var wellKnown = []string{
	"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY",
	"OPENROUTER_API_KEY", "STRETTO_TOKEN", "STRETTO_STORE_KEY", "TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA",
}

// These never do. As a credential, the home folder's path would be blanked in every file.
var ordinary = []string{"PATH", "HOME", "PWD", "USER", "LOGNAME", "LANG", "TERM", "TZ"}

var (
	process   sync.Map // of *Set
	variables sync.Map // of names, so no more than the environment has
)

// Register adds credentials that serve the whole process, as the store's and the
// command's do, until they are released. They are in every set.
func Register(values ...string) (release func()) {
	s := New(values...)
	if len(s.values) > 0 {
		process.Store(s, nil)
	}
	return func() { process.Delete(s) }
}

// Scrub replaces the process's own credentials in s.
func Scrub(s string) string { return (*Set)(nil).Scrub(s) }

func processValues(all []string) []string {
	for s := range process.Range {
		all = append(all, s.(*Set).values...)
	}
	for _, name := range wellKnown {
		all = append(all, clean([]string{os.Getenv(name)})...)
	}
	return all
}

// Environment has the credentials in the process's variables, whoever they belong to.
var Environment = &Set{}

// Variable says that an environment variable holds a credential. One whose
// value is given to [New] is known to without that.
func Variable(name string) {
	if !slices.Contains(ordinary, name) {
		variables.Store(name, nil)
	}
}

func markVariables(values []string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); slices.Contains(values, strings.TrimSpace(value)) {
			Variable(name)
		}
	}
}

func variableValues() (values []string) {
	for name := range variables.Range {
		values = append(values, os.Getenv(name.(string)))
	}
	return clean(values)
}

// Local says that ctx's call reads this machine's files or runs its programs, where
// it may come upon the [Environment]. It returns all that the call must not show.
func Local(ctx context.Context) Values {
	s := From(ctx)
	if s == nil {
		return Environment.Values()
	}
	s.local.Store(true)
	return s.Values()
}

// Inheritable returns the variables of environ that a program run for ctx's call may see.
func Inheritable(ctx context.Context, environ []string) []string {
	values := Local(ctx)
	return slices.DeleteFunc(environ, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		if name = strings.ToUpper(name); name == "PATH" || name == "HOME" {
			return false // a weak password such as "postgres" can occur in these by chance
		}
		return name == "STRETTO_STORE" || slices.Contains(wellKnown, name) || values.Scrub(value) != value
	})
}
