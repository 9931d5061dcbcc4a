//go:build unix

package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/tests/internal/chats"
)

const channels = `
channels:
  telegram: {token_env: GOOD, agent: helper, allow: [101], base_url: "%s"}
  discord: {token_env: BAD, allow: ["*"], base_url: "%s"}
  down: {platform: telegram, token_env: UNHEARD, allow: ["*"], base_url: "http://%[3]s"}
  slack: {token_env: UNSET, allow: ["*"], base_url: "http://%[3]s"}
`

func TestCheckTriesEachChannelAndServeRunsThoseThatWork(t *testing.T) {
	p := newProject(t, obey).with("GOOD="+chats.Token, "BAD=secret-and-wrong", "UNHEARD=7:secret-in-a-url")
	telegram, discord := chats.Start(t, "telegram"), chats.Start(t, "discord")
	p.write("agents.yaml", p.read("agents.yaml")+fmt.Sprintf(channels, telegram.URL, discord.URL, deadAddress(t)))
	telegram.Say(chats.Said{User: telegram.Eve, At: telegram.Group, Text: "let me in", Mention: true})
	telegram.Say(chats.Said{User: telegram.Ann, At: telegram.Direct, Text: "hello"})

	checked := p.run("check")
	assert.Equal(t, 2, checked.code)
	assert.Regexp(t, `ok +channel telegram: @test_bot\nFAILED +channel discord.*\nFAILED +channel down.*\nFAILED +channel slack`, checked.stdout)
	assert.Regexp(t, `(?s)agents.yaml:\d+: channel "discord": .*401.*channel "slack": the environment variable UNSET is not set`, checked.stderr)
	assert.Equal(t, 2, telegram.Unconfirmed(), "a check takes no message")

	s := p.serve()
	p.eventually("the answer", func() bool { return slices.Equal(telegram.Texts(telegram.Direct), []string{"helper heard hello"}) })
	s.await(`not in allow.*user=` + telegram.Eve)
	s.await(`a channel is not running.*channel=slack`)
	var status string
	p.eventually("the failures are shown", func() bool {
		status = p.ok("followers", "--json")
		return strings.Contains(status, "401") && strings.Contains(status, "getMe")
	})
	assert.NotRegexp(t, "secret-|"+chats.Token, checked.stdout+checked.stderr+status+s.stderr.String())
}
