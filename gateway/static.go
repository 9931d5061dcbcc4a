package gateway

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/internal/text"
)

// The console builds its page from nodes, never from markup, and loads nothing
// from elsewhere. The policy holds it to that.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	//go:embed console/*.html console/*.css console/*.js console/*.svg assets/*.js
	consoleFiles embed.FS
	//go:embed openapi.yaml
	openAPI []byte
)

// The system's table of types varies, and a browser runs no module of the wrong one.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

func (x *exchange) console() error {
	// The page's URLs are relative, so its own must end in a slash.
	if u, err := url.ParseRequestURI(x.r.RequestURI); err == nil && u.Path != "" && !strings.HasSuffix(u.Path, "/") {
		x.w.Header().Set("Location", "./"+path.Base(u.EscapedPath())+"/")
		return x.done(http.StatusTemporaryRedirect, nil)
	}
	page, err := consoleFiles.ReadFile("console/index.html")
	if err != nil {
		return err
	}
	return x.file("text/html; charset=utf-8", page)
}

func (x *exchange) asset() error {
	name := x.path["file"]
	data, err := consoleFiles.ReadFile("console/" + name)
	if err != nil {
		data, err = consoleFiles.ReadFile("assets/" + name) // a vendored library
	}
	contentType := assetTypes[path.Ext(name)]
	if err != nil || contentType == "" {
		return refuse(http.StatusNotFound, "the console has no file %q", text.Clip(name, 200))
	}
	return x.file(contentType, data)
}

var openAPIAsJSON = sync.OnceValues(func() ([]byte, error) {
	var description map[string]any
	if err := yaml.Unmarshal(openAPI, &description); err != nil {
		return nil, err
	}
	return json.MarshalIndent(description, "", "  ")
})

func (x *exchange) openAPIJSON() error {
	data, err := openAPIAsJSON()
	if err != nil {
		return err
	}
	return x.file("application/json", data)
}

func (x *exchange) openAPIYAML() error { return x.file("application/yaml", openAPI) }

func (x *exchange) file(contentType string, data []byte) error {
	h, sum := x.w.Header(), sha256.Sum256(data)
	h.Set("Content-Type", contentType)
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", fmt.Sprintf(`"%x"`, sum[:12]))
	http.ServeContent(x.w, x.r, "", time.Time{}, bytes.NewReader(data))
	return nil
}
