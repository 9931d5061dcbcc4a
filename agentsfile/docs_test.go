package agentsfile

import (
	"os"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func page(t *testing.T, name string) string {
	data, err := os.ReadFile("../docs/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestTheManualsFilesParse(t *testing.T) {
	for _, name := range []string{"BILLING_TOKEN", "REGISTRY_TOKEN", "TRACKER_TOKEN"} {
		t.Setenv(name, "example-token")
	}
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page(t, "agents-file.md")+page(t, "builtin-tools.md")+page(t, "mcp.md")+page(t, "models.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		parsed(t, block[1], Options{})
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	reference := page(t, "agents-file.md")
	for _, spec := range []any{providerSpec{}, agentSpec{}, toolSpec{}, retrySpec{}, mcpSpec{}, oauthSpec{}, webhookSpec{}, stretto.Limits{}, stretto.SubagentLimits{}} {
		for _, f := range fieldsOf(reflect.TypeOf(spec)) {
			assert.True(t, regexp.MustCompile("`"+f.name+"[`:]").MatchString(reference), f.name)
		}
	}
}
