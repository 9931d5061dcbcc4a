package openai

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto/model/internal/wire"
)

// Dialect names the rules that a Chat Completions server has for requests.
type Dialect string

// The dialects.
const (
	DialectGeneric    Dialect = "generic"    // reasoning goes back in the field it came in
	DialectOpenAI     Dialect = "openai"     // max_completion_tokens; no reasoning goes back
	DialectMistral    Dialect = "mistral"    // ids of nine characters; no user message after a tool's
	DialectDeepSeek   Dialect = "deepseek"   // reasoning_content on every assistant message
	DialectGroq       Dialect = "groq"       // no reasoning goes back
	DialectOpenRouter Dialect = "openrouter" // reasoning_details; effort in a reasoning object
	DialectGemini     Dialect = "gemini"     // a thought signature on each message's first call
)

var (
	dialects = []Dialect{DialectGeneric, DialectOpenAI, DialectMistral, DialectDeepSeek, DialectGroq, DialectOpenRouter, DialectGemini}
	domains  = map[string]Dialect{
		"openai.com": DialectOpenAI, "openai.azure.com": DialectOpenAI, "mistral.ai": DialectMistral, "deepseek.com": DialectDeepSeek,
		"groq.com": DialectGroq, "openrouter.ai": DialectOpenRouter, "generativelanguage.googleapis.com": DialectGemini,
		"moonshot.ai": DialectDeepSeek, "moonshot.cn": DialectDeepSeek, "kimi.com": DialectDeepSeek,
	}
	// Mistral's rules are in its chat template, so they hold whoever serves the model.
	mistralModel = regexp.MustCompile(`(?i)(mis|mix|codes|devs|minis|magis|pix|vox)tral`)
	openAIModel  = regexp.MustCompile(`^(gpt-[5-9]|o[1-9])`)
)

// serverDialect returns "" unless the options say whose server it is.
func serverDialect(o Options, baseURL string) (Dialect, error) {
	if o.Dialect != "" {
		if !slices.Contains(dialects, o.Dialect) {
			return "", wire.Fatal("unknown dialect %q: use one of %v", o.Dialect, dialects)
		}
		return o.Dialect, nil
	}
	if u, err := url.Parse(baseURL); err == nil {
		for domain, dialect := range domains {
			if strings.HasSuffix("."+u.Hostname(), "."+domain) {
				return dialect, nil
			}
		}
	}
	if provider := Dialect(strings.ToLower(o.Provider)); provider != DialectOpenAI && slices.Contains(dialects, provider) {
		return provider, nil
	}
	return "", nil
}

// modelDialect returns "" if only the server's replies can tell.
func modelDialect(baseURL, model string) Dialect {
	switch {
	case mistralModel.MatchString(model):
		return DialectMistral
	case strings.HasPrefix(model, "deepseek-") || strings.HasPrefix(model, "kimi-"):
		return DialectDeepSeek
	case strings.HasPrefix(model, "gemini-"):
		return DialectGemini
	case baseURL == "" || openAIModel.MatchString(model):
		return DialectOpenAI
	}
	return ""
}
