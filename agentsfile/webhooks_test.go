package agentsfile

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestAWebhookNeedsItsSecretOnlyToRunOrBeChecked(t *testing.T) {
	source := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page(t, "webhooks.md"))[1]
	for value, want := range map[string]string{"": "set AUDIT_SECRET", "not base64!": "whsec_ and a key"} {
		t.Setenv("AUDIT_SECRET", value)
		f := parsed(t, source, Options{})
		_, err := f.Webhooks()
		require.ErrorContains(t, err, `agents.yaml:6: webhook "audit"`)
		require.ErrorContains(t, f.Check(t.Context()), want)
	}

	t.Setenv("AUDIT_SECRET", "whsec_dGhlIGtleSBvZiB0aGUgdGVzdHM=")
	hooks, err := parsed(t, full(t), Options{}).Webhooks()
	require.NoError(t, err)
	require.Len(t, hooks, 1)
	h := hooks[0]
	assert.Equal(t,
		[]any{"webhook:audit", []stretto.EventType{"approval_requested", "turn_finished"}, stretto.Scope{"tenant": "acme"}, true, 5 * time.Second, 7 * 24 * time.Hour, 4},
		[]any{h.Name, h.Events, h.Scope, h.Subagents, h.Timeout, h.RetryFor, h.Concurrency})
}

func TestABadWebhookIsNamedWithItsLine(t *testing.T) {
	const good = "url: 'http://127.0.0.1/hook', secret_env: S"
	for entry, want := range map[string]string{
		"a: {secret_env: S}":                                     "needs a url",
		"a: {url: 'http://127.0.0.1'}":                           "needs secret_env",
		"a: {url: 'ftp://127.0.0.1', secret_env: S}":             "must be a URL",
		"a: {url: 'http://127.0.0.1', secret_env: whsec_abcdef}": "not the secret itself",
		"a b: {" + good + "}":                                    "a webhook's name",
		"a: {" + good + ", events: []}":                          "lists no type",
		"a: {" + good + ", events: [turn_finish]}":               `did you mean "turn_finished"`,
		"a: {" + good + ", events: [text, text]}":                "listed twice",
		"a: {" + good + ", scope: {'': x}}":                      "scope",
	} {
		_, err := Parse("agents.yaml", []byte("agents: {a: {model: ollama/m}}\nwebhooks:\n  "+entry), Options{})
		require.ErrorContains(t, err, "agents.yaml:3: ", entry)
		require.ErrorContains(t, err, want)
	}
}

func TestAWebhookCanNameEveryTypeOfEvent(t *testing.T) {
	source, err := os.ReadFile("../event.go")
	require.NoError(t, err)
	var declared []string
	for _, m := range regexp.MustCompile(`EventType = "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, string(m[1]))
	}
	assert.ElementsMatch(t, declared, eventTypes)
}
