package secret

import (
	"context"
	"maps"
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

// process counts the holders of each of the process's own credentials.
var process = struct {
	sync.Mutex
	holders map[string]int
}{holders: map[string]int{}}

// variables has names, and so no more than the environment has.
var variables sync.Map

// Register adds credentials that serve the whole process, as the store's and the
// command's do, until they are released. They are in every set.
func Register(values ...string) (release func()) {
	values = New(values...).values
	count := func(change int) {
		process.Lock()
		defer process.Unlock()
		for _, v := range values {
			if process.holders[v] += change; process.holders[v] == 0 {
				delete(process.holders, v)
			}
		}
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

// Scrub replaces the process's own credentials in s.
func Scrub(s string) string { return (*Set)(nil).Scrub(s) }

func processValues(all []string) []string {
	process.Lock()
	all = slices.AppendSeq(all, maps.Keys(process.holders))
	process.Unlock()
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
