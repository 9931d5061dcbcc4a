package client

import (
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/mutate"
)

func TestAnyCronExpressionIsRefusedOrFiresWhenTheLibrarySays(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for expression := range mutate.Seeded([]string{
		"0 9 * * 1-5", "*/15 0-6/2 1,15 jan-mar ?", "30 1 * * sun,7", "0 0 29 2 *", "5 4 13 * fri", "@daily", "@every 1h", "TZ=UTC 1 2 3 4 5-7", "CRON_TZ=", "0 0 29 2 ,",
	}, 5000) {
		spec, err := cronSpec(expression, "", now)
		if err != nil || spec.CronExpressions != nil {
			continue
		}
		for _, c := range spec.Calendars { // Temporal takes an empty field for a default
			require.NotZero(t, len(c.Minute)*len(c.Hour)*len(c.DayOfMonth)*len(c.Month)*len(c.DayOfWeek), expression)
		}
		fields := strings.Fields(expression)
		// The library reads */2 as a restriction of the day, which Vixie's cron does not.
		if len(fields) != 5 || strings.ContainsAny(fields[2]+fields[4], "/,") {
			continue
		}
		if library, err := cron.ParseStandard("TZ=UTC " + strings.Join(fields, " ")); err == nil && !library.Next(now).IsZero() {
			tab, _ := parseCron(fields)
			require.True(t, tab.matches(library.Next(now)), expression)
		}
	}
}
