package request

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/stretto/stretto"
)

// verdict is what a failure before any output says about the request.
type verdict int

const (
	unrelated verdict = iota // an outage, a rate limit, a key, credit, or no error of the vendor's
	refused
	doubtful // a refusal or an outage
)

const statusOverloaded = 529

var (
	aboutAccount = regexp.MustCompile(`(?i)credit balance|insufficient.(quota|credit|fund|balance)|(invalid|incorrect|missing).(x-)?api.key|api.key.(is.)?(not valid|invalid|expired)`)
	aboutLoad    = regexp.MustCompile(`(?i)overloaded|rate.limit`)

	// Wordings choose only what is tried first.
	aboutReasoning = regexp.MustCompile(`(?i)signature|thinking|encrypted|reasoning.(item|content)`)
	aboutExtras    = regexp.MustCompile(`(?i)cache.control|reasoning.summar|response.format|output.(config|format)|json.schema|(unknown|unsupported|unrecognized) (parameter|field|request argument)`)
	aboutMedia     = regexp.MustCompile(`(?i)image|vision|multimodal|media|pdf|document|(request|payload|entity|body).too.large`)
	aboutTools     = regexp.MustCompile(`(?i)schema|\btools\b|function`)
	aboutLength    = regexp.MustCompile(`(?i)token limit|context (window|length|size)|too long|too many tokens`)
)

func judge(err error) verdict {
	e, ok := errors.AsType[*stretto.ModelError](err)
	switch {
	case !ok || e.Unreachable || aboutAccount.MatchString(e.Message):
		return unrelated
	case e.Overflow:
		return refused
	}
	switch e.Status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusServiceUnavailable, http.StatusGatewayTimeout, statusOverloaded:
		return unrelated
	}
	switch {
	case !e.Retryable:
		return refused
	case e.RetryAfter > 0 || e.Status != 0 && e.Status < http.StatusInternalServerError || aboutLoad.MatchString(e.Message):
		return unrelated
	}
	return doubtful
}
