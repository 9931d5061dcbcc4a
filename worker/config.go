package worker

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/quantity"
)

// Config is a worker's settings from the environment.
type Config struct {
	Agents           string // STRETTO_AGENTS: the agents file
	DataDir          string // STRETTO_DATA_DIR; default .stretto
	Store            string // STRETTO_STORE: a postgres:// URL or a SQLite file
	TaskQueue        string // STRETTO_TASK_QUEUE; default stretto
	SearchAttributes bool   // STRETTO_SEARCH_ATTRIBUTES
	// Limits has those that are set, each from its name in the agents file:
	// STRETTO_OFFLOAD_AFTER, STRETTO_SUBAGENTS_MAX_DEPTH and so on.
	Limits stretto.Limits
}

// environment uses split_words, not names: envconfig looks a name up without the prefix too.
type environment struct {
	Agents           string
	DataDir          string `split_words:"true"`
	Store            string
	TaskQueue        string `split_words:"true"`
	SearchAttributes flag   `split_words:"true"`

	OffloadAfter      threshold `split_words:"true"`
	Timeout           duration
	RetryFor          duration `split_words:"true"`
	MaxParallelCalls  count    `split_words:"true"`
	MaxSteps          count    `split_words:"true"`
	MaxAttempts       count    `split_words:"true"`
	MaxOutputAttempts count    `split_words:"true"`
	MaxQueuedMessages count    `split_words:"true"`
	MaxActiveTasks    count    `split_words:"true"`
	MaxWakeups        count    `split_words:"true"`
	MaxTokens         count    `split_words:"true"`
	MaxNotes          count    `split_words:"true"`
	MaxMessageBytes   size     `split_words:"true"`
	MaxArgumentBytes  size     `split_words:"true"`
	MaxResultBytes    size     `split_words:"true"`
	MaxShownBytes     size     `split_words:"true"`
	DrainTimeout      duration `split_words:"true"`
	DeadWorkerTimeout duration `split_words:"true"`
	SweepPeriod       duration `split_words:"true"`
	IdleTimeout       duration `split_words:"true"`
	HandoverTimeout   duration `split_words:"true"`
	Subagents         struct {
		MaxConcurrent            count    `split_words:"true"`
		MaxActivePerConversation count    `split_words:"true"`
		MaxDepth                 count    `split_words:"true"`
		RunTimeout               duration `split_words:"true"`
		MaxTokens                count    `split_words:"true"`
	}
}

// LoadConfig reads the STRETTO_ variables. An empty one counts as unset.
func LoadConfig() (Config, error) {
	var e environment
	if err := envconfig.Process("stretto", &e); err != nil {
		if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
			err = fmt.Errorf("%s: %q %w", bad.KeyName, bad.Value, bad.Err)
		}
		return Config{}, err
	}
	c := Config{
		Agents: e.Agents, DataDir: cmp.Or(e.DataDir, ".stretto"), Store: e.Store,
		TaskQueue: cmp.Or(e.TaskQueue, protocol.DefaultTaskQueue), SearchAttributes: bool(e.SearchAttributes),
		Limits: stretto.Limits{
			OffloadAfter: time.Duration(e.OffloadAfter), Timeout: time.Duration(e.Timeout), RetryFor: time.Duration(e.RetryFor),
			MaxParallelCalls: int(e.MaxParallelCalls), MaxSteps: int(e.MaxSteps), MaxAttempts: int(e.MaxAttempts),
			MaxOutputAttempts: int(e.MaxOutputAttempts), MaxQueuedMessages: int(e.MaxQueuedMessages),
			MaxActiveTasks: int(e.MaxActiveTasks), MaxWakeups: int(e.MaxWakeups), MaxTokens: int64(e.MaxTokens), MaxNotes: int(e.MaxNotes),
			MaxMessageBytes: int(e.MaxMessageBytes), MaxArgumentBytes: int(e.MaxArgumentBytes),
			MaxResultBytes: int(e.MaxResultBytes), MaxShownBytes: int(e.MaxShownBytes),
			DrainTimeout: time.Duration(e.DrainTimeout), DeadWorkerTimeout: time.Duration(e.DeadWorkerTimeout),
			SweepPeriod: time.Duration(e.SweepPeriod), IdleTimeout: time.Duration(e.IdleTimeout), HandoverTimeout: time.Duration(e.HandoverTimeout),
			Subagents: stretto.SubagentLimits{
				MaxConcurrent: int(e.Subagents.MaxConcurrent), MaxActivePerConversation: int(e.Subagents.MaxActivePerConversation),
				MaxDepth: int(e.Subagents.MaxDepth), RunTimeout: time.Duration(e.Subagents.RunTimeout), MaxTokens: int64(e.Subagents.MaxTokens),
			},
		},
	}
	return c, c.Limits.Validate()
}

type (
	duration  time.Duration
	threshold duration
	count     int64
	size      int64
	flag      bool
)

func (d *duration) Decode(s string) error { return positive(d, s, quantity.Duration) }
func (c *count) Decode(s string) error    { return positive(c, s, quantity.Count) }
func (z *size) Decode(s string) error     { return positive(z, s, quantity.Size) }

func positive[T ~int64](into *T, s string, parse func(string) (int64, error)) error {
	if s == "" {
		return nil
	}
	n, err := parse(strings.ToLower(s))
	if err == nil && n < 1 {
		return errors.New("is not above zero; unset it for the default")
	}
	*into = T(n)
	return err
}

func (t *threshold) Decode(s string) error {
	if strings.EqualFold(s, "never") {
		*t = threshold(stretto.Never)
		return nil
	}
	return (*duration)(t).Decode(s)
}

func (f *flag) Decode(s string) error {
	b, err := strconv.ParseBool(s)
	if s != "" && err != nil {
		return errors.New("is not true or false")
	}
	*f = flag(b)
	return nil
}
