package gateway

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// problem is an error as RFC 9457 writes it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

func refuse(status int, format string, args ...any) error {
	return &problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

var statuses = []struct {
	err    error
	status int
}{
	{ErrUnauthenticated, http.StatusUnauthorized},
	{ErrForbidden, http.StatusForbidden},
	{stretto.ErrInvalid, http.StatusBadRequest},
	{stretto.ErrNotFound, http.StatusNotFound},
	{stretto.ErrConflict, http.StatusConflict},
	{stretto.ErrTooLarge, http.StatusRequestEntityTooLarge},
	{stretto.ErrQueueFull, http.StatusTooManyRequests},
	{stretto.ErrUnavailable, http.StatusServiceUnavailable},
}

// statusOf returns 0 for an error that is not meant for the caller.
func statusOf(err error) int {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.Status
	}
	for _, s := range statuses {
		if errors.Is(err, s.err) {
			return s.status
		}
	}
	return 0
}

func (x *exchange) fail(err error) {
	status, detail := statusOf(err), secret.Scrub(err.Error())
	switch {
	case errors.Is(err, stretto.ErrUnavailable) && x.pinned(): // the cause names addresses
		x.log("request failed", err)
		detail = "the service is unavailable; try again, and give a message the same id"
	case status != 0:
	case x.ctx().Err() != nil:
		status, detail = http.StatusServiceUnavailable, "the request was cut short"
	default:
		x.log("request failed", err)
		status, detail = http.StatusInternalServerError, "something went wrong; the server's log has the cause"
	}
	switch status {
	case http.StatusUnauthorized:
		x.w.Header().Set("WWW-Authenticate", `Bearer realm="stretto"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		x.w.Header().Set("Retry-After", "1")
	}
	_ = x.write(status, "application/problem+json", problem{"about:blank", http.StatusText(status), status, detail}) // it always encodes
}

func (x *exchange) log(what string, err error) {
	x.opts.Logger.WarnContext(x.ctx(), "gateway: "+what,
		"method", x.r.Method, "path", secret.Scrub(x.r.URL.Path), "error", secret.Scrub(err.Error()))
}
