package agentsfile

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/secret"
)

const oneAgent = "agents: {assistant: {model: ollama/m}, inner: {model: ollama/m, internal: true}}\n"

func TestAChannelIsReadWithItsDefaultsAndItsTokensAreBlanked(t *testing.T) {
	t.Setenv("DESK_TOKEN", "xoxb-of-the-desk")
	t.Setenv("SLACK_APP_TOKEN", "")
	f := parsed(t, oneAgent+"channels:\n  desk: {platform: slack, token_env: DESK_TOKEN, allow: ['*'], approvers: [U1]}\n  telegram: {token_env: T, allow: [12345]}", Options{})
	require.Equal(t, []Channel{
		{Name: "desk", Platform: "slack", Allow: []string{"*"}, Approvers: []string{"U1"}, TokenEnv: "DESK_TOKEN", AppTokenEnv: "SLACK_APP_TOKEN", Source: "agents.yaml:3"},
		{Name: "telegram", Platform: "telegram", Allow: []string{"12345"}, TokenEnv: "T", Source: "agents.yaml:4"},
	}, f.Channels)
	_, _, err := f.Channels[0].Tokens()
	assert.ErrorContains(t, err, "SLACK_APP_TOKEN is not set")
	assert.Equal(t, "[redacted]", secret.Environment.Scrub("xoxb-of-the-desk"))
}

func TestABadChannelIsNamedWithItsLine(t *testing.T) {
	for channel, want := range map[string]string{
		"telegram: {token_env: T}":                               "needs allow",
		"telegram: {token_env: T, allow: []}":                    "needs allow",
		"telegram: {token_env: T, allow: ['@ann']}":              "not the id of a user",
		"telegram: {token_env: T, allow: [1], approvers: []}":    "approvers is empty",
		"telegram: {token_env: '1:the-token', allow: [1]}":       "needs token_env",
		"telegram: {token_env: D, allow: [1]}":                   "the same token",
		"telegram: {token_env: T, allow: [1], agent: asistant}":  `did you mean "assistant"`,
		"telegram: {token_env: T, allow: [1], app_token_env: A}": "is for Slack",
		"telegram: {token_env: T, allow: [1], base_url: ''}":     "base_url",
		"telegram: {token_env: T, allow: [1], agent: inner}":     "is internal",
		"telegrm: {token_env: T, allow: [1]}":                    `did you mean "telegram"`,
		"a:b: {platform: slack, token_env: T, allow: [U1]}":      "a channel's name",
	} {
		_, err := Parse("agents.yaml", []byte(oneAgent+"channels:\n  discord: {token_env: D, allow: [1]}\n  "+channel), Options{})
		require.ErrorContains(t, err, want, channel)
		assert.ErrorContains(t, err, "agents.yaml:4: ", channel)
		assert.NotContains(t, err.Error(), "the-token")
	}
}

func TestTwoSlackChannelsCannotShareAnApp(t *testing.T) {
	const two = oneAgent + "channels:\n  slack: {token_env: A, allow: [U1]}\n  desk: {platform: slack, token_env: B, allow: [U1]"
	_, err := Parse("agents.yaml", []byte(two+"}"), Options{})
	assert.ErrorContains(t, err, `agents.yaml:4: channel "slack" has the same app token`)
	assert.Len(t, parsed(t, two+", app_token_env: C}", Options{}).Channels, 2)
}

func TestTheChannelsPageParsesAndNamesEveryKey(t *testing.T) {
	manual := page(t, "channels.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	require.Len(t, blocks, len(platforms))
	for _, block := range blocks {
		assert.Len(t, parsed(t, oneAgent+block[1], Options{}).Channels, 1)
	}
	for _, f := range fieldsOf(reflect.TypeFor[channelSpec]()) {
		assert.Contains(t, manual, "`"+f.name+"`")
	}
}
