package wire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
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
	overflow = regexp.MustCompile(`(?i)(prompt|input|conversation) (is )?too (long|large)|context[_ ](length|window|size)[_ ](has been )?exceeded|` +
		`maximum (context|prompt) length|input token count.*exceeds|exceed_context_size_error|request_too_large|` +
		`exceed(s|ed)? (the |this |your )?(model'?s? )?(available |maximum |max )?(context (window|size|limit|length)|(model )?token limit)|` +
		`(longer|greater|larger) than the (model's )?(maximum model|context) length|reduce the length of the (messages|prompt)|` +
		`when context (the )?overflows|prompt token count of \d+ exceeds|range of input length|prompt exceeds max length|` +
		`context window exceeds limit|too many (input|prompt) tokens`)
	// A request that is larger than a whole minute's allowance never gets through.
	overAllowance = regexp.MustCompile(`(?i)request too large for`)
	// Waiting brings no credit. Google's "exceeded your current quota" is a rate limit, and is not here.
	noCredit = regexp.MustCompile(`(?i)insufficient[_ ](quota|balance|credits?|funds)|exceeded_current_quota|credit balance|` +
		`credits (are|have been) (depleted|exhausted)|(out of|no) credits|all available credits|spend(ing)?[_ ](cap|limit)|billing_(hard_limit|not_active)|limit: 0,`)
	// Local servers answer 500 to what they will never take.
	unsupported = regexp.MustCompile(`(?i)(is|are) not supported|does not support|missing data required for image|` +
		`failed to (parse grammar|load image)|schema conversion failed|roles must alternate`)
	// The codes for what the model wrote wrong, and may write right next time.
	slip = regexp.MustCompile(`^(tool_use|output_parse|json_validate)_failed$`)
	// The types and codes that stand for a 4xx where there is no status to read.
	permanent = regexp.MustCompile(`(?i)invalid|authentication|permission|not_found|billing|bad_?request|policy|content_filter|image|unsupported|mismatch`)
	// These codes say no more than a status does.
	generic = regexp.MustCompile(`(?i)^(\d*|error|(server|api|internal|invalid_request)_error|invalid_value|rate_limit_\w+)$`)
)

// explain gives any failure its final form: named, on one line and free of credentials.
func (m *Model) explain(err error, secrets *secret.Set) *stretto.ModelError {
	out := stretto.ModelError{Message: "the request failed: " + err.Error(), Retryable: true}
	if known, ok := errors.AsType[*stretto.ModelError](err); ok {
		out = *known
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		address := "the server"
		if u, err := url.Parse(failed.URL); err == nil {
			address = u.Scheme + "://" + u.Host // the rest may hold credentials
		}
		out.Message = fmt.Sprintf("cannot reach %s (%v); check that the server is running and that the base URL is right", address, failed.Err)
		out.Unreachable = unreachable(failed)
	}
	out.Model = m.Name
	words := strings.FieldsFunc(text.Head(secrets.Scrub(out.Message), maxErrorBytes), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	out.Message = text.Clip(strings.Join(words, " "), maxMessageBytes)
	return &out
}

func unreachable(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failed, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && (failed.Op == "dial" || failed.Op == "proxyconnect")
}

func statusError(res *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // the status says enough without it
	e, detail := parseError(string(body))
	e.Status = res.StatusCode
	e.Message = cmp.Or(e.Message, http.StatusText(e.Status))
	e.Retryable = retryable(e.Status)
	if should, err := strconv.ParseBool(res.Header.Get("X-Should-Retry")); err == nil {
		e.Retryable = should
	}
	e.RetryAfter = cmp.Or(retryAfter(res.Header), e.RetryAfter)
	err := reconsider(e, detail, e.Status)
	if req := res.Request; req != nil && (e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed) { // the base URL may be wrong
		e.Message = fmt.Sprintf("%s answered: %s", &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}, e.Message)
	}
	return err
}

// StreamError reads an error that came under HTTP 200.
func StreamError(body string) error {
	e, detail := parseError(body)
	e.Message = cmp.Or(e.Message, "the server reported an error and gave no reason")
	e.Retryable = !permanent.MatchString(detail.Get("type").Str + " " + detail.Get("code").Str + " " + detail.Get("status").Str)
	status := http.StatusInternalServerError
	for _, field := range []string{"code", "status_code", "status"} {
		if n := int(detail.Get(field).Int()); n >= 400 && n < 600 {
			const cancelledByServer = 499
			status, e.Retryable = n, retryable(n) || n == cancelledByServer
		}
	}
	return reconsider(e, detail, status)
}

// reconsider lets an error's words overrule its status.
func reconsider(e *stretto.ModelError, detail gjson.Result, status int) error {
	limited := status == http.StatusTooManyRequests
	switch {
	case slip.MatchString(detail.Get("code").Str):
		e.Retryable, e.Overflow = true, false
	case e.Overflow && !limited, overAllowance.MatchString(e.Message):
		e.Retryable, e.Overflow = false, true
	case noCredit.MatchString(e.Message + " " + detail.Get("type").Str),
		status == http.StatusInternalServerError && unsupported.MatchString(e.Message):
		e.Retryable, e.Overflow = false, false
	default:
		e.Overflow = false
	}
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
	// "invalid_image" or "tools[3].parameters" may be all that says what was refused.
	for _, field := range []string{"code", "param"} {
		if more := detail.Get(field).Str; !generic.MatchString(more) && !strings.Contains(e.Message, more) {
			e.Message += " (" + more + ")"
		}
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
