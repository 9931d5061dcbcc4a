package client

import (
	"time"

	sdkclient "go.temporal.io/sdk/client"
)

// Temporal skips a time that a clock change skips. When the clocks go back it
// fires twice for a repeated time, or, east of Greenwich, for one in the hour
// before. No calendar can say otherwise in general, so each such night of the
// coming years is corrected by its date.
const correctedYears = 25

// clockChange is a change of a zone's offset from UTC.
type clockChange struct {
	at       time.Time // in the zone
	from, to time.Duration
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// wall is what the zone's clocks show at t, as a time in UTC.
func wall(t time.Time) time.Time { return t.UTC().Add(offset(t)) }

func clockChanges(now time.Time) (changes []clockChange) {
	for day, end := now.Add(-24*time.Hour).Truncate(time.Hour), now.AddDate(correctedYears, 0, 0); day.Before(end); day = day.Add(24 * time.Hour) {
		if from, to := offset(day), offset(day.Add(24*time.Hour)); from != to {
			at := day
			for offset(at) == from {
				at = at.Add(time.Minute)
			}
			changes = append(changes, clockChange{at, from, to})
		}
	}
	return changes
}

// inUTC returns an expression that fires at the same moments in UTC, where
// nothing needs correcting. One that fires in every hour usually has that.
func (c crontab) inUTC(changes []clockChange) (_ crontab, ok bool) {
	if len(changes) == 0 || c.fixed || c.hours != everyHour || c.days != everyDay || c.months != everyMonth || c.weekdays != everyWeekday {
		return c, false
	}
	for _, change := range changes {
		if (change.to-change.from)%time.Hour != 0 {
			return c, false
		}
	}
	ahead := int((changes[0].from%time.Hour+time.Hour)/time.Minute) % 60
	c.minutes = (c.minutes>>ahead | c.minutes<<(60-ahead)) & everyMinute
	return c, true
}

// correct has Temporal skip the hours that it would get wrong, and gives it their firings one by one.
func (c crontab) correct(spec *sdkclient.ScheduleSpec, changes []clockChange) {
	for _, change := range changes {
		from, to, wrong := c.doubtful(change)
		if !wrong {
			continue
		}
		for hour := from; hour.Before(to); hour = hour.Add(time.Hour) {
			skip := calendarAt(hour)
			skip.Minute = everyMinute.ranges()
			spec.Skip = append(spec.Skip, skip)
		}
		for t := change.at.Add(-26 * time.Hour); t.Before(change.at.Add(26 * time.Hour)); t = t.Add(time.Minute) {
			if shown := wall(t); !shown.Before(from) && shown.Before(to) && c.firesAt(t, change) {
				// Only an interval can name one of two moments at which the clocks show
				// the same. It is a second late, to get past the skip.
				spec.Intervals = append(spec.Intervals, sdkclient.ScheduleIntervalSpec{Every: time.Duration(t.Unix()+1) * time.Second})
			} else if t.Equal(change.at) && c.firesAt(t, change) {
				spec.Calendars = append(spec.Calendars, calendarAt(shown))
			}
		}
	}
	if spec.Intervals != nil { // each comes round again after as many decades, two seconds past a minute
		spec.Skip = append(spec.Skip, sdkclient.ScheduleCalendarSpec{Second: only(2), Minute: everyMinute.ranges(), Hour: everyHour.ranges()})
	}
}

// doubtful returns the hours on the wall that a change disturbs, and whether Temporal could get c wrong in them.
func (c crontab) doubtful(change clockChange) (from, to time.Time, wrong bool) {
	first, last := change.at.UTC().Add(min(change.from, change.to)), change.at.UTC().Add(max(change.from, change.to))
	from, to = first.Truncate(time.Hour), last.Add(time.Hour-time.Minute).Truncate(time.Hour)
	if last.Sub(first) != time.Hour { // Temporal takes every change for one of an hour
		to = to.Add(time.Hour)
	}
	// Temporal finds a moment with time.Date, which picks a side where the clocks are ambiguous.
	picked := time.Date(first.Year(), first.Month(), first.Day(), first.Hour(), first.Minute(), 0, 0, change.at.Location())
	since := from
	switch {
	case change.to < change.from && !picked.Before(change.at):
		since = from.Add(-time.Hour)
	case picked.Day() != first.Day() && c.weekdays != everyWeekday: // with no midnight, the day gets the weekday before
		since, to = from.AddDate(0, 0, -1), from.AddDate(0, 0, 1)
	}
	return from, to, c.matchesIn(since, to)
}

func (c crontab) matchesIn(from, to time.Time) bool {
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		if c.matches(t) {
			return true
		}
	}
	return false
}

// firesAt reports whether cron fires at t, which is near change.
func (c crontab) firesAt(t time.Time, change clockChange) bool {
	since, shift := t.Sub(change.at), change.to-change.from
	switch {
	case c.fixed && since >= 0 && since < -shift: // the second time round
		return false
	case c.fixed && since == 0 && c.matchesIn(wall(t).Add(-shift), wall(t)): // making up for what was skipped
		return true
	}
	return c.matches(wall(t))
}

func only(n int) []sdkclient.ScheduleRange { return []sdkclient.ScheduleRange{{Start: n}} }

// calendarAt matches t's date and time of day.
func calendarAt(t time.Time) sdkclient.ScheduleCalendarSpec {
	return sdkclient.ScheduleCalendarSpec{
		Year: only(t.Year()), Month: only(int(t.Month())), DayOfMonth: only(t.Day()),
		Hour: only(t.Hour()), Minute: only(t.Minute()), Second: only(t.Second()),
	}
}
