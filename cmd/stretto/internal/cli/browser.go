package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

const loginTimeout = 10 * time.Minute

// browser takes a person through a login. The answer arrives on a loopback
// port, or is pasted if the browser is on another machine.
type browser struct {
	*app
	open     bool
	listener net.Listener // nil if the redirect leads elsewhere
}

func (b *browser) RedirectURL(configured string) (string, error) {
	u, err := url.Parse(cmp.Or(configured, "http://127.0.0.1:0/callback"))
	if err != nil || u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return configured, err
	}
	if b.listener, err = net.Listen("tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))); err != nil {
		return "", fmt.Errorf("cannot listen at the redirect URL: %w", err)
	}
	b.atExit(func() { _ = b.listener.Close() })
	return cmp.Or(configured, "http://"+b.listener.Addr().String()+u.Path), nil
}

func (b *browser) Visit(ctx context.Context, page string) (url.Values, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout, errors.New("nobody logged in within 10 minutes"))
	defer cancel()
	state := queryOf(page).Get("state")
	answers := make(chan url.Values, 1)
	if b.listener != nil {
		server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("state") != state {
				http.Error(w, "This is not the login that Stretto is waiting for.", http.StatusBadRequest)
				return
			}
			fmt.Fprintln(w, "Stretto has the answer. Close this page, and go back to the terminal.")
			select {
			case answers <- r.URL.Query():
			default:
			}
		})}
		go func() { _ = server.Serve(b.listener) }() // it ends at the shutdown
		defer func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second) // a browser keeps spare connections
			defer cancel()
			_ = server.Shutdown(ctx)
		}()
	}
	b.screen.Printf(screen.Dim, "Log in on this page. If it ends at one that does not load, paste that one's address here.")
	fmt.Println(page)
	if b.open && b.keyboard.Interactive() {
		openPage(page)
	}
	b.keyboard.Prompt("> ")
	defer b.keyboard.Hide()
	for inputs := b.keyboard.Inputs; ; {
		select {
		case answer := <-answers:
			return answer, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case in := <-inputs:
			switch pasted := queryOf(in.Text); {
			case in.Interrupt:
				b.interrupt()
			case in.EOF && b.listener == nil:
				return nil, errors.New("no address was pasted")
			case in.EOF:
				inputs = nil
			case pasted.Get("state") == state && (pasted.Has("code") || pasted.Has("error")):
				return pasted, nil
			default:
				b.screen.Printf(screen.Yellow, "That is not the address at which this login ended.")
			}
		}
	}
}

func queryOf(address string) url.Values {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return nil
	}
	return u.Query()
}

// openPage does what it can; the address has been printed.
func openPage(page string) {
	argv := map[string][]string{"darwin": {"open"}, "windows": {"rundll32", "url.dll,FileProtocolHandler"}}[runtime.GOOS]
	if argv == nil {
		argv = []string{"xdg-open"}
	}
	go func() { _ = exec.Command(argv[0], append(argv[1:], page)...).Run() }()
}
