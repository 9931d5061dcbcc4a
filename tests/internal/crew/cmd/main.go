// Command cmd is a worker of package crew.
package main

import "github.com/stretto/stretto/tests/internal/crew"

func main() { crew.Main(crew.Serve) }
