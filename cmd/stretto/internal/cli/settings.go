package cli

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/kelseyhightower/envconfig"
	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/worker"
)

// settings are the flags, and after load the environment beneath them.
type settings struct {
	worker.Config
	own

	address, namespace string // of Temporal
	model, dispatch    string
	agentsFlag         bool
	level              slog.Level
}

// own holds the variables that only the command reads. They are strings, so
// that an empty one counts as unset, and have no envconfig tag, which would
// also read the name without its prefix.
type own struct {
	Listen         string
	Token          string
	AllowedHosts   string `split_words:"true"`
	AllowedOrigins string `split_words:"true"`
	TemporalUI     string `split_words:"true"`
	HealthListen   string `split_words:"true"`
	EmbeddedPort   string `split_words:"true"`
	EmbeddedUIPort string `split_words:"true"`
	StoreKey       string `split_words:"true"`
	LogLevel       string `split_words:"true"`
	LogFormat      string `split_words:"true"`
	Deployment     string
	BuildID        string `split_words:"true"`
	Versioning     string
}

func (s *settings) addFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&s.DataDir, "data-dir", "", "data `folder` (STRETTO_DATA_DIR; default .stretto)")
	f.StringVar(&s.Store, "store", "", "a postgres:// `URL` or a SQLite file (STRETTO_STORE; default in the data folder)")
	f.StringVar(&s.TaskQueue, "task-queue", "", "task `queue` (STRETTO_TASK_QUEUE; default stretto)")
	f.StringVar(&s.address, "address", "", "Temporal's `host:port` (TEMPORAL_ADDRESS; default the embedded server)")
	f.StringVar(&s.namespace, "namespace", "", "Temporal `namespace` (TEMPORAL_NAMESPACE)")
	f.StringVar(&s.LogLevel, "log-level", "", "`level`: debug, info, warn or error (STRETTO_LOG_LEVEL)")
}

func (s *settings) addAgentFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.Agents, "agents", "", "agents `file` (STRETTO_AGENTS; default agents.yaml, if it exists)")
	f.StringVar(&s.model, "model", "", "use this `PROVIDER/MODEL` for every agent")
	f.StringVar(&s.dispatch, "dispatch", "", "use this `mode` for every agent: eager, parallel or sequential")
}

func (s *settings) load() error {
	config, err := worker.LoadConfig()
	if err != nil {
		return err
	}
	var env own
	if err := envconfig.Process("stretto", &env); err != nil {
		return err
	}
	s.agentsFlag = s.Agents != ""
	s.Config = worker.Config{
		Agents: cmp.Or(s.Agents, config.Agents), DataDir: cmp.Or(s.DataDir, config.DataDir, ".stretto"), Store: cmp.Or(s.Store, config.Store),
		TaskQueue:      cmp.Or(s.TaskQueue, config.TaskQueue, protocol.DefaultTaskQueue),
		StoreListenURL: config.StoreListenURL, SearchAttributes: config.SearchAttributes, Limits: config.Limits,
	}
	env.Listen, env.HealthListen = cmp.Or(s.Listen, env.Listen, "127.0.0.1:8420"), cmp.Or(s.HealthListen, env.HealthListen)
	env.Deployment, env.BuildID = cmp.Or(s.Deployment, env.Deployment), cmp.Or(s.BuildID, env.BuildID)
	env.Versioning, env.LogLevel = cmp.Or(s.Versioning, env.Versioning), cmp.Or(s.LogLevel, env.LogLevel)
	env.Token = strings.TrimSpace(env.Token)
	s.own = env
	secret.Register(s.Token)

	if s.LogLevel != "" && s.level.UnmarshalText([]byte(s.LogLevel)) != nil {
		return fmt.Errorf("log level %q is not debug, info, warn or error", s.LogLevel)
	}
	if s.LogFormat != "" && s.LogFormat != "text" && s.LogFormat != "json" {
		return fmt.Errorf("STRETTO_LOG_FORMAT is %q, not text or json", s.LogFormat)
	}
	switch stretto.Dispatch(s.dispatch) {
	case "", stretto.Eager, stretto.Parallel, stretto.Sequential:
	default:
		return fmt.Errorf("--dispatch is %q, not eager, parallel or sequential", s.dispatch)
	}
	// The file tools keep out of the folder that this variable names.
	return os.Setenv("STRETTO_DATA_DIR", s.DataDir)
}

// quiet is above every level.
const quiet = slog.LevelError + 1

// logger logs from the level that was asked for, or else from the usual one.
func (a *app) logger(usual slog.Level) *slog.Logger {
	if a.LogLevel != "" {
		usual = a.level
	}
	return a.loggerAt(usual)
}

// chattyLogger is for Temporal's own log, which is only opened up at level debug.
func (a *app) chattyLogger(usual slog.Level) *slog.Logger {
	switch {
	case a.LogLevel == "":
		return a.loggerAt(usual)
	case a.level <= slog.LevelDebug:
		return a.loggerAt(slog.LevelInfo)
	}
	return a.loggerAt(max(a.level, slog.LevelWarn))
}

func (a *app) loggerAt(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if a.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(scrubbed{a.screen}, options))
	}
	return slog.New(slog.NewTextHandler(scrubbed{a.screen}, options))
}

// scrubbed relies on slog writing each record whole.
type scrubbed struct{ io.Writer }

func (s scrubbed) Write(p []byte) (int, error) {
	_, err := io.WriteString(s.Writer, secret.Environment.Scrub(string(p)))
	return len(p), err
}

// scopeFlag collects --scope NAME=VALUE.
type scopeFlag struct{ scope *stretto.Scope }

func addScopeFlag(cmd *cobra.Command, scope *stretto.Scope, usage string) {
	cmd.Flags().Var(scopeFlag{scope}, "scope", usage+" (repeatable)")
}

func (scopeFlag) String() string { return "" }
func (scopeFlag) Type() string   { return "NAME=VALUE" }

func (f scopeFlag) Set(pair string) error {
	name, value, ok := strings.Cut(pair, "=")
	if !ok || name == "" {
		return fmt.Errorf("write it as NAME=VALUE, as in tenant=acme")
	}
	if _, twice := (*f.scope)[name]; twice {
		return fmt.Errorf("%s is given twice", name)
	}
	if *f.scope == nil {
		*f.scope = stretto.Scope{}
	}
	(*f.scope)[name] = value
	return nil
}
