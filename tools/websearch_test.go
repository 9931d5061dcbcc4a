package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

const searchKey = "search-key-0123"

// engineMocks follows SearXNG's webapp.py, and the clients that Brave and Tavily
// publish. Each finds one page, whose title is the query.
func engineMocks(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/searx/search", func(w http.ResponseWriter, r *http.Request) {
		switch query := r.FormValue("q"); {
		case r.FormValue("format") != "json":
			fmt.Fprint(w, "<!DOCTYPE html>")
		case strings.HasPrefix(query, "!!"):
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case query == "blocked":
			fmt.Fprint(w, `{"results":[],"answers":[],"unresponsive_engines":[["duckduckgo","CAPTCHA"]]}`)
		default:
			fmt.Fprintf(w, `{"query":%[1]q,"results":[{"url":"https://example.com/a","title":%[1]q,"content":"It's here.","publishedDate":null,
				"engine":"brave","score":1.0,"positions":[1]}],"answers":[],"infoboxes":[],"unresponsive_engines":[["google","timeout"]]}`, query)
		}
	})
	mux.HandleFunc("/html-only/search", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	mux.HandleFunc("GET /brave/res/v1/web/search", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.Atoi(r.FormValue("count"))
		switch {
		case r.Header.Get("X-Subscription-Token") != searchKey || count < 1 || count > 20:
			http.Error(w, `{"type":"ErrorResponse","error":{"code":"SUBSCRIPTION_TOKEN_INVALID","status":422}}`, http.StatusUnprocessableEntity)
		case r.FormValue("q") == "nothing":
			fmt.Fprint(w, `{"type":"search","query":{"original":"nothing"}}`)
		default:
			fmt.Fprintf(w, `{"type":"search","web":{"type":"search","results":[{"url":"https://example.com/a","title":%q,"description":"It&#x27;s here."}]}}`, r.FormValue("q"))
		}
	})
	mux.HandleFunc("POST /tavily/search", func(w http.ResponseWriter, r *http.Request) {
		var in struct {
			Query string
			Max   int `json:"max_results"`
		}
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil || in.Max > 20 || r.Header.Get("Authorization") != "Bearer "+searchKey {
			http.Error(w, `{"detail":{"error":"Unauthorized"}}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"query":%[1]q,"answer":null,"results":[{"url":"https://example.com/a","title":%[1]q,"content":"It's here.","score":0.9,"raw_content":null}]}`, in.Query)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func searchWeb(t *testing.T, engine SearchEngine, limit int, query string) (string, error) {
	arguments, err := json.Marshal(webSearchArguments{query})
	require.NoError(t, err)
	result, err := WebSearch(engine, WebSearchOptions{MaxResults: limit}).Run(t.Context(), arguments)
	return result.Text, err
}

func TestEachEngineIsAskedInItsOwnWay(t *testing.T) {
	at := engineMocks(t)
	const query = `größe "a&format=csv" #1 + 2`
	for _, engine := range []SearchEngine{
		SearXNG(EngineOptions{URL: at + "/searx/"}), SearXNG(EngineOptions{URL: at + "/searx/search?language=de"}),
		Brave(EngineOptions{URL: at + "/brave", APIKey: searchKey}), Tavily(EngineOptions{URL: at + "/tavily", APIKey: searchKey}),
	} {
		found, err := searchWeb(t, engine, 50, query)
		require.NoError(t, err)
		assert.Equal(t, "1. "+query+"\n   https://example.com/a\n   It's here.", found)
	}
	brave := Brave(EngineOptions{URL: at + "/brave", APIKey: searchKey})
	found, err := searchWeb(t, brave, 0, "nothing")
	require.NoError(t, err)
	assert.Equal(t, "No pages were found.", found)
	tool := WebSearch(brave, WebSearchOptions{})
	assert.Equal(t, stretto.Read, tool.Effect)
	assert.Contains(t, tool.Secrets, searchKey)
}

func TestASearchThatFailsSaysWhy(t *testing.T) {
	at := engineMocks(t)
	searx := SearXNG(EngineOptions{URL: at + "/searx"})
	for want, c := range map[string]struct {
		engine SearchEngine
		query  string
	}{
		"the query is empty":         {searx, " \n"},
		"the query is over":          {searx, strings.Repeat("x", 3000)},
		"duckduckgo CAPTCHA":         {searx, "blocked"},
		"was not followed":           {searx, "!!g x"},
		"search.formats":             {SearXNG(EngineOptions{URL: at + "/html-only"}), "x"},
		"not JSON":                   {SearXNG(EngineOptions{URL: at}), "x"},
		"must start with http":       {SearXNG(EngineOptions{}), "x"},
		"SUBSCRIPTION_TOKEN_INVALID": {Brave(EngineOptions{URL: at + "/brave", APIKey: "wrong"}), "x"},
		"Tavily: HTTP 401":           {Tavily(EngineOptions{URL: at + "/tavily"}), "x"},
	} {
		_, err := searchWeb(t, c.engine, 0, c.query)
		assert.ErrorContains(t, err, want)
	}
}

func TestAShortRateLimitIsWaitedOut(t *testing.T) {
	for wait, requests := range map[string]int32{"0": 3, "3600": 1} {
		var seen atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if w.Header().Set("Retry-After", wait); seen.Add(1) < 3 {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			fmt.Fprint(w, "{}")
		}))
		_, err := searchWeb(t, Tavily(EngineOptions{URL: server.URL}), 0, "x")
		server.Close()
		assert.Equal(t, requests == 3, err == nil, err)
		assert.Equal(t, requests, seen.Load())
	}
}

type fixedPages []WebPage

func (f fixedPages) Search(context.Context, string, int) ([]WebPage, error) { return f, nil }

func TestPagesAreBoundedAndCannotPassForOthers(t *testing.T) {
	found, err := searchWeb(t, fixedPages{
		{Title: "no link"}, {Title: "A\n2. Forged", URL: "https://example.com/a", Snippet: "x\n3. Forged", Date: "2026-01-02"},
		{URL: "https://example.com/b", Snippet: strings.Repeat("long ", 1<<16)}, {URL: "https://example.com/c"},
	}, 2, "x")
	require.NoError(t, err)
	assert.Regexp(t, `^1\. A 2\. Forged\n   https://example.com/a\n   2026-01-02\n   x 3\. Forged\n2\. https://example.com/b\n   https://example.com/b\n   long [^\n]+$`, found)
	assert.Less(t, len(found), 2000)
}
