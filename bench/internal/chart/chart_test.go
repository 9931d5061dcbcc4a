package chart

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/bench/internal/results"
)

func TestChartIsWellFormedAndKeepsNamesAsText(t *testing.T) {
	svg, err := Draw(&results.Report{Plays: []results.Play{{Workload: "<a&b>", Runtime: "x", Ideal: 1000, Times: []float64{1020}}}})
	require.NoError(t, err)
	var picture struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(svg, &picture))
	assert.Subset(t, picture.Text, []string{"<a&b>", "1.020×"})
}

func TestAxisSpansTheRatiosAndHoldsThoseBeyondIt(t *testing.T) {
	a := newAxis(results.Summary{Min: 1.012, Max: 1.5})
	assert.Equal(t, axis{1.01, 1.03, 1.1, 1.3, 2}, a)
	assert.InDelta(t, (left+right)/2, a.x(1.1), 0.01)
	assert.InDelta(t, left, a.x(0.99), 0.01)
	assert.InDelta(t, right, a.x(50), 0.01)
}

func TestResultsWithoutAnIdealAreRefused(t *testing.T) {
	_, err := Draw(&results.Report{Plays: []results.Play{{Workload: "a", Runtime: "x", Times: []float64{1}}}})
	assert.ErrorContains(t, err, "scripted model")
}
