package results

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSummaryTakesQuantilesByNearestRank(t *testing.T) {
	var samples []float64
	for i := 200; i > 0; i-- {
		samples = append(samples, float64(i))
	}
	assert.Equal(t, Summary{N: 200, Min: 1, P25: 50, Median: 100.5, P75: 150, P99: 198, Max: 200}, Summarize(samples))
	assert.Equal(t, 200.0, samples[0], "the samples keep their order")
	assert.Equal(t, Summary{N: 3, Min: 1, P25: 1, Median: 2, P75: 9, P99: 9, Max: 9}, Summarize([]float64{9, 1, 2}))
	assert.Equal(t, Summary{1, 7, 7, 7, 7, 7, 7}, Summarize([]float64{7}))
	assert.Zero(t, Summarize(nil))
}

func TestRatiosPairSamplesInOrder(t *testing.T) {
	assert.Equal(t, []float64{2, 0.5}, Ratios([]float64{4, 3}, []float64{2, 6}))
}

func TestATargetIsJudgedOnItsUnroundedValue(t *testing.T) {
	r := New("test")
	r.AtMost("tie", 1.015, 1.015)
	r.AtMost("over", 1.01501, 1.015)
	r.Below("level", 1, 1)
	r.AtLeast("enough", 0.7, 0.7)
	r.AtLeast("short", 0.69, 0.7)
	var out strings.Builder
	require.NoError(t, r.Print(&out))
	for _, line := range []string{"met +tie", "MISSED +over", "MISSED +level", "met +enough", "MISSED +short"} {
		assert.Regexp(t, line, out.String())
	}
}

func TestASavedReportLoadsUnchanged(t *testing.T) {
	r := New("workloads")
	r.Add("time", "ms", 1, 2, 3)
	r.Plays = []Play{{Workload: "a", Runtime: "b", Ideal: 100, Times: []float64{300, 110, 120}}}
	path := filepath.Join(t.TempDir(), "results.json")
	require.NoError(t, r.Save(path))
	loaded, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, r, loaded)
	assert.InDelta(t, 1.2, loaded.Plays[0].Ratio(), 1e-9)
}
