// Package web holds the little HTTP that the adapters do without their libraries.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretto/stretto/channel"
)

// Base returns the address of an API, with no slash at its end. If the given one has no path, it gets the default's.
func Base(given, fallback string) (string, error) {
	u, err := url.Parse(strings.TrimRight(cmp.Or(given, fallback), "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("BaseURL is not an http or https URL") // and may have a credential in it
	}
	if standard, _ := url.Parse(fallback); u.Path == "" {
		u.Path = standard.Path
	}
	return u.String(), nil
}

// Download writes what is at an address.
func Download(ctx context.Context, address string, w io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return channel.Refused(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading a file: %s", resp.Status)
	}
	_, err = io.Copy(w, resp.Body)
	return err
}
