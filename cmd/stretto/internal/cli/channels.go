package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/channel/discord"
	"github.com/stretto/stretto/channel/slack"
	"github.com/stretto/stretto/channel/telegram"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/store"
)

func platformOf(c agentsfile.Channel) (channel.Platform, error) {
	token, appToken, err := c.Tokens()
	if err != nil {
		return nil, err
	}
	secret.Register(token, appToken)
	switch c.Platform {
	case "slack":
		return slack.New(slack.Options{Token: token, AppToken: appToken, BaseURL: c.BaseURL})
	case "telegram":
		return telegram.New(telegram.Options{Token: token, BaseURL: c.BaseURL})
	case "discord":
		return discord.New(discord.Options{Token: token, BaseURL: c.BaseURL})
	}
	return nil, errors.New("this command has no adapter for " + c.Platform)
}

// channels returns the followers of the file's channels. One without its token is left to a process that has it.
func (n *node) channels(store *store.Store) (followers []follow.Follower) {
	for _, c := range n.file.Channels {
		var f follow.Follower
		platform, err := platformOf(c)
		if err == nil {
			f, err = channel.New(platform, channel.Options{
				Name: c.Name, Client: n.client, Store: store, Agent: c.Agent, Allow: c.Allow, Approvers: c.Approvers, Logger: n.logger,
			})
		}
		if err != nil {
			n.logger.Error("a channel is not running", "channel", c.Name, "source", c.Source, "error", err)
			continue
		}
		followers = append(followers, f)
	}
	return followers
}

// checkChannel tries a channel's credentials, and neither reads nor sends a message.
func checkChannel(ctx context.Context, c agentsfile.Channel) (bot string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	platform, err := platformOf(c)
	if err == nil {
		bot, err = platform.Check(ctx)
	}
	if err != nil {
		return "", secret.Environment.Hide(fmt.Errorf("%s: channel %q: %w", c.Source, c.Name, err))
	}
	return bot, nil
}
