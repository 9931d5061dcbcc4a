package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/tools/internal/wire"
)

// EngineOptions says how to reach a [SearchEngine].
type EngineOptions struct {
	// URL is the API's root. SearXNG needs one; the others default to their public ones.
	URL string
	// APIKey is needed by Brave and Tavily. SearXNG is sent it as a bearer token, for a proxy in front of it.
	APIKey string
	// Headers go with each request.
	Headers map[string]string
}

const (
	maxAPIResults  = 20 // Brave and Tavily refuse to be asked for more
	maxAnswerBytes = 8 << 20
	searchTimeout  = 30 * time.Second
	// Searches of one message overlap, and a plan may allow one a second.
	searchTries   = 5
	maxSearchWait = 5 * time.Second
)

// searchAPI is an engine that answers in JSON over HTTP.
type searchAPI struct {
	EngineOptions
	name, path string
	keyHeader  string // if not a bearer token
	// ask returns the URL's query for a GET, or the body of a POST.
	ask  func(query string, limit int) (url.Values, any)
	read func(answer []byte) ([]WebPage, error)
	// forbidden is what a 403 most likely means.
	forbidden string
}

// SearXNG returns an instance of that engine, whose settings must list json under search.formats.
func SearXNG(opts EngineOptions) SearchEngine {
	return &searchAPI{
		EngineOptions: opts, name: "SearXNG", path: "search", forbidden: " (its settings.yml must list json under search.formats)",
		ask: func(query string, _ int) (url.Values, any) { return url.Values{"q": {query}, "format": {"json"}}, nil },
		read: func(data []byte) (pages []WebPage, _ error) {
			var answer struct {
				Results []struct{ Title, URL, Content, PublishedDate string }
				Failed  [][]any `json:"unresponsive_engines"`
			}
			err := json.Unmarshal(data, &answer)
			if err == nil && len(answer.Results) == 0 && len(answer.Failed) > 0 { // which it answers with a 200
				return nil, fmt.Errorf("nothing was found, and these of its engines failed: %v", answer.Failed)
			}
			for _, r := range answer.Results {
				pages = append(pages, WebPage{r.Title, r.URL, r.Content, r.PublishedDate})
			}
			return pages, err
		},
	}
}

// Brave returns the Brave Search API.
func Brave(opts EngineOptions) SearchEngine {
	opts.URL = cmp.Or(opts.URL, "https://api.search.brave.com")
	return &searchAPI{
		EngineOptions: opts, name: "Brave", path: "res/v1/web/search", keyHeader: "X-Subscription-Token",
		ask: func(query string, limit int) (url.Values, any) {
			return url.Values{"q": {query}, "count": {strconv.Itoa(limit)}, "result_filter": {"web"}, "text_decorations": {"false"}}, nil
		},
		read: func(data []byte) (pages []WebPage, _ error) {
			var answer struct {
				Web struct {
					Results []struct{ Title, URL, Description, Age string }
				}
			}
			err := json.Unmarshal(data, &answer)
			for _, r := range answer.Web.Results {
				pages = append(pages, WebPage{html.UnescapeString(r.Title), r.URL, html.UnescapeString(r.Description), r.Age})
			}
			return pages, err
		},
	}
}

// Tavily returns the Tavily Search API.
func Tavily(opts EngineOptions) SearchEngine {
	opts.URL = cmp.Or(opts.URL, "https://api.tavily.com")
	return &searchAPI{
		EngineOptions: opts, name: "Tavily", path: "search",
		ask: func(query string, limit int) (url.Values, any) {
			return nil, map[string]any{"query": query, "max_results": limit}
		},
		read: func(data []byte) (pages []WebPage, _ error) {
			var answer struct {
				Results []struct {
					Title, URL, Content string
					Date                string `json:"published_date"`
				}
			}
			err := json.Unmarshal(data, &answer)
			for _, r := range answer.Results {
				pages = append(pages, WebPage{r.Title, r.URL, r.Content, r.Date})
			}
			return pages, err
		},
	}
}

func (e *searchAPI) secrets() []string {
	return append(append(secret.Among(e.Headers), wire.URLSecrets(e.URL)...), e.APIKey)
}

func (e *searchAPI) Search(ctx context.Context, query string, limit int) ([]WebPage, error) {
	secret.From(ctx).Learn(e.secrets()...) // it may be inside another engine
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	answer, err := e.answer(ctx, query, min(limit, maxAPIResults))
	var pages []WebPage
	if err == nil {
		pages, err = e.read(answer)
	}
	if _, notJSON := errors.AsType[*json.SyntaxError](err); notJSON {
		err = errors.New("the answer is not JSON; check the engine's URL")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.name, wire.Cause(err))
	}
	return pages, nil
}

func (e *searchAPI) answer(ctx context.Context, query string, limit int) ([]byte, error) {
	// A redirect would take the key along, and SearXNG answers some queries with one to any site.
	client := http.Client{Transport: wire.Pooled, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	for try := 1; ; try++ {
		req, err := e.request(ctx, query, limit)
		if err != nil {
			return nil, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return nil, err
		}
		var answer []byte
		if resp.StatusCode == http.StatusOK {
			answer, err = readAll(resp.Body, "the answer", maxAnswerBytes)
		} else if err = statusError(resp); resp.StatusCode == http.StatusForbidden {
			err = fmt.Errorf("%w%s", err, e.forbidden)
		}
		resp.Body.Close()
		wait := time.Second
		if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 32); err == nil {
			wait = time.Duration(seconds) * time.Second
		}
		if resp.StatusCode != http.StatusTooManyRequests || try == searchTries || wait > maxSearchWait || routine.Sleep(ctx, wait) != nil {
			return answer, err
		}
	}
}

func (e *searchAPI) request(ctx context.Context, query string, limit int) (*http.Request, error) {
	u, err := url.Parse(e.URL)
	if err != nil || u.Host == "" {
		return nil, errors.New("the engine's URL must start with http:// or https://")
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/"+e.path) + "/" + e.path
	values, payload := e.ask(query, limit)
	u.RawQuery = strings.Trim(u.RawQuery+"&"+values.Encode(), "&")
	method, body := http.MethodGet, []byte(nil)
	if payload != nil {
		method = http.MethodPost
		body, _ = json.Marshal(payload) // it is strings and numbers
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"stretto"}, "Idempotency-Key": nil} // not sent, but lets net/http replay on a stale connection
	if payload != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if e.keyHeader != "" {
		req.Header.Set(e.keyHeader, e.APIKey)
	} else if e.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+e.APIKey)
	}
	for name, value := range e.Headers {
		req.Header.Set(name, value)
	}
	return req, nil
}
