// Bench measures Stretto through its real client, server, store and adapter.
//
//	go run ./bench NAME [flags]
//
// It prints medians and spread, each baseline from the same run, and whether
// each target was met. A missed target is a result: only a run that could not
// be measured exits with an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto/bench/internal/chart"
	"github.com/stretto/stretto/bench/internal/results"
)

// A command declares its flags, and returns what to run once they are parsed.
type command struct {
	name, about string // one with no about is for the program's own child processes
	declare     func(*flag.FlagSet) func(context.Context) error
}

var commands = []command{
	{"workloads", "16 workloads from send to answer, by dispatch mode and against other runtimes", benchmark(5, workloads)},
	{"distant", "four dependent reads with Temporal far away, against other runtimes", benchmark(5, distant)},
	{"trips", "round trips to a distant PostgreSQL in each hop of that turn", benchmark(5, trips)},
	{"hops", "seal to tool start, and last result to next request", benchmark(20, hops)},
	{"latency", "token to reader, and cancel to context done", benchmark(5, latency)},
	{"frontends", "token to the AI SDK's and AG-UI's clients, against a reader of the events", benchmark(4, frontends)},
	{"throughput", "turns per second when saturated", benchmark(3, throughput)},
	{"streams", "token to reader, and notifications, with many streams on PostgreSQL", benchmark(3, streams)},
	{"actions", "what a turn, and a minute of streaming, ask of Temporal", benchmark(3, actions)},
	{"recovery", "how soon a turn goes on after its worker is killed or frozen", benchmark(3, recovery)},
	{"burst", "many sends at once, and the outcomes of their writes", benchmark(1, burst)},
	{"fairness", "one tenant's turn behind another's burst, and what admitting turns costs", benchmark(1, fairness)},
	{"capacity", "many turns streaming, and many waiting on approval", benchmark(1, capacity)},
	{"scaling", "steps, turns and calls at 1× and 10×", benchmark(3, scaling)},
	{"fork", "a fork of 100 and of 1,000 turns", benchmark(5, fork)},
	{"console", "opening a conversation in Chromium, at 1× and 10× the turns", benchmark(7, console)},
	{"followers", "saturated turns with a webhook and without, and its lag", benchmark(3, followers)},
	{"idle", "an idle follower among 100 and 100,000 conversations", benchmark(3, idleFollower)},
	{"coldstart", "the built `stretto run` in an empty data folder", benchmark(10, coldstart)},
	{"chart", "draw the results of workloads as SVG", drawChart},
	{"model", "serve the workloads' scripted model, to try another runtime or -live on it", serveModel},
	{childServer, "", serveTemporal},
	{childWorker, "", serveWorker},
	{childSleeper, "", serveSleeper},
}

func main() {
	sdkworker.SetBinaryChecksum("bench") // or the first worker hashes this large binary
	for _, c := range commands {
		if len(os.Args) > 1 && os.Args[1] == c.name {
			if err := c.run(os.Args[2:]); err != nil {
				fmt.Fprintf(os.Stderr, "bench %s: %v\n", c.name, err)
				os.Exit(1)
			}
			return
		}
	}
	fmt.Fprint(os.Stderr, "Usage: go run ./bench NAME [flags]; -h lists a benchmark's flags.\n\n")
	for _, c := range commands {
		if c.about != "" {
			fmt.Fprintf(os.Stderr, "  %-11s %s\n", c.name, c.about)
		}
	}
	os.Exit(2)
}

func (c command) run(args []string) error {
	flags := flag.NewFlagSet(c.name, flag.ExitOnError)
	run := c.declare(flags)
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; -h lists the flags", flags.Arg(0))
	}
	var err error
	flags.VisitAll(func(f *flag.Flag) { // every number is a count or a length of time
		switch v := f.Value.(flag.Getter).Get().(type) {
		case int:
			if v < 1 {
				err = fmt.Errorf("-%s must be at least 1", f.Name)
			}
		case time.Duration:
			if v <= 0 {
				err = fmt.Errorf("-%s must be above zero", f.Name)
			}
		}
	})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt does not wait for the clean-up
	return run(ctx)
}

// run is one run of a benchmark.
type run struct {
	*results.Report
	repeat int
	store  string
}

// onlyPostgres is the store of a benchmark that has no meaning on another.
func (r *run) onlyPostgres() string {
	r.Flags["store"] = onPostgres
	return onPostgres
}

type measure func(context.Context, *run) error

// benchmark adds what all benchmarks share: the common flags, the profile and the report.
func benchmark(repeat int, declare func(*flag.FlagSet) measure) func(*flag.FlagSet) func(context.Context) error {
	return func(flags *flag.FlagSet) func(context.Context) error {
		r := &run{Report: results.New(flags.Name())}
		flags.IntVar(&r.repeat, "repeat", repeat, "how many times to measure")
		flags.StringVar(&r.store, "store", onSQLite, "sqlite, with Temporal in this process; or postgres, with Temporal in another")
		profile := flags.String("cpuprofile", "", "write this process's CPU profile to `file`")
		save := flags.String("json", "", "write the results to `file`")
		timeout := flags.Duration("timeout", time.Hour, "give up after this long")
		measure := declare(flags)

		return func(ctx context.Context) error {
			if r.store != onSQLite && r.store != onPostgres {
				return fmt.Errorf("-store is %q, not sqlite or postgres", r.store)
			}
			flags.VisitAll(func(f *flag.Flag) {
				if kind, _ := flag.UnquoteUsage(f); kind != "file" && kind != "folder" && kind != "url" { // results get published
					r.Flags[f.Name] = f.Value.String()
				}
			})
			if *profile != "" {
				f, err := os.Create(*profile)
				if err != nil {
					return err
				}
				defer f.Close()
				if err := pprof.StartCPUProfile(f); err != nil {
					return err
				}
				defer pprof.StopCPUProfile()
			}
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			if err := measure(ctx, r); err != nil {
				return err
			}
			if err := r.Print(os.Stdout); err != nil || *save == "" {
				return err
			}
			return r.Save(*save)
		}
	}
}

func drawChart(flags *flag.FlagSet) func(context.Context) error {
	from := flags.String("json", "", "the `file` that workloads -json wrote")
	to := flags.String("o", "workloads.svg", "the `file` to write")
	return func(context.Context) error {
		if *from == "" {
			return errors.New("name the results of workloads with -json FILE")
		}
		report, err := results.Load(*from)
		if err != nil {
			return err
		}
		svg, err := chart.Draw(report)
		if err != nil {
			return err
		}
		return os.WriteFile(*to, svg, 0o644)
	}
}
