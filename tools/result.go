package tools

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/tools/internal/wire"
)

func resultLimit(n int) int {
	if n <= 0 {
		return stretto.DefaultLimits().MaxResultBytes
	}
	return n
}

func tooLarge(what string, limit int) error {
	return fmt.Errorf("%w: %s is over the limit of %d bytes", stretto.ErrTooLarge, what, limit)
}

// result is data as media if it is an image or a PDF, and otherwise as text. The
// bytes decide: a vendor refuses a whole request over one mislabelled image.
func result(data []byte) stretto.Result {
	if mediaType := http.DetectContentType(data); wire.IsMedia(mediaType) {
		return stretto.Result{Text: wire.Describe(mediaType, data), Media: []stretto.Part{stretto.Media(mediaType, data)}}
	}
	return stretto.Result{Text: validText(string(data))}
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
