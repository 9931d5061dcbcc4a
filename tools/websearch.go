package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/text"
)

// SearchEngine finds web pages. [SearXNG], [Brave] and [Tavily] return one.
type SearchEngine interface {
	// Search returns the best pages first. Any beyond limit are dropped.
	Search(ctx context.Context, query string, limit int) ([]WebPage, error)
}

// WebPage is one that a search found. Its fields are plain text, and all but URL may be empty.
type WebPage struct {
	Title, URL, Snippet string
	// Date is when it was published, in any form that a model can read.
	Date string
}

// WebSearchOptions configures [WebSearch].
type WebSearchOptions struct {
	// MaxResults is how many pages a search returns. Zero means 8.
	MaxResults int
}

const (
	maxQueryBytes   = 2 << 10
	maxTitleBytes   = 300
	maxSnippetBytes = 1500
	maxLinkBytes    = 2 << 10
)

type webSearchArguments struct {
	Query string `json:"query" jsonschema:"What to search for, in a few words."`
}

// WebSearch returns web_search, a read that lists the pages that an engine finds.
func WebSearch(engine SearchEngine, opts WebSearchOptions) stretto.Tool {
	limit := cmp.Or(max(opts.MaxResults, 0), 8)
	tool := stretto.NewTool("web_search", "Search the web. Returns each page's title, URL and an excerpt.",
		func(ctx context.Context, in webSearchArguments) (string, error) {
			query := oneLine(in.Query)
			if query == "" {
				return "", errors.New("the query is empty")
			} else if len(query) > maxQueryBytes {
				return "", tooLarge("the query", maxQueryBytes)
			}
			pages, err := engine.Search(ctx, query, limit)
			if err != nil {
				return "", err
			}
			return listPages(pages, limit), nil
		}, readOnly)
	if e, ok := engine.(*searchAPI); ok {
		tool.Secrets = e.secrets()
	}
	return tool
}

// listPages keeps each field to one line, so that no page can pass for two.
func listPages(pages []WebPage, limit int) string {
	var entries []string
	for _, page := range pages {
		link := oneLine(page.URL)
		if link == "" || len(link) > maxLinkBytes || len(entries) == limit {
			continue
		}
		entry := fmt.Sprintf("%d. %s", len(entries)+1, text.Clip(cmp.Or(oneLine(page.Title), link), maxTitleBytes))
		for _, line := range []string{link, text.Clip(oneLine(page.Date), maxTitleBytes), text.Clip(oneLine(page.Snippet), maxSnippetBytes)} {
			if line != "" {
				entry += "\n   " + line
			}
		}
		entries = append(entries, entry)
	}
	return cmp.Or(strings.Join(entries, "\n"), "No pages were found.")
}

func oneLine(s string) string { return strings.Join(strings.Fields(validText(s)), " ") }
