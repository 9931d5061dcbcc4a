// Package results summarises, prints and saves what a benchmark has measured.
package results

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Report is one run of one benchmark.
type Report struct {
	Benchmark string            `json:"benchmark"`
	Date      time.Time         `json:"date"`
	Machine   Machine           `json:"machine"`
	Flags     map[string]string `json:"flags"`
	Plays     []Play            `json:"workloads,omitempty"`
	Measures  []Measure         `json:"measures"`
	Targets   []Target          `json:"targets"`
	Notes     []string          `json:"notes,omitempty"`
}

// Machine is where a benchmark ran.
type Machine struct {
	CPU   string `json:"cpu"`
	Cores int    `json:"cores"`
	OS    string `json:"os"`
	Go    string `json:"go"`
}

// Measure is one quantity, sampled.
type Measure struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
	Summary
}

// Target is a figure held against its limit.
type Target struct {
	Name     string  `json:"name"`
	Value    float64 `json:"value"`
	Relation string  `json:"relation"`
	Limit    float64 `json:"limit"`
	Met      bool    `json:"met"`
}

// Play is one runtime's times on one workload, from send to answer.
type Play struct {
	Workload string    `json:"workload"`
	Runtime  string    `json:"runtime"`
	Ideal    float64   `json:"ideal_ms,omitempty"` // zero for a live model, which keeps its own time
	Times    []float64 `json:"times_ms"`
}

// Median is in milliseconds.
func (p Play) Median() float64 { return Summarize(p.Times).Median }

// Ratio is the median over the ideal.
func (p Play) Ratio() float64 { return p.Median() / p.Ideal }

// New starts a report on this machine.
func New(benchmark string) *Report {
	machine := Machine{CPU: "unknown CPU", Cores: runtime.GOMAXPROCS(0), OS: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			machine.CPU = strings.TrimSpace(value)
		}
	}
	return &Report{Benchmark: benchmark, Date: time.Now().UTC().Truncate(time.Second), Machine: machine, Flags: map[string]string{}}
}

// Add records a quantity.
func (r *Report) Add(name, unit string, samples ...float64) Summary {
	s := Summarize(samples)
	r.Measures = append(r.Measures, Measure{name, unit, s})
	return s
}

// AtMost records a target that is an upper limit.
func (r *Report) AtMost(name string, value, limit float64) {
	r.Targets = append(r.Targets, Target{name, value, "<=", limit, value <= limit})
}

// Below is [Report.AtMost] where a tie misses.
func (r *Report) Below(name string, value, limit float64) {
	r.Targets = append(r.Targets, Target{name, value, "<", limit, value < limit})
}

// AtLeast records a target that is a lower limit.
func (r *Report) AtLeast(name string, value, limit float64) {
	r.Targets = append(r.Targets, Target{name, value, ">=", limit, value >= limit})
}

// Note records what a reader needs to know about the figures.
func (r *Report) Note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Axes lists the workloads and the runtimes that were played, in order.
func (r *Report) Axes() (workloads, runtimes []string) {
	for _, p := range r.Plays {
		if !slices.Contains(workloads, p.Workload) {
			workloads = append(workloads, p.Workload)
		}
		if !slices.Contains(runtimes, p.Runtime) {
			runtimes = append(runtimes, p.Runtime)
		}
	}
	return workloads, runtimes
}

// Play finds a runtime's times on a workload.
func (r *Report) Play(workload, runtime string) (Play, bool) {
	for _, p := range r.Plays {
		if p.Workload == workload && p.Runtime == runtime && len(p.Times) > 0 {
			return p, true
		}
	}
	return Play{}, false
}

// Print writes the report as tables.
func (r *Report) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	m := r.Machine
	fmt.Fprintf(w, "%s on %s, %d cores, %s, %s, %s\n", r.Benchmark, m.CPU, m.Cores, m.OS, m.Go, r.Date.Format(time.DateOnly))
	r.printPlays(w)
	if len(r.Measures) > 0 {
		fmt.Fprint(w, "\nmeasure\tunit\tn\tmedian\tmin\tp25\tp75\tp99\tmax\n")
	}
	for _, m := range r.Measures {
		fmt.Fprintf(w, "%s\t%s\t%d", m.Name, m.Unit, m.N)
		for _, v := range []float64{m.Median, m.Min, m.P25, m.P75, m.P99, m.Max} {
			fmt.Fprint(w, "\t", number(v))
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
	for _, t := range r.Targets {
		verdict := "MISSED"
		if t.Met {
			verdict = "met"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s %s\n", verdict, t.Name, number(t.Value), t.Relation, number(t.Limit))
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "Note:", note)
	}
	return w.Flush()
}

func (r *Report) printPlays(w io.Writer) {
	workloads, runtimes := r.Axes()
	if len(workloads) == 0 {
		return
	}
	fmt.Fprintf(w, "\nms ±half the range (× ideal)\t%s\n", strings.Join(runtimes, "\t"))
	for _, workload := range workloads {
		fmt.Fprint(w, workload)
		for _, runtime := range runtimes {
			p, ok := r.Play(workload, runtime)
			if !ok {
				fmt.Fprint(w, "\t-")
				continue
			}
			s := Summarize(p.Times)
			fmt.Fprintf(w, "\t%.0f", s.Median)
			if s.N > 1 {
				fmt.Fprintf(w, " ±%.0f", (s.Max-s.Min)/2)
			}
			if p.Ideal > 0 {
				fmt.Fprintf(w, " (%.3f)", p.Ratio())
			}
		}
		fmt.Fprintln(w)
	}
}

func number(v float64) string {
	if v >= 1000 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}

// Save writes the report as JSON.
func (r *Report) Save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Load reads what [Report.Save] wrote.
func Load(path string) (*Report, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := &Report{}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s does not hold a benchmark's results: %w", path, err)
	}
	return r, nil
}
