package agentsfile

import (
	"cmp"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/tools"
)

// The name is built in only for a file that has it under tools, since it has no
// defaults. Elsewhere it stays free for the tool search of an MCP server called web.
const webSearchName = "web_search"

type searchSpec struct {
	Engine     string `json:"engine" enum:"searxng brave tavily" doc:"For web_search: who searches."`
	URL        string `json:"url" doc:"For web_search: the engine's address. SearXNG needs one."`
	APIKeyEnv  string `json:"api_key_env" doc:"For web_search: the environment variable that holds the key."`
	MaxResults int    `json:"max_results" doc:"For web_search: how many pages a search returns."`
}

var engines = map[string]struct {
	new func(tools.EngineOptions) tools.SearchEngine
	key string // the default variable
}{"searxng": {tools.SearXNG, ""}, "brave": {tools.Brave, "BRAVE_API_KEY"}, "tavily": {tools.Tavily, "TAVILY_API_KEY"}}

func (s searchSpec) keyVariable() string { return cmp.Or(s.APIKeyEnv, engines[s.Engine].key) }

var webSearch = toolKind{keys: "engine url api_key_env max_results headers", make: func(_ *builder, _ string, s toolSpec, _ int) stretto.Tool {
	engine := engines[s.Engine].new(tools.EngineOptions{URL: s.URL, APIKey: strings.TrimSpace(os.Getenv(s.keyVariable())), Headers: s.Headers})
	return tools.WebSearch(engine, tools.WebSearchOptions{MaxResults: s.MaxResults})
}}

func (b *builder) checkSearch(kind toolKind, s toolSpec) error {
	switch {
	case kind.keys != webSearch.keys:
		return nil
	case s.Engine == "":
		return faultf(s.key, "web_search needs an engine: searxng, brave or tavily")
	case s.Engine == "searxng" && s.URL == "":
		return faultf(s.at("engine"), "searxng needs a url, as in http://127.0.0.1:8888")
	case s.keyVariable() != "":
		if _, err := credential(cmp.Or(s.find("api_key_env"), s.at("engine")), s.keyVariable()); err != nil {
			return err
		}
	}
	if key := s.find("url"); key != nil {
		u, err := parseURL(key, s.URL)
		if err != nil {
			return err
		}
		b.checkAnswers(key, s.Engine, u)
	}
	return nil
}

// credential reads the variable that a key names.
func credential(key *yaml.Node, variable string) (string, error) {
	if !variableName.MatchString(variable) {
		return "", faultf(key, "%s is the name of an environment variable, and not its value", key.Value)
	} else if !anySet([]string{variable}) {
		return "", faultf(key, "the environment variable %s is not set", variable)
	}
	secret.Variable(variable)
	return strings.TrimSpace(os.Getenv(variable)), nil
}
