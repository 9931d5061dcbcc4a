//go:build !race

package e2e

import (
	"context"

	"github.com/stretto/stretto/internal/embedded"
)

func startServer(dir string) (address string, stop func() error, _ error) {
	server, err := embedded.Start(context.Background(), embedded.Options{Dir: dir, NoUI: true})
	if err != nil {
		return "", nil, err
	}
	return server.Address, server.Close, nil
}
