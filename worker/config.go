package worker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/quantity"
)

// Config is a worker's settings from the environment.
type Config struct {
	Agents           string // STRETTO_AGENTS: the agents file
	DataDir          string // STRETTO_DATA_DIR; default .stretto
	Store            string // STRETTO_STORE: a postgres:// URL or a SQLite file
	StoreListenURL   string // STRETTO_STORE_LISTEN_URL: for postgres.Options.ListenURL
	TaskQueue        string // STRETTO_TASK_QUEUE; default stretto
	SearchAttributes bool   // STRETTO_SEARCH_ATTRIBUTES
	// Limits has those that are set, each from its name in the agents file:
	// STRETTO_OFFLOAD_AFTER, STRETTO_SUBAGENTS_MAX_DEPTH and so on.
	Limits stretto.Limits
}

// LoadConfig reads the STRETTO_ variables. An empty one counts as unset.
func LoadConfig() (Config, error) {
	c := Config{
		Agents: os.Getenv("STRETTO_AGENTS"), DataDir: cmp.Or(os.Getenv("STRETTO_DATA_DIR"), ".stretto"),
		Store: os.Getenv("STRETTO_STORE"), StoreListenURL: os.Getenv("STRETTO_STORE_LISTEN_URL"),
		TaskQueue: cmp.Or(os.Getenv("STRETTO_TASK_QUEUE"), protocol.DefaultTaskQueue),
	}
	var err error
	if c.SearchAttributes, err = parseSwitch("STRETTO_SEARCH_ATTRIBUTES", cmp.Or(os.Getenv("STRETTO_SEARCH_ATTRIBUTES"), "false")); err != nil {
		return Config{}, err
	}
	if err := loadLimits("STRETTO", reflect.ValueOf(&c.Limits).Elem()); err != nil {
		return Config{}, err
	}
	return c, c.Limits.Validate()
}

// loadLimits sets each field of limits from the variable that is named after its JSON name.
func loadLimits(prefix string, limits reflect.Value) error {
	for field, limit := range limits.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		variable := prefix + "_" + strings.ToUpper(name)
		if limit.Kind() == reflect.Struct {
			if err := loadLimits(variable, limit); err != nil {
				return err
			}
		} else if s := os.Getenv(variable); s != "" && limit.Kind() == reflect.Pointer {
			on, err := parseSwitch(variable, s)
			if err != nil {
				return err
			}
			limit.Set(reflect.ValueOf(&on))
		} else if s != "" {
			n, err := parseLimit(strings.ToLower(s), field.Type, name)
			if err != nil {
				return fmt.Errorf("%s: %q %w", variable, s, err)
			}
			limit.SetInt(n)
		}
	}
	return nil
}

func parseLimit(s string, t reflect.Type, name string) (int64, error) {
	if name == "offload_after" && s == "never" {
		return int64(stretto.Never), nil
	}
	n, err := quantity.Limit(s, t, name)
	if err == nil && n < 1 {
		return 0, errors.New("is not above zero; unset it for the default")
	}
	return n, err
}

func parseSwitch(variable, s string) (bool, error) {
	on, err := strconv.ParseBool(s)
	if err != nil {
		return false, fmt.Errorf("%s: %q is not true or false", variable, s)
	}
	return on, nil
}
