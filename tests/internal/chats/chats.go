// Package chats stands in for Slack, Telegram and Discord on loopback, for the real adapters to talk to.
package chats

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/channel/discord"
	"github.com/stretto/stretto/channel/slack"
	"github.com/stretto/stretto/channel/telegram"
)

// The credentials that every service takes.
const (
	Token    = "42:bot-token-for-tests"
	AppToken = "xapp-token-for-tests"
)

// Platforms are the names that [Start] takes.
var Platforms = []string{"slack", "telegram", "discord"}

// The kinds of request that can be counted and interfered with.
const (
	Post   = "post"
	Edit   = "edit"
	Typing = "typing"
)

// Service is one platform, with three users, the first one's direct chat, and a group.
type Service struct {
	platform
	Name, URL     string
	Ann, Bob, Eve string
	Direct, Group channel.Place

	t       testing.TB
	mu      sync.Mutex
	changed chan struct{} // closed and replaced when there is something to deliver
	serial  int
	board   []*Shown // where the platform keeps none
	threads []channel.Place
	toasts  []string
	counts  map[string]int
	traps   map[string]func(serve func(http.ResponseWriter), w http.ResponseWriter, r *http.Request)
	limited time.Time
}

type platform interface {
	http.Handler
	// Say returns where an answer belongs.
	Say(Said) channel.Place
	Press(user string, on Shown, button int)
	// Shown lists the bot's messages, the oldest first.
	Shown(at channel.Place) []Shown
	// Unconfirmed counts what the platform would deliver again.
	Unconfirmed() int

	kind(*http.Request) string
	limit(w http.ResponseWriter) // for a second
}

// Said is a user's message.
type Said struct {
	User    string
	At      channel.Place
	Text    string
	Mention bool
	// File, if set, is attached.
	FileName string
	File     []byte
}

// Shown is a message of the bot's.
type Shown struct {
	ID      string
	At      channel.Place
	Text    string
	Buttons []string // their data
	nonce   string
}

// Start starts a platform. The test fails if the bot breaks one of its rules.
func Start(t testing.TB, name string) *Service {
	s := &Service{
		Name: name, Ann: "101", Bob: "102", Eve: "103", Direct: channel.Place{Chat: "101"}, Group: channel.Place{Chat: "500"},
		t: t, changed: make(chan struct{}), serial: 1000, counts: map[string]int{},
		traps: map[string]func(func(http.ResponseWriter), http.ResponseWriter, *http.Request){},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.URL = "http://" + server.Listener.Addr().String()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.platform = map[string]func(*Service) platform{"slack": newSlack, "telegram": newTelegram, "discord": newDiscord}[name](s)
	server.Start()
	return s
}

// Adapter returns the real adapter for a service at that address.
func Adapter(name, url, token string) (channel.Platform, error) {
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		return nil, fmt.Errorf("%q is no test's server", url)
	}
	switch name {
	case "slack":
		return slack.New(slack.Options{Token: token, AppToken: AppToken, BaseURL: url})
	case "telegram":
		return telegram.New(telegram.Options{Token: token, BaseURL: url})
	}
	return discord.New(discord.Options{Token: token, BaseURL: url})
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	kind := s.kind(r)
	s.mu.Lock()
	trap, early := s.traps[kind], time.Now().Before(s.limited)
	delete(s.traps, kind)
	s.counts[kind]++
	s.mu.Unlock()
	assert.False(s.t, early && kind != "", "a %s came before the rate limit had ended", kind)
	if trap == nil {
		s.ServeHTTP(w, r)
	} else {
		trap(func(w http.ResponseWriter) { s.ServeHTTP(w, r) }, w, r)
	}
}

func (s *Service) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// Limit answers the next request of a kind with a rate limit.
func (s *Service) Limit(kind string) {
	s.locked(func() {
		s.traps[kind] = func(_ func(http.ResponseWriter), w http.ResponseWriter, _ *http.Request) {
			s.locked(func() { s.limited = time.Now().Add(time.Second) })
			s.limit(w)
		}
	})
}

// Lose carries out the next request of a kind, and drops its connection.
func (s *Service) Lose(kind string) {
	s.locked(func() {
		s.traps[kind] = func(serve func(http.ResponseWriter), _ http.ResponseWriter, _ *http.Request) {
			serve(httptest.NewRecorder())
			panic(http.ErrAbortHandler)
		}
	})
}

// Hold carries out the next request of a kind, closes done, and never answers.
func (s *Service) Hold(kind string) (done <-chan struct{}) {
	held := make(chan struct{})
	s.locked(func() {
		s.traps[kind] = func(serve func(http.ResponseWriter), _ http.ResponseWriter, r *http.Request) {
			serve(httptest.NewRecorder())
			_, _ = io.Copy(io.Discard, r.Body) // or the client's going is not noticed
			close(held)
			<-r.Context().Done()
		}
	})
	return held
}

// Count returns how many requests of a kind there have been.
func (s *Service) Count(kind string) (n int) {
	s.locked(func() { n = s.counts[kind] })
	return n
}

// Toasts are the replies to presses of buttons.
func (s *Service) Toasts() (toasts []string) {
	s.locked(func() { toasts = slices.Clone(s.toasts) })
	return toasts
}

// Threads are those that the bot has opened.
func (s *Service) Threads() (threads []channel.Place) {
	s.locked(func() { threads = slices.Clone(s.threads) })
	return threads
}

// Texts are those of the bot's messages.
func (s *Service) Texts(at channel.Place) (texts []string) {
	for _, m := range s.Shown(at) {
		texts = append(texts, m.Text)
	}
	return texts
}

// Remove deletes a message as a moderator would, where the platform keeps none of its own.
func (s *Service) Remove(id string) { s.locked(func() { s.remove(id) }) }

// The rest of the methods need the lock, except for shown.

func (s *Service) next() int {
	s.serial++
	return s.serial
}

func (s *Service) signal() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Service) find(match func(*Shown) bool) *Shown {
	if i := slices.IndexFunc(s.board, match); i >= 0 {
		return s.board[i]
	}
	return nil
}

func (s *Service) remove(id string) {
	s.board = slices.DeleteFunc(s.board, func(m *Shown) bool { return m.ID == id })
}

func (s *Service) shown(at channel.Place) (all []Shown) {
	s.locked(func() {
		for _, m := range s.board {
			if m.At == at {
				all = append(all, *m)
			}
		}
	})
	return all
}

type object = map[string]any

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// Emulator runs a module of tests/node, for a test in a package beside that. The script prints its address.
func Emulator(t testing.TB, module, script string) (url string) {
	t.Helper()
	_, noNode := exec.LookPath("node")
	if _, err := os.Stat("../node/node_modules/" + module); err != nil || noNode != nil {
		require.NotEqual(t, "1", os.Getenv("STRETTO_TEST_STRICT"), "it needs node, and npm ci in tests/node")
		t.Skip("it needs node, and npm ci in tests/node")
	}
	cmd := exec.Command("node", "--input-type=module", "-e", script+`; process.stdin.on("end", () => process.exit()).resume()`)
	cmd.Dir, cmd.Stderr = "../node", os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err, "%s did not start", module)
	return strings.Replace(strings.TrimSpace(line), "localhost", "127.0.0.1", 1)
}

// Call posts JSON to an emulator, and decodes its reply.
func Call(t testing.TB, url, token string, body, reply any) {
	t.Helper()
	data, err := json.Marshal(body)
	require.NoError(t, err)
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(string(data)))
	require.NoError(t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	data, err = io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Contains(t, string(data), `"ok":true`, url)
	require.NoError(t, json.Unmarshal(data, reply))
}
