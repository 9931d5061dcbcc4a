// Stretto runs LLM agents on Temporal. Start with `stretto demo`.
package main

import (
	"os"
	_ "time/tzdata" // for schedules, on hosts without a zone database

	"github.com/stretto/stretto/cmd/stretto/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
