package embedded

import (
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/server_options"
)

// serveUI serves Temporal's web UI, which is built on its first request. Its own
// Start is not used: that exits the process if the port is taken.
func serveUI(l net.Listener, frontend string, logger *slog.Logger) *http.Server {
	build := sync.OnceValues(func() (*echo.Echo, error) {
		return privateField[echo.Echo](uiserver.NewServer(server_options.WithConfigProvider(&uiconfig.Config{
			TemporalGRPCAddress: frontend,
			EnableUI:            true,
			DefaultNamespace:    Namespace,
			DisableNewsFetch:    true,
			HideLogs:            true,
			CORS:                uiconfig.CORS{CookieInsecure: true},
		})), "httpServer")
	})
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !namesLoopback(r.Host) {
				http.Error(w, "open the UI as localhost or 127.0.0.1", http.StatusForbidden)
				return
			}
			ui, err := build()
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			ui.ServeHTTP(w, r)
		}),
	}
	go server.Serve(l) //nolint:errcheck // it returns only when closed
	return server
}

// namesLoopback keeps out a web page whose own name was pointed at this
// machine: the UI has no login.
func namesLoopback(hostPort string) bool {
	name := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(name)
	return name == "localhost" || (err == nil && addr.IsLoopback())
}
