package agentsfile

import (
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
)

func TestPricesAndQuotasAreRead(t *testing.T) {
	f := parsed(t, full(t), Options{})
	assert.Equal(t, map[string]stretto.Price{"local/qwen3": {Input: 3, Output: 15, CacheRead: 0.3, CacheWrite: 3}}, f.Prices)
	assert.Equal(t, []stretto.Quota{{Per: []string{"tenant"}, MaxRunningTurns: 4, MaxTokens: 1e6, Window: 24 * time.Hour}, {MaxCost: 99.5}}, f.Quotas)
}

func TestABadPriceOrQuotaIsNamedWithItsLine(t *testing.T) {
	for source, want := range map[string]string{
		"prices:\n  m: {input: 1}":                         "needs input and output",
		"prices:\n  m: {input: -1, output: 1}":             "out of range",
		"prices:\n  m: {input: 1, output: 1000000000}":     "not a price",
		"quotas:\n  - per: [tenant]":                       "needs max_running_turns, max_tokens or max_cost",
		"quotas:\n  - {max_cost: 5}":                       "needs prices",
		"quotas:\n  - {max_cost: 0}":                       "not above zero",
		"quotas:\n  - {max_running_turns: 0}":              "not above zero",
		"quotas:\n  - {max_running_turns: 1, window: 1h}":  "window needs",
		"quotas:\n  - {max_tokens: 1, window: 5ms}":        "at least 1s",
		"quotas:\n  - {max_tokens: 1, per: [a, a]}":        "repeated",
		"quotas:\n  - {max_tokens: 1, per: tenant}":        "must be a list",
		"quotas:\n  - {max_tokens: 1, per: [\"a\\0\"]}":    "bad scope",
		"quotas:\n  - {max_tokens: 1, per: [a,b,c,d,e,f]}": "more than 4",
	} {
		_, err := Parse("agents.yaml", []byte("agents: {a: {model: ollama/m}}\n"+source), Options{})
		assert.ErrorContains(t, err, "agents.yaml:3", source)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestThePageOnQuotasParsesAndNamesEveryKey(t *testing.T) {
	reference := page(t, "quotas.md")
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(reference, -1) {
		parsed(t, "agents: {a: {model: ollama/m}}\n"+block[1], Options{})
	}
	for _, f := range append(fieldsOf(reflect.TypeFor[priceSpec]()), fieldsOf(reflect.TypeFor[quotaSpec]())...) {
		assert.Contains(t, reference, "`"+f.name+"`")
	}
}
