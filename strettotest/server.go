package strettotest

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Server plays a script over HTTP, on loopback.
type Server struct {
	URL string // as in http://127.0.0.1:41234

	http *http.Server

	mu       sync.Mutex
	discard  bool
	requests []Request
	refused  []error
}

// NewServer starts a server, which the caller must close. It panics if it
// cannot listen.
func NewServer(script Script) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Sprintf("strettotest: %v", err))
	}
	s := &Server{URL: "http://" + listener.Addr().String()}
	serve := func(w http.ResponseWriter, r *http.Request) { script.serve(w, r, s.record) }
	s.http = &http.Server{Handler: http.HandlerFunc(serve), ReadHeaderTimeout: time.Minute}
	go s.http.Serve(listener) //nolint:errcheck // it returns only when closed
	return s
}

// BaseURL returns the server's address as the given API's own SDK takes it.
func (s *Server) BaseURL(api string) string {
	if api == OpenAIChat || api == OpenAIResponses {
		return s.URL + "/v1"
	}
	return s.URL
}

// Requests returns the requests that reached the script, in order of arrival.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refused returns the reason for each request that a vendor would have refused.
func (s *Server) Refused() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refused)
}

// DiscardRequests forgets the requests so far and keeps no more, so that a long
// run does not grow. Refusals are still kept.
func (s *Server) DiscardRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard, s.requests = true, nil
}

// Close stops the server and drops its connections, open streams included.
func (s *Server) Close() { _ = s.http.Close() }

func (s *Server) record(r Request, refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case refusal != nil:
		s.refused = append(s.refused, refusal)
	case !s.discard:
		s.requests = append(s.requests, r)
	}
}
