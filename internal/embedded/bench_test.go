package embedded

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkFirstRun is a short command's life on an empty folder.
func BenchmarkFirstRun(b *testing.B) {
	spent := map[string]time.Duration{}
	for b.Loop() {
		last := time.Now()
		lap := func(name string) {
			spent[name] += time.Since(last)
			last = time.Now()
		}
		s := mustOpen(b, Options{Dir: b.TempDir()})
		lap("start")
		c := dial(b, s.Address)
		w := work(b, c)
		result(b, execute(b, c, "", greet, "x"))
		lap("workflow")
		w.Stop()
		lap("worker-stop")
		require.NoError(b, s.Close())
		lap("close")
	}
	for name, d := range spent {
		b.ReportMetric(d.Seconds()*1000/float64(b.N), name+"-ms")
	}
}

// BenchmarkWorkflow runs a workflow of one activity.
func BenchmarkWorkflow(b *testing.B) {
	c := dial(b, mustOpen(b, Options{Dir: b.TempDir()}).Address)
	work(b, c)
	for b.Loop() {
		result(b, execute(b, c, "", greet, "x"))
	}
}
