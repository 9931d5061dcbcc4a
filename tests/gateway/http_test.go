package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
)

// caller makes requests of a gateway. A path that does not start with a slash
// is under /v1/conversations/.
type caller struct {
	t      *testing.T
	url    string
	header []string
}

// serve mounts a gateway under a prefix, as a team's server would.
func (s *stack) serve(t *testing.T, opts gateway.Options, configure ...func(*httptest.Server)) caller {
	mux := http.NewServeMux()
	mux.Handle("/agents/", gateway.New(s.Client, opts))
	server := httptest.NewUnstartedServer(mux)
	for _, fn := range configure {
		fn(server)
	}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return caller{t: t, url: server.URL + "/agents"}
}

func (c caller) in(t *testing.T) caller {
	c.t = t
	return c
}

func (c caller) with(name, value string) caller {
	c.header = append([]string{name, value}, c.header...)
	return c
}

func (c caller) open(method, path string, body io.Reader) *http.Response {
	c.t.Helper()
	if !strings.HasPrefix(path, "/") {
		path = "/v1/conversations/" + path
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	require.NoError(c.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d sends it
	for i := 0; i < len(c.header); i += 2 {
		r.Header.Set(c.header[i], c.header[i+1])
	}
	r.Host = r.Header.Get("Host")
	resp, err := http.DefaultClient.Do(r)
	require.NoError(c.t, err)
	return resp
}

// want requires a status and returns the body. An error must be a problem that says why.
func (c caller) want(status int, method, path, body string) string {
	c.t.Helper()
	resp := c.open(method, path, strings.NewReader(body))
	defer resp.Body.Close()
	require.NotEqual(c.t, "text/event-stream", resp.Header.Get("Content-Type"), "%s %s", method, path)
	data, err := io.ReadAll(resp.Body)
	require.NoError(c.t, err)
	require.Equal(c.t, status, resp.StatusCode, "%s %s: %.300s", method, path, data)
	if status >= 400 {
		require.Equal(c.t, "application/problem+json", resp.Header.Get("Content-Type"))
		problem := parse[struct {
			Status        int
			Title, Detail string
		}](c.t, string(data))
		require.Equal(c.t, status, problem.Status)
		require.Equal(c.t, http.StatusText(status), problem.Title)
		require.NotEmpty(c.t, problem.Detail)
	}
	return string(data)
}

func parse[T any](t *testing.T, data string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(data), &v))
	return v
}

func get[T any](c caller, path string) T {
	c.t.Helper()
	return parse[T](c.t, c.want(200, "GET", path, ""))
}

func (c caller) say(conversation, text string) string {
	c.t.Helper()
	return c.want(202, "POST", conversation+"/messages", `{"text":`+strconv.Quote(text)+`}`)
}

func (c caller) listed(query string) (ids []string) {
	c.t.Helper()
	for _, conversation := range get[client.ConversationList](c, "/v1/conversations"+query).Conversations {
		ids = append(ids, conversation.ID)
	}
	return ids
}

// stream reads server-sent events.
type stream struct {
	t    *testing.T
	body io.ReadCloser
	*bufio.Reader
}

func (c caller) follow(path string) stream {
	c.t.Helper()
	resp := c.open("GET", path, nil)
	c.t.Cleanup(func() { resp.Body.Close() })
	require.Equal(c.t, 200, resp.StatusCode, path)
	require.Equal(c.t, "text/event-stream", resp.Header.Get("Content-Type"))
	return stream{c.t, resp.Body, bufio.NewReader(resp.Body)}
}

func (s stream) next() stretto.Event {
	s.t.Helper()
	fields := map[string]string{}
	for {
		line, err := s.ReadString('\n')
		require.NoError(s.t, err)
		if line == "\n" && fields["data"] != "" {
			e := parse[stretto.Event](s.t, fields["data"])
			require.Equal(s.t, strconv.FormatInt(e.Seq, 10), fields["id"])
			require.EqualValues(s.t, e.Type, fields["event"])
			return e
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

// through returns the events up to and including the next one of a type.
func (s stream) through(kind stretto.EventType) (events []stretto.Event) {
	s.t.Helper()
	for len(events) == 0 || events[len(events)-1].Type != kind {
		events = append(events, s.next())
	}
	return events
}

func (s stream) until(kind stretto.EventType) stretto.Event {
	s.t.Helper()
	events := s.through(kind)
	return events[len(events)-1]
}

// run sends a message to a new conversation, and follows it.
func (c caller) run(conversation, text string) stream {
	c.t.Helper()
	c.say(conversation, text)
	return c.follow(conversation + "/events")
}
