package cli

import (
	"context"
	"io"
	"iter"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/quantity"
	"github.com/stretto/stretto/internal/sqlstore"
)

// need is how much of Temporal an operator's command uses.
type need int

const (
	// reads uses the store alone.
	reads need = iota
	// stores is reads, on a store that need not exist yet.
	stores
	// records writes a request to the store. If Temporal is down, a sweep passes it on later.
	records
	// calls needs an answer from Temporal.
	calls
	// creates is calls, on a store that need not exist yet.
	creates
)

// operator is a client for one command. It runs no worker.
type operator struct {
	*client.Client
	app *app
	db  *sqlstore.Store
}

// operate is command for one that works through a client.
func (a *app) operate(n need, use, short, example string, run func(context.Context, operator, []string) error) *cobra.Command {
	return a.command(use, short, example, func(ctx context.Context, args []string) error {
		o, err := a.connect(ctx, n)
		if err != nil {
			return err
		}
		return run(ctx, o, args)
	})
}

func (a *app) connect(ctx context.Context, n need) (o operator, err error) {
	options, err := a.temporalOptions()
	if err != nil {
		return o, err
	}
	setup := client.Options{TaskQueue: a.TaskQueue}
	exists := true
	if n == creates || n == stores {
		setup.Store, err = a.openStore(ctx)
	} else {
		setup.Store, exists, err = a.openExistingStore(ctx)
	}
	if err != nil {
		return o, err
	}
	if !exists && n == calls {
		return o, engine.Errorf(stretto.ErrNotFound, "nothing has been stored yet")
	}
	if !exists || n == reads || n == stores || n == records && options.HostPort != "" {
		if setup.Temporal, err = sdkclient.NewLazyClient(options); err != nil {
			return o, configError{err}
		}
		a.atExit(setup.Temporal.Close)
	} else {
		connected, err := a.dial(ctx, options, dialOptions{})
		if err != nil {
			return o, err
		}
		setup.Temporal = connected.Client
	}
	o = operator{app: a, db: sqlstore.Of(setup.Store)}
	o.Client, err = client.New(setup)
	return o, err
}

// confirm says what was done, unless it failed.
func (a *app) confirm(err error, format string, args ...any) error {
	if err == nil {
		a.screen.Printf(screen.Normal, format, args...)
	}
	return err
}

// done confirms a recorded request, and says whether anyone is there to act on it.
func (o operator) done(ctx context.Context, err error, conversation, format string, args ...any) error {
	if o.app.confirm(err, format, args...) == nil {
		o.warnIfUnserved(ctx, conversation)
	}
	return err
}

func (o operator) warnIfUnserved(ctx context.Context, conversation string) {
	at, err := o.db.Record(ctx, o.db.Ref(conversation))
	if workers, _ := o.db.Leases(ctx, at.Queue); err != nil || !at.Busy || len(workers) > 0 {
		return
	}
	o.app.screen.Printf(screen.Yellow, "No worker is running. The conversation goes on under `stretto serve`, `stretto worker` or `stretto chat --conversation %s`.", conversation)
}

func addJSONFlag(cmd *cobra.Command, asJSON *bool) *cobra.Command {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, one object to a line")
	return cmd
}

// printList prints items as lines of JSON or as a table.
func printList[T any](items []T, asJSON bool, header string, row func(T) []any) error {
	if asJSON {
		return printJSON(items...)
	}
	rows := make([][]any, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return view.Table(os.Stdout, header, rows)
}

func printJSON[T any](items ...T) error {
	for _, item := range items {
		if err := view.JSON(os.Stdout, item); err != nil {
			return err
		}
	}
	return nil
}

func printEvents(w io.Writer, events iter.Seq2[stretto.Event, error], asJSON bool) error {
	log := view.Log{Out: w}
	defer log.Flush()
	for e, err := range events {
		switch {
		case err != nil:
		case asJSON:
			err = view.JSON(w, e)
		default:
			log.Add(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unlessStopped is for a command that goes on until it is told to stop.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}

// durationFlag is a duration that may also be in days.
type durationFlag time.Duration

func (*durationFlag) String() string { return "" }
func (*durationFlag) Type() string   { return "duration" }

func (d *durationFlag) Set(s string) error {
	parsed, err := quantity.Duration(s)
	if err != nil || parsed < 0 {
		return usagef("write a duration with its unit, as in 90s, 12h or 30d")
	}
	*d = durationFlag(max(parsed, 1)) // zero is kept for a flag that is not given
	return nil
}

// ago is the zero time if the flag was not given.
func (d durationFlag) ago() time.Time {
	if d == 0 {
		return time.Time{}
	}
	return time.Now().Add(-time.Duration(d))
}
