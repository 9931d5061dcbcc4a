// Package anthropic is a [stretto.Model] for Anthropic's Messages API, directly
// or through Bedrock, Vertex AI or a compatible server.
package anthropic

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/wire"
)

// Options configure a model. The zero value uses Anthropic's own endpoint and
// ANTHROPIC_API_KEY.
type Options struct {
	// APIKey defaults to ANTHROPIC_API_KEY, unless BaseURL is set and Provider
	// names somebody else.
	APIKey string
	// BaseURL is the address without /v1. With one, no key is required.
	BaseURL string
	// Provider is the name before the slash in usage records and errors.
	Provider string

	// MaxOutputTokens defaults to 32,000.
	MaxOutputTokens   int
	Temperature, TopP *float64
	// Reasoning turns thinking on, at an effort such as low, medium or high.
	// With none, the model thinks as little as it can.
	Reasoning string
	// DisableCache leaves out the prompt-caching breakpoints.
	DisableCache bool

	Headers map[string]string
	// Body is laid over each request: objects merge, lists such as tools are
	// joined, and nil removes a field.
	Body map[string]any
	// StallTimeout is how long the server may be silent. Zero means 5 minutes.
	StallTimeout time.Duration
	HTTPClient   *http.Client
	// SDK holds the SDK's own options, such as bedrock.WithConfig. They apply
	// last, but cannot turn its retries on.
	SDK []option.RequestOption
}

// New returns the named model. It takes at most one Options. A fault in them,
// such as a missing key, is reported by each request.
func New(model string, opts ...Options) stretto.Model {
	o := wire.One(opts)
	config := wire.Config{
		Vendor: "anthropic", Provider: o.Provider, Model: model, APIKey: strings.TrimSpace(o.APIKey), BaseURL: o.BaseURL,
		Headers: o.Headers, MaxOutputTokens: o.MaxOutputTokens, StallTimeout: o.StallTimeout,
	}
	fault := config.Check()
	origin := wire.Origin{API: "anthropic", Name: config.Name()}
	base := cmp.Or(o.BaseURL, config.Env("ANTHROPIC_BASE_URL"))
	client, err := newClient(config, o, base)
	family := wire.Family(model, base, mend.Claude)
	return &wire.Model{
		Secrets: config.Secrets(),
		Mender:  &mend.Mender{Family: family, SafeKeys: true}, Enforcement: enforcement(model, family),
		Server: wire.NewServer(config, base, cmp.Or(config.APIKey, config.Env("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")), o.HTTPClient),
		Origin: origin, Stall: o.StallTimeout, Body: o.Body, Err: cmp.Or(fault, err),
		Request: newEncoder(origin, model, o).request,
		Decoder: newDecoder,
		Send: func(ctx context.Context, body []byte) (res *http.Response, err error) {
			err = client.Post(ctx, "v1/messages", body, &res)
			return res, err
		},
	}
}

func newClient(config wire.Config, o Options, base string) (*sdk.Client, error) {
	key := config.APIKey
	if len(o.SDK) == 0 { // else the SDK decides, and knows to keep the key from Bedrock
		key = cmp.Or(key, config.Env("ANTHROPIC_API_KEY"))
	}
	inEnvironment := config.Env("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID") != ""
	if key == "" && !inEnvironment && base == "" && len(o.SDK) == 0 && !config.HasAuthHeader() {
		return nil, wire.MissingKey("ANTHROPIC_API_KEY")
	}

	options := []option.RequestOption{option.WithHTTPClient(cmp.Or(o.HTTPClient, wire.Client))}
	if !inEnvironment {
		options = append(options, option.WithoutEnvironmentDefaults())
	}
	if base != "" {
		options = append(options, option.WithBaseURL(base))
	}
	if key != "" {
		options = append(options, option.WithAPIKey(key))
	}
	for name, value := range o.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	options = append(options, o.SDK...)
	client := sdk.NewClient(append(options, option.WithMaxRetries(0), option.WithMiddleware(wire.Middleware))...)
	return &client, nil
}
