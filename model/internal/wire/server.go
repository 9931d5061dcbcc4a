package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const (
	windowWait     = 3 * time.Second // for the caller; the question may take longer
	windowTimeout  = 2 * time.Minute // Ollama abandons a load when its client leaves
	windowLifetime = time.Minute
	maxAnswerBytes = 4 << 20
)

// serverKind is a local server that can tell its context window.
type serverKind struct {
	// name matches a provider's name, a Server header or a fingerprint.
	name   *regexp.Regexp
	window func(*Server, context.Context) int64
}

var llamaCpp = &serverKind{regexp.MustCompile(`(?i)llama[-_. ]?(cpp|server)|^b\d+-[0-9a-f]{7,}$`), func(s *Server, ctx context.Context) int64 {
	return s.ask(ctx, "/props?model="+url.QueryEscape(s.model), nil).Get("default_generation_settings.n_ctx").Int()
}}

var serverKinds = []*serverKind{
	{regexp.MustCompile(`(?i)ollama`), (*Server).ollamaWindow},
	llamaCpp,
	{regexp.MustCompile(`(?i)vllm`), func(s *Server, ctx context.Context) int64 {
		return s.entry(s.ask(ctx, "/v1/models", nil).Get("data"), "id").Get("max_model_len").Int()
	}},
	{regexp.MustCompile(`(?i)lm[-_. ]?studio`), func(s *Server, ctx context.Context) int64 {
		return s.entry(s.ask(ctx, "/api/v0/models", nil).Get("data"), "id").Get("loaded_context_length").Int()
	}},
}

// Server is what is known of the server at a base URL. It is asked nothing
// until its kind is known. The zero Server, the vendor's own, never has one.
type Server struct {
	root, model string
	header      http.Header
	client      http.Client
	kind        atomic.Pointer[serverKind]

	mu       sync.Mutex
	answered bool // it has taken a model request
	window   int
	expires  time.Time
	asking   context.Context // done once the answer is in, or no longer worth waiting for
}

// NewServer returns the server at baseURL, which may be empty.
func NewServer(c Config, baseURL, key string, client *http.Client) *Server {
	s := &Server{
		root: strings.TrimSuffix(strings.TrimRight(baseURL, "/"), "/v1"), model: c.Model,
		header: http.Header{}, client: *cmp.Or(client, Client),
	}
	// The credentials are for this address alone.
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if key != "" {
		s.header.Set("Authorization", "Bearer "+key)
	}
	for name, value := range c.Headers {
		s.header.Set(name, value)
	}
	s.identify(c.Provider)
	return s
}

func (s *Server) identify(name string) {
	for _, kind := range serverKinds {
		if s.root != "" && kind.name.MatchString(name) {
			s.kind.CompareAndSwap(nil, kind)
		}
	}
}

// IsLlamaCpp reports whether the server is known to be llama.cpp's.
func (s *Server) IsLlamaCpp() bool { return s.kind.Load() == llamaCpp }

// heard takes a model request's response. A server that could not tell its
// window before its first may since have started, or loaded the model.
func (s *Server) heard(res *http.Response) {
	if res == nil {
		return
	}
	s.identify(res.Header.Get("Server"))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.answered && s.window == 0 {
		s.expires = time.Time{}
	}
	s.answered = s.answered || res.StatusCode == http.StatusOK
}

// ContextWindow returns the tokens that a local server has room for, or zero.
func (m *Model) ContextWindow(ctx context.Context) int {
	s := m.Server
	if m.Err != nil || s.kind.Load() == nil {
		return 0
	}
	s.mu.Lock()
	if time.Now().After(s.expires) {
		var answered context.CancelFunc
		s.asking, answered = context.WithTimeout(context.Background(), windowWait)
		s.expires = time.Now().Add(windowTimeout)
		go s.refresh(answered)
	}
	asking := s.asking
	s.mu.Unlock()
	select {
	case <-asking.Done():
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.window
}

// refresh keeps the last window if the server cannot tell, as when it has unloaded the model.
func (s *Server) refresh(answered func()) {
	defer answered()
	ctx, cancel := context.WithTimeout(context.Background(), windowTimeout)
	defer cancel()
	window := int(max(s.kind.Load().window(s, ctx), 0))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window = cmp.Or(window, s.window)
	if !s.expires.IsZero() {
		s.expires = time.Now().Add(windowLifetime)
	}
}

// ollamaWindow loads the model, as the request that follows would: Ollama
// chooses the window only then, and cuts what does not fit without a word.
func (s *Server) ollamaWindow(ctx context.Context) int64 {
	running := s.ask(ctx, "/api/ps", nil).Get("models")
	if running.IsArray() && !s.entry(running, "name").Exists() && !strings.HasSuffix(s.model, "cloud") {
		load, _ := json.Marshal(map[string]any{"model": s.model, "stream": false}) // it always marshals
		s.ask(ctx, "/api/generate", load)
		running = s.ask(ctx, "/api/ps", nil).Get("models")
	}
	return s.entry(running, "name").Get("context_length").Int()
}

// entry finds the model in a list.
func (s *Server) entry(list gjson.Result, key string) gjson.Result {
	for _, entry := range list.Array() {
		if name := entry.Get(key).Str; strings.EqualFold(name, s.model) || strings.EqualFold(name, s.model+":latest") {
			return entry
		}
	}
	return gjson.Result{}
}

// ask gets a path, or posts a body to it. Any failure gives nothing.
func (s *Server) ask(ctx context.Context, path string, body []byte) gjson.Result {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, s.root+path, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}
	}
	req.Header = s.header.Clone()
	res, err := s.client.Do(req)
	if err != nil {
		return gjson.Result{}
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes))
	if err != nil || res.StatusCode != http.StatusOK {
		return gjson.Result{}
	}
	return gjson.ParseBytes(answer)
}
