package agentsfile

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto/internal/secret"
)

type channelSpec struct {
	source
	Platform    string `json:"platform" enum:"slack telegram discord" doc:"The default is the channel's name."`
	TokenEnv    string `json:"token_env" doc:"The environment variable that holds the bot's token."`
	AppTokenEnv string `json:"app_token_env" doc:"For Slack: the variable that holds the app-level token. The default is SLACK_APP_TOKEN."`
	Agent       string `json:"agent" doc:"The agent that answers. The default is the first."`
	Allow       []word `json:"allow" doc:"The platform's ids of the users whom the bot hears, or \"*\" for anybody."`
	Approvers   []word `json:"approvers" doc:"Those who may decide on approvals. The default is allow."`
	BaseURL     string `json:"base_url" doc:"The address of the platform's API."`
}

// Channel is a chat channel as the file sets it. This package links no platform's
// library: a program runs one with package channel and the adapter that Platform names.
type Channel struct {
	Name, Platform   string
	Agent            string
	Allow, Approvers []string
	BaseURL          string
	// TokenEnv names the variable that holds the bot's token, and AppTokenEnv that of Slack's app.
	TokenEnv, AppTokenEnv string
	// Source is the file and line, for errors.
	Source string
}

// Tokens reads the channel's tokens from the environment.
func (c Channel) Tokens() (token, appToken string, _ error) {
	for _, name := range []string{c.TokenEnv, c.AppTokenEnv} {
		if name != "" && strings.TrimSpace(os.Getenv(name)) == "" {
			return "", "", fmt.Errorf("the environment variable %s is not set", name)
		}
	}
	return strings.TrimSpace(os.Getenv(c.TokenEnv)), strings.TrimSpace(os.Getenv(c.AppTokenEnv)), nil
}

var (
	platforms   = []string{"slack", "telegram", "discord"}
	channelName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$`)
	// Each platform's ids. A name in their place would let nobody in, and say nothing.
	userIDs = map[string]*regexp.Regexp{
		"slack": regexp.MustCompile(`^[A-Z][A-Z0-9_]+$`), "telegram": regexp.MustCompile(`^\d+$`), "discord": regexp.MustCompile(`^\d+$`),
	}
)

func (b *builder) addChannels() error {
	for _, e := range b.spec.Channels {
		spec := e.spec
		c := Channel{
			Name: e.name, Platform: cmp.Or(spec.Platform, e.name), Agent: spec.Agent, BaseURL: spec.BaseURL,
			TokenEnv: spec.TokenEnv, AppTokenEnv: spec.AppTokenEnv, Source: fmt.Sprintf("%s:%d", b.name, e.key.Line),
		}
		if c.Platform == "slack" {
			c.AppTokenEnv = cmp.Or(c.AppTokenEnv, "SLACK_APP_TOKEN")
		}
		err := b.checkChannel(c, spec)
		if err == nil {
			c.Allow, err = users(c.Platform, spec.Allow)
		}
		if err == nil {
			c.Approvers, err = users(c.Platform, spec.Approvers)
		}
		if err != nil {
			return err
		}
		if secret.Variable(c.TokenEnv); c.AppTokenEnv != "" {
			secret.Variable(c.AppTokenEnv)
		}
		b.file.Channels = append(b.file.Channels, c)
	}
	return nil
}

func (b *builder) checkChannel(c Channel, spec channelSpec) error {
	agents := append(b.spec.Agents.names(), b.opts.Agents...)
	twin := slices.IndexFunc(b.file.Channels, func(other Channel) bool { return other.TokenEnv == c.TokenEnv })
	sameApp := slices.IndexFunc(b.file.Channels, func(other Channel) bool { return other.AppTokenEnv == c.AppTokenEnv })
	switch agent, _ := b.spec.Agents.get(c.Agent); {
	case !channelName.MatchString(c.Name):
		return faultf(spec.key, "a channel's name has up to 32 letters, digits and . _ - and starts with a letter or a digit")
	case !slices.Contains(platforms, c.Platform):
		return faultf(spec.key, "%s (a channel of another name needs platform)", unknown("platform", c.Platform, platforms))
	case !variableName.MatchString(c.TokenEnv): // not repeated, since it may be the token itself
		return faultf(spec.at("token_env"), "channel %s needs token_env, the name of the environment variable that holds its token", quote(c.Name))
	case twin >= 0:
		return faultf(spec.at("token_env"), "channel %s has the same token; each channel needs a bot of its own", quote(b.file.Channels[twin].Name))
	case c.AppTokenEnv != "" && c.Platform != "slack":
		return faultf(spec.at("app_token_env"), "app_token_env is for Slack")
	case c.AppTokenEnv != "" && !variableName.MatchString(c.AppTokenEnv):
		return faultf(spec.at("app_token_env"), "app_token_env is the name of an environment variable")
	case c.AppTokenEnv != "" && sameApp >= 0: // Slack gives each event to just one of an app's connections
		return faultf(spec.at("app_token_env"), "channel %s has the same app token; give each its own with app_token_env", quote(b.file.Channels[sameApp].Name))
	case len(spec.Allow) == 0:
		return faultf(spec.at("allow"), `channel %s needs allow: the platform's ids of its users, or ["*"] for anybody`, quote(c.Name))
	case len(spec.Approvers) == 0 && spec.find("approvers") != nil:
		return faultf(spec.at("approvers"), "approvers is empty; leave it out to let all in allow decide")
	case c.Agent != "" && !slices.Contains(agents, c.Agent):
		return faultf(spec.at("agent"), "%s", unknown("agent", c.Agent, agents))
	case agent.Internal:
		return faultf(spec.at("agent"), "agent %s is internal, and takes no messages from a chat", quote(c.Agent))
	case spec.find("base_url") != nil:
		_, err := parseURL(spec.at("base_url"), c.BaseURL)
		return err
	}
	return nil
}

func users(platform string, words []word) (ids []string, _ error) {
	for _, w := range words {
		if w.value != "*" && !userIDs[platform].MatchString(w.value) {
			return nil, faultf(w.node, "%s is not the id of a user of %s; the log gives the id of anybody whom the bot ignores", quote(w.value), platform)
		}
		ids = append(ids, w.value)
	}
	return ids, nil
}
