// Command server runs a Temporal server in a folder, prints its address, and ends with its standard input.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/stretto/stretto/internal/embedded"
)

func main() {
	server, err := embedded.Start(context.Background(), embedded.Options{Dir: os.Args[1], NoUI: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.Address)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = server.Close()
}
