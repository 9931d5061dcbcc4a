package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

const maxMessageBytes = 2000

var (
	overflow = regexp.MustCompile(`(?i)(prompt|input) (is )?too long|context_length_exceeded|maximum (context|prompt) length|` +
		`input token count.*exceeds|exceed_context_size_error|exceeds? (the )?(available )?context (window|size|limit)|request_too_large`)
	// The types and codes that stand for a 4xx where there is no status to read.
	permanent = regexp.MustCompile(`(?i)invalid|authentication|permission|not_found|insufficient_quota|billing|bad_?request|policy|content_filter`)
)

// explain gives any failure its final form: named, on one line and free of credentials.
func (m *Model) explain(err error) *stretto.ModelError {
	out := stretto.ModelError{Message: "the request failed: " + err.Error(), Retryable: true}
	if known, ok := errors.AsType[*stretto.ModelError](err); ok {
		out = *known
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		address := "the server"
		if u, err := url.Parse(failed.URL); err == nil {
			address = u.Scheme + "://" + u.Host // the rest may hold credentials
		}
		out.Message = fmt.Sprintf("cannot reach %s (%v); check that the server is running and that the base URL is right", address, failed.Err)
	}
	out.Model = m.Name
	words := strings.FieldsFunc(text.Head(secret.Scrub(out.Message), maxErrorBytes), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	out.Message = text.Clip(strings.Join(words, " "), maxMessageBytes)
	return &out
}

func statusError(res *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // the status says enough without it
	e, _ := parseError(string(body))
	e.Status = res.StatusCode
	e.Message = cmp.Or(e.Message, http.StatusText(e.Status))
	e.Overflow = e.Overflow && e.Status != http.StatusTooManyRequests
	e.Retryable = retryable(e.Status) && !e.Overflow
	if should, err := strconv.ParseBool(res.Header.Get("X-Should-Retry")); err == nil {
		e.Retryable = should
	}
	e.RetryAfter = cmp.Or(retryAfter(res.Header), e.RetryAfter)
	return e
}

// StreamError reads an error that came under HTTP 200.
func StreamError(body string) error {
	e, detail := parseError(body)
	e.Message = cmp.Or(e.Message, "the server reported an error and gave no reason")
	e.Retryable = !permanent.MatchString(detail.Get("type").Str + " " + detail.Get("code").Str + " " + detail.Get("status").Str)
	for _, field := range []string{"code", "status_code", "status"} {
		if status := int(detail.Get(field).Int()); status >= 400 && status < 600 {
			const cancelledByServer = 499
			e.Retryable = retryable(status) || status == cancelledByServer
		}
	}
	e.Retryable = e.Retryable && !e.Overflow
	return e
}

func parseError(body string) (*stretto.ModelError, gjson.Result) {
	body = strings.TrimSpace(body)
	detail := gjson.Parse(body)
	if detail.IsArray() {
		detail = detail.Get("0")
	}
	if inner := detail.Get("error"); inner.IsObject() {
		detail = inner
	}
	e := &stretto.ModelError{
		Message:  cmp.Or(detail.Get("message").Str, detail.Get("error").Str, detail.Get("detail").Str, body),
		Overflow: overflow.MatchString(text.Head(body, maxErrorBytes)),
	}
	// OpenRouter's own message is only "Provider returned error".
	if raw := detail.Get("metadata.raw").Str; raw != "" {
		e.Message += ": " + raw
	}
	for _, entry := range detail.Get("details").Array() {
		if delay, err := time.ParseDuration(entry.Get("retryDelay").Str); err == nil {
			e.RetryAfter = max(delay, 0)
		}
	}
	return e, detail
}

func retryable(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusConflict ||
		status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

func retryAfter(h http.Header) time.Duration {
	for _, value := range []string{h.Get("Retry-After-Ms") + "ms", h.Get("Retry-After") + "s"} {
		if d, err := time.ParseDuration(value); err == nil && d > 0 {
			return d
		}
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
