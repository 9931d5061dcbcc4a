// Package openai has two [stretto.Model]s: one for the Responses API, and one
// for Chat Completions, which Ollama, vLLM, llama.cpp, OpenRouter and many
// others also speak.
package openai

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
	"time"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/wire"
)

// Options configure a model. The zero value uses OpenAI's own endpoint and
// OPENAI_API_KEY.
type Options struct {
	// APIKey defaults to OPENAI_API_KEY, unless BaseURL is set and Provider
	// names somebody else.
	APIKey string
	// BaseURL is the address with its version, as in http://localhost:11434/v1.
	// With one, no key is required.
	BaseURL string
	// Provider is the name before the slash in usage records and errors.
	Provider string
	// Dialect says whose rules a Chat Completions server has. By default it is
	// worked out from Provider, BaseURL, the model's name and what the server sent.
	Dialect Dialect

	MaxOutputTokens   int
	Temperature, TopP *float64
	// Reasoning is an effort such as low, medium or high.
	Reasoning string
	// DisableCache leaves out the prompt-caching breakpoints that Claude gets through OpenRouter.
	DisableCache bool

	Headers map[string]string
	// Body is laid over each request: objects merge, lists such as tools are
	// joined, and nil removes a field.
	Body map[string]any
	// StallTimeout is how long the server may be silent. Zero means 5 minutes.
	StallTimeout time.Duration
	HTTPClient   *http.Client
	// SDK holds the SDK's own options, such as azure.WithEndpoint. They apply
	// last, but cannot turn its retries on.
	SDK []option.RequestOption
}

// NewChat returns the named model on Chat Completions. It takes at most one
// Options. A fault in them, such as a missing key, is reported by each request.
func NewChat(model string, opts ...Options) stretto.Model {
	o := wire.One(opts)
	m, base := newModel("openai-chat", "chat/completions", model, o)
	dialect, err := serverDialect(o, base)
	m.Err = cmp.Or(m.Err, err)
	if dialect == DialectDeepSeek || dialect == DialectGroq { // the one takes no schema, the other none in a stream
		m.Enforcement = wire.Never
	}
	m.Request = chatEncoder{Origin: m.Origin, model: model, options: o, dialect: cmp.Or(dialect, modelDialect(base, model)), atMistral: dialect == DialectMistral, family: m.Mender.Family}.request
	m.Decoder = newChatDecoder
	return m
}

// NewResponses returns the named model on the Responses API, with nothing
// stored at the vendor. It takes Options as [NewChat] does.
func NewResponses(model string, opts ...Options) stretto.Model {
	o := wire.One(opts)
	m, _ := newModel("openai-responses", "responses", model, o)
	m.Request = responsesEncoder{Origin: m.Origin, model: model, options: o, server: m.Server}.request
	m.Decoder = func(reply *wire.Reply, _ stretto.ModelRequest) wire.Decoder {
		return &responsesDecoder{reply: reply, maxOutput: int64(o.MaxOutputTokens), byIndex: map[int64]*item{}}
	}
	return m
}

func newModel(api, path, model string, o Options) (m *wire.Model, baseURL string) {
	config := wire.Config{
		Vendor: "openai", Provider: o.Provider, Model: model, APIKey: strings.TrimSpace(o.APIKey), BaseURL: o.BaseURL,
		Headers: o.Headers, MaxOutputTokens: o.MaxOutputTokens, StallTimeout: o.StallTimeout,
	}
	fault := config.Check()
	baseURL = cmp.Or(o.BaseURL, config.Env("OPENAI_BASE_URL"))
	client, err := newClient(config, o, baseURL)
	family := wire.Family(model, baseURL, mend.OpenAI)
	return &wire.Model{
		Secrets: config.Secrets(),
		Mender:  &mend.Mender{Family: family, SafeKeys: family == mend.Claude}, Enforcement: enforcement(model, family),
		Server: wire.NewServer(config, baseURL, cmp.Or(config.APIKey, config.Env("OPENAI_API_KEY")), o.HTTPClient),
		Origin: wire.Origin{API: api, Name: config.Name()}, Stall: o.StallTimeout, Body: o.Body, Err: cmp.Or(fault, err),
		Send: func(ctx context.Context, body []byte) (res *http.Response, err error) {
			err = client.Post(ctx, path, body, &res)
			return res, err
		},
	}, baseURL
}

func newClient(config wire.Config, o Options, baseURL string) (*sdk.Client, error) {
	options := []option.RequestOption{option.WithEnvironmentProduction(), option.WithHTTPClient(cmp.Or(o.HTTPClient, wire.Client))}
	add := func(with func(string) option.RequestOption, value string) {
		if value != "" {
			options = append(options, with(value))
		}
	}
	// With options of its own the SDK reads the environment, and knows to keep it from Azure.
	sdkReadsEnvironment := len(o.SDK) > 0 && !config.Foreign()
	if sdkReadsEnvironment {
		add(option.WithBaseURL, o.BaseURL)
		add(option.WithAPIKey, config.APIKey)
	} else {
		key := cmp.Or(config.APIKey, config.Env("OPENAI_API_KEY"))
		if key == "" && baseURL == "" && !config.HasAuthHeader() {
			return nil, wire.MissingKey("OPENAI_API_KEY")
		}
		add(option.WithBaseURL, baseURL)
		add(option.WithAPIKey, key)
		add(option.WithOrganization, config.Env("OPENAI_ORG_ID"))
		add(option.WithProject, config.Env("OPENAI_PROJECT_ID"))
	}
	for name, value := range o.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	options = append(options, o.SDK...)
	options = append(options, option.WithMaxRetries(0), option.WithMiddleware(wire.Middleware))
	if sdkReadsEnvironment {
		return new(sdk.NewClient(options...)), nil
	}
	return &sdk.Client{Options: options}, nil
}

var takesNoSchema = regexp.MustCompile(`gpt-(3|4($|-))`)

// enforcement trusts only OpenAI's own models to call tools under a schema.
// Others are held to it from the first token, or are made to call a tool that stands for it.
func enforcement(model string, family mend.Family) wire.Enforcement {
	switch {
	case family != mend.OpenAI:
		return wire.WithoutTools
	case takesNoSchema.MatchString(model):
		return wire.Never
	}
	return wire.Always
}

// newBody has what both APIs say alike. Declare gives a tool in the API's own form.
func newBody(model string, o Options, req wire.Request, declare func(stretto.ToolSpec) map[string]any) map[string]any {
	body := map[string]any{"model": model, "stream": true}
	wire.Set(body, "temperature", o.Temperature)
	wire.Set(body, "top_p", o.TopP)
	var tools []any
	for _, t := range req.Tools {
		tools = append(tools, declare(t))
	}
	if len(tools) > 0 {
		body["tools"] = tools
		if req.NoCalls {
			body["tool_choice"] = "none"
		}
	}
	return body
}

// answerFormat is what both APIs say of an answer's schema.
func answerFormat(req wire.Request) map[string]any {
	return map[string]any{"name": "answer", "schema": req.Output, "strict": req.Strict}
}

func dataURL(p stretto.Part) string {
	return "data:" + p.MediaType + ";base64," + base64.StdEncoding.EncodeToString(p.Data)
}

func isPDF(p stretto.Part) bool { return p.MediaType == "application/pdf" }

func fileName(p stretto.Part) string { return cmp.Or(p.Name, "document.pdf") }

// arguments reads a call's arguments, which some servers send as an object.
func arguments(v gjson.Result) string {
	if v.Type == gjson.String || v.Type == gjson.Null {
		return v.Str
	}
	return v.Raw
}

// readUsage reads either API's figures, whose input includes the cached tokens.
func readUsage(usage gjson.Result, input, output string) stretto.Usage {
	in := usage.Get(input).Int()
	u := stretto.Usage{
		CacheRead:  max(usage.Get(input+"_details.cached_tokens").Int(), usage.Get("prompt_cache_hit_tokens").Int(), 0),
		CacheWrite: max(usage.Get(input+"_details.cache_write_tokens").Int(), 0),
		Reasoning:  max(usage.Get(output+"_details.reasoning_tokens").Int(), 0),
		// xAI and Gemini count reasoning in the total alone.
		Output: max(usage.Get(output).Int(), usage.Get("total_tokens").Int()-in, 0),
	}
	u.Input = max(in-u.CacheRead-u.CacheWrite, 0)
	u.Reasoning = min(u.Reasoning, u.Output)
	return u
}
