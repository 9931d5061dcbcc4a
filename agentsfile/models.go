package agentsfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	models "github.com/stretto/stretto/model"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
)

// vendor is the owner of a wire format, and the variables that its SDK reads.
type vendor struct {
	name, api, model string
	keys             []string
	keyless          []string // with one of these set, a key may not be needed
}

// In the order in which Default prefers them.
var vendors = []vendor{
	{"anthropic", "anthropic", "claude-sonnet-5-5", []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"},
		[]string{"ANTHROPIC_BASE_URL", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"}},
	{"openai", "openai-responses", "gpt-5.5", []string{"OPENAI_API_KEY"}, []string{"OPENAI_BASE_URL"}},
	{"gemini", "gemini", "gemini-flash-latest", []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
		[]string{"GOOGLE_GEMINI_BASE_URL", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"}},
}

func vendorOf(api string) vendor {
	return vendors[slices.IndexFunc(vendors, func(v vendor) bool { return strings.HasPrefix(api, v.name) })]
}

func anySet(variables []string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" })
}

func builtInProviders() map[string]providerSpec {
	providers := map[string]providerSpec{
		"ollama":     {API: "openai-chat", BaseURL: ollamaURL()},
		"openrouter": {API: "openai-chat", BaseURL: "https://openrouter.ai/api/v1", APIKeyEnv: "OPENROUTER_API_KEY"},
	}
	for _, v := range vendors {
		providers[v.name] = providerSpec{API: v.api}
	}
	return providers
}

// ollamaURL follows OLLAMA_HOST, which is a URL, a host or a host and port.
func ollamaURL() string {
	host := strings.TrimRight(cmp.Or(os.Getenv("OLLAMA_HOST"), "127.0.0.1"), "/")
	if !strings.Contains(host, "://") {
		if _, _, err := net.SplitHostPort(host); err != nil {
			host = net.JoinHostPort(strings.Trim(host, "[]"), "11434")
		}
		host = "http://" + host
	}
	return host + "/v1"
}

func (b *builder) addProviders() error {
	b.providers = builtInProviders()
	for _, e := range b.spec.Providers {
		p := e.spec
		base, builtIn := b.providers[e.name]
		p.API, p.BaseURL, p.APIKeyEnv = cmp.Or(p.API, base.API), cmp.Or(p.BaseURL, base.BaseURL), cmp.Or(p.APIKeyEnv, base.APIKeyEnv)
		switch {
		case e.name == "" || strings.Contains(e.name, "/"):
			return faultf(e.key, "a provider's name cannot be empty or have a / in it")
		case p.API == "":
			return faultf(e.key, "provider %s needs an api: anthropic, openai-chat, openai-responses or gemini", quote(e.name))
		case builtIn && e.spec.BaseURL == "" && vendorOf(p.API).name != vendorOf(base.API).name:
			return faultf(p.at("api"), "provider %s needs a base_url to go with api %s", quote(e.name), p.API)
		case p.Dialect != "" && p.API != "openai-chat":
			return faultf(p.at("dialect"), "dialect is only for api openai-chat")
		case isScoped(p.APIKeyEnv):
			var err error
			if p.keys, err = readScopedVariable(p.at("api_key_env"), p.APIKeyEnv); err != nil {
				return err
			}
		case p.APIKeyEnv != "" && !variableName.MatchString(p.APIKeyEnv):
			return faultf(p.at("api_key_env"), "api_key_env is the name of an environment variable, such as LOCAL_KEY, and not the key itself")
		}
		if key := p.find("base_url"); key != nil {
			u, err := parseURL(key, e.spec.BaseURL)
			if err != nil {
				return err
			}
			b.checkAnswers(key, "provider "+quote(e.name), u)
		}
		b.providers[e.name] = p
	}
	for _, p := range b.providers {
		secret.Variable(p.APIKeyEnv) // also of a provider that no agent uses, so that commands do not inherit it
	}
	return nil
}

func (b *builder) giveModels(a *stretto.Agent, spec agentSpec) error {
	specs := append([]modelSpec{{spec.source, spec.Model, spec.settings}}, spec.Fallbacks...)
	if b.opts.Model != "" {
		s := spec.settings
		if own, _, _ := strings.Cut(spec.Model, "/"); own != "" && !strings.HasPrefix(b.opts.Model, own+"/") {
			s.Headers, s.Body = nil, nil // they are for another server, and may hold its credentials
		}
		specs = []modelSpec{{Model: b.opts.Model, settings: s}}
	}
	for i, m := range specs {
		model, err := b.model(m)
		if err != nil && b.opts.Model != "" {
			return fmt.Errorf("model %s: %w", quote(m.Model), err)
		} else if err != nil {
			return faultf(m.at("model"), "%v", err)
		}
		if k, ok := model.(keyless); ok {
			b.file.keyless[a.Name] = cmp.Or(b.file.keyless[a.Name], k.err())
		}
		if i == 0 {
			a.Model = model
		} else {
			a.Fallbacks = append(a.Fallbacks, model)
		}
	}
	return nil
}

func (b *builder) model(spec modelSpec) (stretto.Model, error) {
	name, model, _ := strings.Cut(strings.TrimSpace(spec.Model), "/")
	if name == "" || model == "" {
		return nil, errors.New("a model is needed, written PROVIDER/MODEL as in anthropic/claude-sonnet-5-5 or ollama/qwen3")
	}
	p, ok := b.providers[name]
	if !ok {
		return nil, errors.New(unknown("provider", name, slices.Sorted(maps.Keys(b.providers))))
	}
	s := spec.over(p.settings)
	if variable := p.missingKey(s.Headers); variable != "" {
		return keyless{name + "/" + model, variable}, nil
	}
	if p.keys == nil {
		return p.adapter(name, model, os.Getenv(p.APIKeyEnv), s), nil
	}
	return models.ByScope(func(_ context.Context, scope stretto.Scope) (stretto.Model, error) {
		key, err := p.keys.get(scope)
		if err != nil {
			return nil, &stretto.ModelError{Model: name + "/" + model, Message: "no API key: " + err.Error()}
		}
		return p.adapter(name, model, key, s), nil
	}, models.ScopeOptions{Per: []string{p.keys.key}, Name: name + "/" + model}), nil
}

func (p providerSpec) adapter(name, model, key string, s settings) stretto.Model {
	switch p.API {
	case "anthropic":
		return anthropic.New(model, anthropic.Options{
			APIKey: key, BaseURL: p.BaseURL, Provider: name, DisableCache: s.Cache != nil && !*s.Cache,
			MaxOutputTokens: s.MaxOutputTokens, Temperature: s.Temperature, TopP: s.TopP, Reasoning: s.Reasoning,
			Headers: s.Headers, Body: s.Body, StallTimeout: s.StallTimeout,
		})
	case "gemini":
		return gemini.New(model, gemini.Options{
			APIKey: key, BaseURL: p.BaseURL, Provider: name,
			MaxOutputTokens: s.MaxOutputTokens, Temperature: s.Temperature, TopP: s.TopP, Reasoning: s.Reasoning,
			Headers: s.Headers, Body: s.Body, StallTimeout: s.StallTimeout,
		})
	}
	opts := openai.Options{
		APIKey: key, BaseURL: p.BaseURL, Provider: name, Dialect: openai.Dialect(p.Dialect), DisableCache: s.Cache != nil && !*s.Cache,
		MaxOutputTokens: s.MaxOutputTokens, Temperature: s.Temperature, TopP: s.TopP, Reasoning: s.Reasoning,
		Headers: s.Headers, Body: s.Body, StallTimeout: s.StallTimeout,
	}
	if p.API == "openai-chat" {
		return openai.NewChat(model, opts)
	}
	return openai.NewResponses(model, opts)
}

// over returns s with what it leaves out taken from base.
func (s settings) over(base settings) settings {
	return settings{
		MaxOutputTokens: cmp.Or(s.MaxOutputTokens, base.MaxOutputTokens),
		Temperature:     cmp.Or(s.Temperature, base.Temperature),
		TopP:            cmp.Or(s.TopP, base.TopP),
		Reasoning:       cmp.Or(s.Reasoning, base.Reasoning),
		Cache:           cmp.Or(s.Cache, base.Cache),
		StallTimeout:    cmp.Or(s.StallTimeout, base.StallTimeout),
		Headers:         union(base.Headers, s.Headers),
		Body:            union(base.Body, s.Body),
	}
}

func union[M ~map[string]V, V any](under, over M) M {
	m := M{}
	maps.Copy(m, under)
	maps.Copy(m, over)
	return m
}

var authHeader = regexp.MustCompile(`(?i)auth|key|token`)

// missingKey returns the variable that must be set before p can be used, if any.
func (p providerSpec) missingKey(h headers) string {
	v := vendorOf(p.API)
	switch {
	case p.keys != nil && len(p.keys.values) > 0:
		return ""
	case p.APIKeyEnv != "" && !anySet([]string{p.APIKeyEnv}):
		return p.APIKeyEnv
	case p.APIKeyEnv != "", p.BaseURL != "", anySet(v.keys), anySet(v.keyless),
		slices.ContainsFunc(slices.Collect(maps.Keys(h)), authHeader.MatchString):
		return ""
	}
	return v.keys[0]
}

// keyless stands in for a model whose key is not set, so that the file's other
// agents work. The adapter itself might fall back on the vendor's variable.
type keyless struct{ name, variable string }

func (k keyless) String() string { return k.name }

func (k keyless) err() error {
	return &stretto.ModelError{Model: k.name, Message: "no API key: set " + k.variable}
}

func (k keyless) Stream(context.Context, stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) { yield(stretto.Chunk{}, k.err()) }
}
