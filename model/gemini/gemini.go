// Package gemini is a [stretto.Model] for Google's Gemini API and Vertex AI.
package gemini

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"google.golang.org/genai"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/wire"
)

// noKey satisfies the SDK, and keeps it from taking a key from the environment. It is never sent.
const noKey = "none"

// Options configure a model. The zero value uses the Gemini API and GEMINI_API_KEY.
type Options struct {
	// APIKey defaults to GOOGLE_API_KEY or GEMINI_API_KEY, unless BaseURL is set
	// and Provider names somebody else.
	APIKey string
	// BaseURL is the address without its version. With one, no key is required.
	BaseURL string
	// Provider is the name before the slash in usage records and errors.
	Provider string

	MaxOutputTokens   int
	Temperature, TopP *float64
	// Reasoning is an effort such as low, medium or high.
	Reasoning string

	Headers map[string]string
	// Body is laid over each request: objects merge, lists such as tools are
	// joined, and nil removes a field.
	Body map[string]any
	// StallTimeout is how long the server may be silent. Zero means 5 minutes.
	StallTimeout time.Duration
	// HTTPClient, as in the SDK, must add Vertex AI's credentials itself.
	HTTPClient *http.Client
	// SDK is the SDK's own configuration: the backend, project, location and
	// credentials, and of its HTTPOptions the base URL, API version and headers.
	// The fields above take precedence.
	SDK *genai.ClientConfig
}

// New returns the named model. It takes at most one Options. A fault in them,
// such as a missing key, is reported by each request.
func New(model string, opts ...Options) stretto.Model {
	o := wire.One(opts)
	var sdk genai.ClientConfig
	if o.SDK != nil {
		sdk = *o.SDK
	}
	config := wire.Config{
		Vendor: "gemini", Provider: o.Provider, Model: model, Headers: o.Headers,
		APIKey: strings.TrimSpace(cmp.Or(o.APIKey, sdk.APIKey)), BaseURL: cmp.Or(o.BaseURL, sdk.HTTPOptions.BaseURL),
		MaxOutputTokens: o.MaxOutputTokens, StallTimeout: o.StallTimeout,
	}
	fault := config.Check()
	sdk.HTTPClient = cmp.Or(o.HTTPClient, sdk.HTTPClient)
	sdk.APIKey, sdk.HTTPOptions.BaseURL = config.APIKey, config.BaseURL
	keyFault := chooseKey(config, &sdk)

	origin := wire.Origin{API: "gemini", Name: config.Name()}
	enforcement := wire.WithoutTools
	if current(model) {
		enforcement = wire.Always
	}
	return &wire.Model{
		Secrets: config.Secrets(sdk.HTTPOptions.Headers.Get("Authorization"), sdk.HTTPOptions.Headers.Get("X-Goog-Api-Key")),
		Mender:  &mend.Mender{Family: mend.Gemini}, Enforcement: enforcement, Server: &wire.Server{},
		Origin: origin, Stall: o.StallTimeout, Body: o.Body, Err: cmp.Or(fault, keyFault),
		Request: encoder{Origin: origin, model: model, options: o}.request,
		Decoder: newDecoder,
		Send:    (&endpoint{model: model, headers: o.Headers, given: sdk}).send,
	}
}

func chooseKey(config wire.Config, sdk *genai.ClientConfig) error {
	if sdk.Backend == genai.BackendUnspecified {
		sdk.Backend = genai.BackendGeminiAPI
		if v := strings.ToLower(config.Env("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")); v == "1" || v == "true" {
			sdk.Backend = genai.BackendVertexAI
		}
	}
	if sdk.Backend != genai.BackendGeminiAPI {
		if config.Foreign() && sdk.Credentials == nil && sdk.Project == "" && sdk.Location == "" {
			sdk.APIKey = cmp.Or(sdk.APIKey, noKey)
		}
		return nil
	}
	sdk.APIKey = cmp.Or(sdk.APIKey, config.Env("GOOGLE_API_KEY", "GEMINI_API_KEY"), noKey)
	if sdk.APIKey == noKey && cmp.Or(config.BaseURL, config.Env("GOOGLE_GEMINI_BASE_URL")) == "" && !config.HasAuthHeader() {
		return wire.MissingKey("GEMINI_API_KEY")
	}
	return nil
}

// endpoint takes the address and the authenticated client from the SDK, and
// posts the request itself: the SDK gives no access to a raw response.
type endpoint struct {
	model   string
	headers map[string]string
	given   genai.ClientConfig

	mu       sync.Mutex
	resolved *genai.ClientConfig
}

// resolve waits for the first request, as looking for credentials can be slow or fail.
func (e *endpoint) resolve(ctx context.Context) (*genai.ClientConfig, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.resolved != nil {
		return e.resolved, nil
	}
	client, err := genai.NewClient(ctx, new(e.given))
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "ClientConfig") // a dump of it follows, key and all
		return nil, wire.Fatal("cannot set up Google's client: %s", reason)
	}
	config := client.ClientConfig()
	if e.given.HTTPClient == nil && config.Credentials == nil {
		config.HTTPClient = wire.Client
	}
	e.resolved = &config
	return e.resolved, nil
}

func (e *endpoint) send(ctx context.Context, body []byte) (*http.Response, error) {
	config, err := e.resolve(ctx)
	if err != nil {
		return nil, err
	}
	address, err := url.JoinPath(config.HTTPOptions.BaseURL, config.HTTPOptions.APIVersion, resource(config, e.model)+":streamGenerateContent")
	if err != nil {
		return nil, wire.Fatal("the base URL is not valid")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	query := req.URL.Query()
	query.Set("alt", "sse")
	req.URL.RawQuery = query.Encode()
	for name, values := range config.HTTPOptions.Headers {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	req.Header.Set("Content-Type", "application/json")
	if config.APIKey != "" && config.APIKey != noKey {
		req.Header.Set("X-Goog-Api-Key", config.APIKey)
	}
	for name, value := range e.headers {
		req.Header.Set(name, value)
	}
	return config.HTTPClient.Do(req)
}

// resource is the model's path. A name with a slash in it already has its collection.
func resource(config *genai.ClientConfig, model string) string {
	if config.Backend == genai.BackendGeminiAPI {
		if strings.HasPrefix(model, "models/") || strings.HasPrefix(model, "tunedModels/") {
			return model
		}
		return "models/" + model
	}
	if !strings.Contains(model, "/") {
		model = "publishers/google/models/" + model
	}
	if config.Project == "" || config.Location == "" || strings.HasPrefix(model, "projects/") ||
		config.HTTPOptions.BaseURLResourceScope == genai.ResourceScopeCollection {
		return model
	}
	return fmt.Sprintf("projects/%s/locations/%s/%s", config.Project, config.Location, model)
}
