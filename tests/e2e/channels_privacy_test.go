package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

func TestATenantCannotSpeakIntoAChat(t *testing.T) {
	c := newChatRig(t, "telegram")
	c.run()
	c.tell("hello")
	c.see(c.Direct, "re: hello")
	id := c.conversationAt(c.Direct)
	chat, err := c.client.Conversation(c.ctx, id)
	require.NoError(c, err)
	_, err = c.client.Fork(c.ctx, id, id+"@copy", 1)
	require.NoError(c, err)

	for conversation, from := range map[string]*client.Client{id + "@copy": c.client, id + "@9": c.client.Within(stretto.Scope{"tenant": "acme"})} {
		turn, err := from.Send(c.ctx, conversation, client.Message{Text: "from " + conversation, Scope: chat.Scope})
		require.NoError(c, err)
		_, err = turn.Wait(c.ctx)
		require.NoError(c, err)
	}
	c.eventually("the channel has read it all", func() bool {
		followers, err := c.client.Followers(c.ctx)
		return err == nil && followers[0].Pending == 0
	})
	assert.Equal(c, []string{"re: hello"}, c.Texts(c.Direct))
}

func TestAChatIsNotToldWhatIsForOperators(t *testing.T) {
	c := newChatRig(t, "telegram")
	c.answerer = "misspelt"
	c.run()
	c.tell("hello")
	assert.Equal(c, "That message was not taken: something went wrong on our side", c.see(c.Direct, "not taken").Text)
}
