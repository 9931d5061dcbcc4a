package worker

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/mocks"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/strettotest"
)

// validOptions has a client that fails the test if it is used: setting up needs no server.
func validOptions(t *testing.T) Options {
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "stretto.db"))
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	model := strettotest.Model(strettotest.Sequence())
	return Options{Temporal: mocks.NewClient(t), Store: db, Agents: []stretto.Agent{
		{Name: "lead", Model: model, Subagents: []string{"researcher"}},
		{Name: "researcher", Model: model},
	}}
}

func TestNewPluginNamesWhatIsWrongWithItsOptions(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"needs Temporal":                   func(o *Options) { o.Temporal = nil },
		"and Store":                        func(o *Options) { o.Store = nil },
		"at least one agent":               func(o *Options) { o.Agents = nil },
		"is negative":                      func(o *Options) { o.Limits.MaxSteps = -1 },
		`agent "lead": a model is missing`: func(o *Options) { o.Agents[0].Model = nil },
		`agent "lead" is listed twice`:     func(o *Options) { o.Agents[1].Name = "lead" },
		`agent "lead": tool "idle"`:        func(o *Options) { o.Agents[0].Tools = []stretto.Tool{{Name: "idle"}} },
		`Agents is "researcher"`:           func(o *Options) { o.Agents[0].Subagents = []string{"researchers"} },
	} {
		opts := validOptions(t)
		change(&opts)
		_, err := NewPlugin(opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnAgentsLimitsOverrideTheDeploymentsAndThoseTheDefaults(t *testing.T) {
	opts := validOptions(t)
	opts.Limits = stretto.Limits{MaxSteps: 20, MaxWakeups: 3}
	opts.Agents[0].Limits.MaxSteps = 5
	completed, err := opts.complete()
	require.NoError(t, err)

	want := stretto.DefaultLimits()
	want.MaxSteps, want.MaxWakeups = 5, 3
	want.MaxAttempts, want.RetryFor = 0, 0 // a step has to tell that neither was set
	assert.Equal(t, want, completed.Agents[0].Limits)
	assert.Equal(t, 20, completed.Agents[1].Limits.MaxSteps)
	assert.Equal(t, stretto.Limits{MaxSteps: 5}, opts.Agents[0].Limits, "the caller's agents are left alone")
}

func TestAnAgentCannotTurnOffloadingBackOn(t *testing.T) {
	opts := validOptions(t)
	opts.Limits = stretto.Limits{OffloadAfter: stretto.Never}
	opts.Agents[0].Limits = stretto.Limits{OffloadAfter: time.Second}
	completed, err := opts.complete()
	require.NoError(t, err)
	assert.Equal(t, stretto.Never, completed.Agents[0].Limits.OffloadAfter)
}

func TestThePluginChangesOnlyWorkerOptionsThatAreUnset(t *testing.T) {
	opts := validOptions(t)
	opts.Limits.DrainTimeout = time.Minute
	plugin, err := NewPlugin(opts)
	require.NoError(t, err)
	configured := func(o sdkworker.Options) sdkworker.Options {
		require.NoError(t, plugin.ConfigureWorker(t.Context(), sdkworker.PluginConfigureWorkerOptions{WorkerOptions: &o}))
		assert.Regexp(t, `.#\w+$`, o.Identity)
		o.Identity = ""
		return o
	}

	assert.Equal(t, sdkworker.Options{WorkerStopTimeout: time.Minute, MaxEagerActivityReservationsPerWorkflowTask: new(eagerCalls)},
		configured(sdkworker.Options{}))
	own := sdkworker.Options{WorkerStopTimeout: time.Second, MaxEagerActivityReservationsPerWorkflowTask: new(1)}
	assert.Equal(t, own, configured(own))
	assert.ErrorContains(t, plugin.Ready(t.Context()), "has not started")
}

func TestTheZeroPluginRefusesAWorker(t *testing.T) {
	err := new(Plugin).ConfigureWorker(t.Context(), sdkworker.PluginConfigureWorkerOptions{WorkerOptions: &sdkworker.Options{}})
	assert.ErrorContains(t, err, "NewPlugin")
}
