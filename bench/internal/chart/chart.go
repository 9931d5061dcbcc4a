// Package chart draws the workloads' results as SVG.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"math"
	"slices"
	"time"

	"github.com/stretto/stretto/bench/internal/results"
)

const (
	width, margin = 860, 24
	left, right   = 190, 820 // of the plot
	rowHeight     = 24
)

// The picture brings its own background, since a page's theme need not be the browser's.
const style = `<style>
svg{--paper:#fff;--ink:#1f2328;--dim:#59636e;--rule:#d1d9e0;--band:#f3f5f7}
@media (prefers-color-scheme:dark){svg{--paper:#0d1117;--ink:#f0f6fc;--dim:#9da7b3;--rule:#3d444d;--band:#171d26}}
text{font:13px system-ui,sans-serif;fill:var(--ink,#1f2328)}
.title{font-size:18px;font-weight:600}.bold{font-weight:600}.dim{font-size:12px;fill:var(--dim,#59636e)}
.paper{fill:var(--paper,#fff);stroke:var(--rule,#d1d9e0)}.band{fill:var(--band,#f3f5f7)}.rule{stroke:var(--rule,#d1d9e0)}
</style>`

// Marks differ in shape as well as in colour.
var marks = []string{
	`d="M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0" fill="#1f7fe0"`,
	`d="M-5-5h10v10h-10z" fill="#12a37a"`,
	`d="M0-6l6 11h-12z" fill="#8b949e"`,
	`d="M0-6l6 6l-6 6l-6-6z" fill="none" stroke="#e0730b" stroke-width="2"`,
	`d="M-5-5l10 10m0-10l-10 10" stroke="#c961b0" stroke-width="2.5"`,
}

// The axis is logarithmic in the excess over the ideal, or 1.01 and 1.02 would share a pixel.
var ticks = []float64{1.001, 1.003, 1.01, 1.03, 1.1, 1.3, 2, 4, 11}

type axis []float64

// newAxis takes the ticks that span the ratios.
func newAxis(ratios results.Summary) axis {
	from, to := 0, len(ticks)-1
	for from < to-1 && ticks[from+1] <= ratios.Min {
		from++
	}
	for to > from+1 && ticks[to-1] >= ratios.Max {
		to--
	}
	return ticks[from : to+1]
}

func (a axis) x(ratio float64) float64 {
	low, high := a[0], a[len(a)-1]
	ratio = min(max(ratio, low), high)
	return left + (right-left)*math.Log((ratio-1)/(low-1))/math.Log((high-1)/(low-1))
}

type canvas struct{ bytes.Buffer }

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x float64, y int, class, anchor, s string) {
	c.printf(`<text x="%.1f" y="%d" class="%s" text-anchor="%s">%s</text>`, x, y, class, anchor, html.EscapeString(s))
}

func (c *canvas) mark(series int, x float64, y int, title string) {
	c.printf(`<path transform="translate(%.1f %d)" %s><title>%s</title></path>`, x, y, marks[series%len(marks)], html.EscapeString(title))
}

// Draw plots time over ideal: a row for each workload, a mark for each runtime.
func Draw(r *results.Report) ([]byte, error) {
	if len(r.Plays) == 0 || slices.ContainsFunc(r.Plays, func(p results.Play) bool { return p.Ideal <= 0 || len(p.Times) == 0 }) {
		return nil, errors.New("a chart needs the results of `workloads` with the scripted model")
	}
	workloads, runtimes := r.Axes()
	var all []float64
	ratios := map[string][]float64{}
	for _, p := range r.Plays {
		all, ratios[p.Runtime] = append(all, p.Ratio()), append(ratios[p.Runtime], p.Ratio())
	}
	scale := newAxis(results.Summarize(all))
	top := 112 + 20*len(runtimes)
	bottom := top + rowHeight*len(workloads)
	height := bottom + 72

	const title = "Time from send to answer, over the ideal"
	var c canvas
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, height)
	c.printf("<title>%s</title>\n%s", title, style)
	c.printf(`<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>`, width-1, height-1)
	c.text(margin, 36, "title", "start", title)
	c.text(margin, 56, "dim", "start", "Further left is faster. At 1×, each tool starts the instant that its call is written, and nothing else takes any time.")

	c.text(440, 82, "dim", "end", "median")
	c.text(510, 82, "dim", "end", "worst")
	for i, runtime := range runtimes {
		y, s := 102+20*i, results.Summarize(ratios[runtime])
		c.mark(i, margin+6, y-4, runtime)
		c.text(margin+22, y, "", "start", runtime)
		c.text(440, y, "bold", "end", fmt.Sprintf("%.3f×", s.Median))
		c.text(510, y, "", "end", fmt.Sprintf("%.3f×", s.Max))
	}
	for row := 0; row < len(workloads); row += 2 {
		c.printf(`<rect class="band" x="%d" y="%d" width="%d" height="%d"/>`, margin-8, top+row*rowHeight, width-2*margin+16, rowHeight)
	}
	for _, tick := range scale {
		c.printf(`<path class="rule" d="M%.1f %dV%d"/>`, scale.x(tick), top, bottom+4)
		c.text(scale.x(tick), bottom+19, "", "middle", fmt.Sprintf("%g×", tick))
	}
	for row, workload := range workloads {
		y := top + row*rowHeight + rowHeight/2
		c.text(margin, y+4, "", "start", workload)
		for i, runtime := range runtimes {
			if p, ok := r.Play(workload, runtime); ok {
				c.mark(i, scale.x(p.Ratio()), y, fmt.Sprintf("%s, %s: %.3f×", workload, runtime, p.Ratio()))
			}
		}
	}
	c.text((left+right)/2, bottom+37, "dim", "middle", "The scale is logarithmic in the time above the ideal.")
	c.text(margin, height-14, "dim", "start", fmt.Sprintf("Scripted model; timings from eager-tools (MIT). %s, %d cores, %s.",
		r.Machine.CPU, r.Machine.Cores, r.Date.Format(time.DateOnly)))
	c.printf("</svg>")
	return c.Bytes(), nil
}
