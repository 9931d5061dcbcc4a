package tools

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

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
func result(data []byte, contentType string) stretto.Result {
	if mediaType := http.DetectContentType(data); wire.IsMedia(mediaType) {
		return stretto.Result{Text: wire.Describe(mediaType, data), Media: []stretto.Part{stretto.Media(mediaType, data)}}
	}
	text, _ := bodyText(data, contentType)
	return stretto.Result{Text: text}
}

// bodyText decodes a response's body. If that is not text, it returns a line that names its type.
func bodyText(body []byte, contentType string) (_ string, isText bool) {
	text := string(body)
	// UTF-8 is often mislabelled, and other encodings pass for it only by using control characters.
	if !utf8.Valid(body) || bytes.ContainsAny(body, "\x00\x1b") {
		encoding, _, _ := charset.DetermineEncoding(body, contentType)
		text, _ = encoding.NewDecoder().String(text) // decoders replace what they cannot read
	}
	text = strings.TrimPrefix(text, "\uFEFF")
	if !strings.ContainsRune(text, 0) && (utf8.Valid(body) || http.DetectContentType(body) != binaryType || strings.Contains(contentType, "charset")) {
		return text, true
	}
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if mediaType == "" || mediaType == binaryType || strings.HasPrefix(mediaType, "text/") {
		mediaType = http.DetectContentType(body)
	}
	return wire.Omit(mediaType, body), false
}

const binaryType = "application/octet-stream"

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
