package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// firings creates a schedule, and returns a function that asks Temporal in which minutes it fires.
func (r *rig) firings(expression, zone string) func(from, to time.Time) []string {
	r.Helper()
	id := fmt.Sprint("cron-", serial.Add(1))
	require.NoError(r, r.client.CreateSchedule(r.ctx, client.Schedule{ID: id, Conversation: r.id, Text: "go", Cron: expression, TimeZone: zone, Paused: true}))
	return func(from, to time.Time) (times []string) {
		resp, err := r.temporal.WorkflowService().ListScheduleMatchingTimes(r.ctx, &workflowservice.ListScheduleMatchingTimesRequest{
			Namespace: "default", ScheduleId: "stretto-schedule/" + id, StartTime: timestamppb.New(from), EndTime: timestamppb.New(to),
		})
		require.NoError(r, err)
		for _, t := range resp.StartTime {
			times = append(times, t.AsTime().In(from.Location()).Format(cronMinute))
		}
		return times
	}
}

const cronMinute = "Jan 2 15:04 -0700"

func TestCronMeansDayOrWeekday(t *testing.T) {
	r := newRig(t)
	from := time.Date(2035, 3, 1, 0, 0, 0, 0, time.UTC) // a Thursday
	for expression, want := range map[string]string{
		"0 9 7 * 1": "5 7 12", "0 9 5 * mon": "5 12", "0 9 30 2,3 5-7": "2 3 4 9 10 11", "0 9 * * 7": "4 11", "0 9 */2 * 1": "5",
		"CRON_TZ=Asia/Tokyo 0 7 * * 1": "4 11", "@weekly": "4 11",
	} {
		var days []string
		for _, at := range r.firings(expression, "")(from, from.AddDate(0, 0, 12)) {
			days = append(days, strings.Fields(at)[1])
		}
		assert.Equal(t, want, strings.Join(days, " "), expression)
	}
	for _, expression := range []string{"TZ=UTC", " ", "0 9 * * 8", ", 9 * * *"} {
		assert.ErrorIs(t, r.client.CreateSchedule(r.ctx, client.Schedule{ID: "bad", Conversation: r.id, Text: "go", Cron: expression}), stretto.ErrInvalid)
	}
}

// cronDaemon wakes each minute as cron does. A job with a fixed time runs for
// what the clock has newly reached, and any other for what the clock shows.
func cronDaemon(t *testing.T, expression string, from, to time.Time) (times []string) {
	job, err := cron.ParseStandard("TZ=UTC " + expression)
	require.NoError(t, err)
	fields := strings.Fields(expression)
	shown := func(t time.Time) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
	}
	reached := shown(from)
	for now := from.Add(time.Minute); now.Before(to); now = now.Add(time.Minute) {
		if fields[0][0] == '*' || fields[1][0] == '*' {
			reached = shown(now).Add(-time.Minute)
		}
		if !job.Next(reached).After(shown(now)) {
			times = append(times, now.Format(cronMinute))
		}
		if shown(now).After(reached) {
			reached = shown(now)
		}
	}
	return times
}

func TestCronKeepsItsMeaningWhenTheClocksChange(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Europe/Oslo", "America/Santiago", "Australia/Adelaide", "Australia/Lord_Howe"} {
		t.Run(zone, func(t *testing.T) {
			r := newRig(t)
			location, err := time.LoadLocation(zone)
			require.NoError(t, err)
			for _, expression := range []string{"30 2 * * *", "15,45 0-3,23 * * *", "30 1 * * 0", "0 9 * * 1-6", "0 * * * *", "*/20 0-2 * * *"} {
				firings := r.firings(expression, zone)
				change := time.Date(time.Now().Year()+1, 2, 1, 0, 0, 0, 0, location)
				for range 2 {
					_, change = change.ZoneBounds()
					from, to := change.Add(-36*time.Hour+7*time.Minute), change.Add(36*time.Hour+7*time.Minute)
					assert.Equal(t, cronDaemon(t, expression, from, to), firings(from, to), expression)
				}
				// A correction is for its own night alone.
				echo := time.Unix(2*change.Unix(), 0).In(location).Add(7 * time.Minute)
				if from, to := echo.Add(-6*time.Hour), echo.Add(6*time.Hour); to.Year() <= 2100 && from.IsDST() == to.IsDST() {
					assert.Equal(t, cronDaemon(t, expression, from, to), firings(from, to), expression)
				}
			}
		})
	}
}
