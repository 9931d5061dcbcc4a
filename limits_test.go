package stretto_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

// fieldsOf returns each number among the limits under its name in the agents file.
func fieldsOf(limits any) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range reflect.ValueOf(limits).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value.CanInt() {
			fields[name] = value
		}
		if value.Kind() != reflect.Struct {
			continue
		}
		for inner, value := range fieldsOf(value.Addr().Interface()) {
			fields[name+"."+inner] = value
		}
	}
	return fields
}

func TestOrKeepsWhatIsSetAndTakesTheRestFromTheBase(t *testing.T) {
	for name := range fieldsOf(&stretto.Limits{}) {
		var own, base, want stretto.Limits
		for _, field := range fieldsOf(&base) {
			field.SetInt(7)
		}
		want = base
		fieldsOf(&own)[name].SetInt(3)
		fieldsOf(&want)[name].SetInt(3)
		assert.Equal(t, want, own.Or(base), name)
	}
}

func TestRunAheadCanBeTurnedOffOverABaseThatHasItOn(t *testing.T) {
	base := stretto.Limits{RunAhead: new(true)}
	assert.True(t, *stretto.Limits{}.Or(base).RunAhead)
	assert.False(t, *stretto.Limits{RunAhead: new(false)}.Or(base).RunAhead)
}

func TestNeverIsValidAndOutlivesTheDefault(t *testing.T) {
	limits := stretto.Limits{OffloadAfter: stretto.Never}.Or(stretto.DefaultLimits())
	require.NoError(t, limits.Validate())
	assert.Equal(t, stretto.Never, limits.OffloadAfter)
}

func TestOnlyTheTokenBudgetsHaveNoDefault(t *testing.T) {
	var unset []string
	for name, field := range fieldsOf(new(stretto.DefaultLimits())) {
		if field.IsZero() {
			unset = append(unset, name)
		}
	}
	assert.ElementsMatch(t, []string{"max_tokens", "subagents.max_tokens"}, unset)
}

func TestEveryNegativeLimitIsRefused(t *testing.T) {
	for name := range fieldsOf(&stretto.Limits{}) {
		var limits stretto.Limits
		require.NoError(t, limits.Validate())
		fieldsOf(&limits)[name].SetInt(-2)
		assert.ErrorContains(t, limits.Validate(), "limit "+name+" is negative")
	}
}

func TestADeadWorkerCannotBeNoticedInUnderTwoSeconds(t *testing.T) {
	assert.ErrorContains(t, stretto.Limits{DeadWorkerTimeout: time.Second}.Validate(), "dead_worker_timeout is 1s")
	assert.NoError(t, stretto.Limits{DeadWorkerTimeout: 2 * time.Second}.Validate())
}
