package worker

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

// loadWith loads the configuration with no STRETTO_ variables but these.
func loadWith(t *testing.T, variables map[string]string) (Config, error) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "STRETTO_") {
			t.Setenv(name, "") // so that it is restored
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	return LoadConfig()
}

// variablesOf names each limit's variable after its name in the agents file.
func variablesOf(prefix string, limits any) map[string]reflect.Value {
	variables := map[string]reflect.Value{}
	for field, value := range reflect.ValueOf(limits).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name = prefix + "_" + strings.ToUpper(name)
		if value.Kind() != reflect.Struct {
			variables[name] = value
			continue
		}
		for name, value := range variablesOf(name, value.Addr().Interface()) {
			variables[name] = value
		}
	}
	return variables
}

func TestUnsetEmptyAndUnprefixedVariablesLeaveTheDefaults(t *testing.T) {
	empty := map[string]string{
		"STRETTO_AGENTS": "", "STRETTO_DATA_DIR": "", "STRETTO_STORE": "", "STRETTO_TASK_QUEUE": "", "STRETTO_SEARCH_ATTRIBUTES": "",
	}
	for name := range variablesOf("STRETTO", &stretto.Limits{}) {
		empty[name] = ""
	}
	unprefixed := map[string]string{"TIMEOUT": "5s", "STORE": "other.db", "TASK_QUEUE": "other", "MAX_DEPTH": "9"}
	for _, variables := range []map[string]string{nil, empty, unprefixed} {
		config, err := loadWith(t, variables)
		require.NoError(t, err)
		assert.Equal(t, Config{DataDir: ".stretto", TaskQueue: "stretto"}, config)
	}
}

func TestSettingsComeFromTheirVariables(t *testing.T) {
	config, err := loadWith(t, map[string]string{
		"STRETTO_AGENTS": "team.yaml", "STRETTO_DATA_DIR": "data", "STRETTO_STORE": "team.db",
		"STRETTO_TASK_QUEUE": "agents", "STRETTO_SEARCH_ATTRIBUTES": "true", "STRETTO_OFFLOAD_AFTER": "Never",
		"STRETTO_MAX_MESSAGE_BYTES": "2MiB", "STRETTO_TIMEOUT": "1d 12h",
	})
	require.NoError(t, err)
	assert.Equal(t, Config{
		Agents: "team.yaml", DataDir: "data", Store: "team.db", TaskQueue: "agents", SearchAttributes: true,
		Limits: stretto.Limits{OffloadAfter: stretto.Never, MaxMessageBytes: 2 << 20, Timeout: 36 * time.Hour},
	}, config)
}

func TestEveryLimitHasAVariable(t *testing.T) {
	var want stretto.Limits
	variables := map[string]string{}
	for name, field := range variablesOf("STRETTO", &want) {
		if field.Kind() == reflect.Pointer {
			field.Set(reflect.ValueOf(new(false)))
			variables[name] = "false"
			continue
		}
		n := int64(len(variables) + 2) // all differ, so that two cannot be swapped unnoticed
		if field.Type() == reflect.TypeFor[time.Duration]() {
			n *= int64(time.Second)
		}
		field.SetInt(n)
		variables[name] = fmt.Sprint(field.Interface())
	}
	config, err := loadWith(t, variables)
	require.NoError(t, err)
	assert.Equal(t, want, config.Limits)
}

func TestABadValueIsReportedWithItsVariable(t *testing.T) {
	for _, c := range []struct{ name, value, advice string }{
		{"STRETTO_TIMEOUT", "30", "has no unit"},
		{"STRETTO_TIMEOUT", "never", "not a duration"},
		{"STRETTO_TIMEOUT", "0s", "above zero"},
		{"STRETTO_OFFLOAD_AFTER", "-1ms", "above zero"},
		{"STRETTO_SUBAGENTS_RUN_TIMEOUT", "soon", "not a duration"},
		{"STRETTO_MAX_STEPS", "0", "above zero"},
		{"STRETTO_MAX_STEPS", "-3", "above zero"},
		{"STRETTO_MAX_TOKENS", "99999999999999999999", "too large"},
		{"STRETTO_MAX_RESULT_BYTES", "3 K", "not a size"},
		{"STRETTO_SUBAGENTS_MAX_DEPTH", "1.5", "whole number"},
		{"STRETTO_SEARCH_ATTRIBUTES", "maybe", "true or false"},
	} {
		_, err := loadWith(t, map[string]string{c.name: c.value})
		assert.ErrorContains(t, err, fmt.Sprintf("%s: %q", c.name, c.value))
		assert.ErrorContains(t, err, c.advice)
	}
}

func TestALimitOutOfRangeIsRefused(t *testing.T) {
	_, err := loadWith(t, map[string]string{"STRETTO_DEAD_WORKER_TIMEOUT": "1s"})
	require.ErrorContains(t, err, "at least 2s")
}
