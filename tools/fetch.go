package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net"
	"net/http"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/tools/internal/wire"
)

// FetchOptions configures [FetchURL].
type FetchOptions struct {
	// Allow lists host names, addresses and CIDR ranges that may be fetched
	// although they are not public.
	Allow []string
	// AllowPrivate lets every address be fetched.
	AllowPrivate bool
	// MaxResultBytes bounds a response's body, once decompressed. Zero means 32 MiB.
	MaxResultBytes int
}

type fetchArguments struct {
	URL string `json:"url" jsonschema:"An http or https URL."`
	Raw bool   `json:"raw,omitempty" jsonschema:"Return a page's HTML instead of its text."`
}

// FetchURL returns fetch_url, a read that GETs a public URL. It checks the
// address that each connection is about to use, so neither DNS nor a redirect
// can lead it to a private, loopback or link-local one. It uses no proxy, which
// would choose the address in its place.
func FetchURL(opts FetchOptions) stretto.Tool {
	return fetchURL(opts, net.DefaultResolver.LookupNetIP, (&net.Dialer{}).DialContext)
}

func fetchURL(opts FetchOptions, lookup lookupFunc, dial dialFunc) stretto.Tool {
	client := &http.Client{Transport: &http.Transport{
		DialContext:            guard{opts, lookup, dial}.dialContext,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    10 * time.Second,
		ResponseHeaderTimeout:  time.Minute,
		MaxResponseHeaderBytes: 1 << 20,
		MaxIdleConns:           32,
		IdleConnTimeout:        30 * time.Second,
	}}
	return stretto.NewTool("fetch_url", "Fetch a web page, a text file, an image or a PDF by its URL.",
		func(ctx context.Context, in fetchArguments) (stretto.Result, error) {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, in.URL, nil)
			if err != nil {
				return stretto.Result{}, err
			}
			if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
				return stretto.Result{}, errors.New("the URL must start with http:// or https://")
			}
			req.Header.Set("User-Agent", "stretto")
			resp, err := client.Do(req)
			if err != nil {
				return stretto.Result{}, err
			}
			defer resp.Body.Close()
			if resp.StatusCode/100 != 2 {
				return stretto.Result{}, statusError(resp)
			}
			return fetched(resp, in.Raw, resultLimit(opts.MaxResultBytes))
		}, readOnly)
}

func fetched(resp *http.Response, raw bool, limit int) (stretto.Result, error) {
	body, err := readAll(resp.Body, "the response", limit)
	if err != nil {
		return stretto.Result{}, err
	}
	sniffed := http.DetectContentType(body)
	if wire.IsMedia(sniffed) {
		return result(body, ""), nil
	}
	contentType := cmp.Or(resp.Header.Get("Content-Type"), sniffed)
	mediaType, _, _ := mime.ParseMediaType(contentType)
	text, ok := bodyText(body, contentType)
	if !ok {
		return stretto.Result{}, fmt.Errorf("the response is binary (%s), not text, an image or a PDF", mediaType)
	}
	if mediaType == "text/html" && !raw {
		text = pageText(text)
	}
	return stretto.Result{Text: text}, nil
}
