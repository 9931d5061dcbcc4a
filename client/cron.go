package client

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	sdkclient "go.temporal.io/sdk/client"
)

// crontab is a cron expression, with the meaning that Vixie's cron gives it.
// Temporal reads the same text otherwise, so it is given calendars instead.
type crontab struct {
	minutes, hours, days, months, weekdays set

	// eitherDay is for an expression that restricts both the day and the weekday.
	eitherDay bool
	// fixed is for one with no * in front of its minute or hour. It fires once for
	// each of its times, whatever the clock does; any other follows the clock.
	fixed bool
}

// set holds small numbers as bits.
type set uint64

const (
	everyHour    set = 1<<24 - 1
	everyDay     set = 1<<32 - 2
	everyMonth   set = 1<<13 - 2
	everyWeekday set = 1<<7 - 1
	everyMinute  set = 1<<60 - 1
)

func (s set) has(n int) bool { return s>>n&1 == 1 }

func (s set) ranges() (ranges []sdkclient.ScheduleRange) {
	for s != 0 {
		start := bits.TrailingZeros64(uint64(s))
		end := start + bits.TrailingZeros64(^uint64(s>>start))
		ranges, s = append(ranges, sdkclient.ScheduleRange{Start: start, End: end - 1}), s>>end<<end
	}
	return ranges
}

// cronSpec translates an expression that is read in zone, unless it names its own.
func cronSpec(expression, zone string, now time.Time) (spec sdkclient.ScheduleSpec, _ error) {
	fields := strings.Fields(expression)
	if len(fields) > 0 && (strings.HasPrefix(fields[0], "TZ=") || strings.HasPrefix(fields[0], "CRON_TZ=")) {
		_, own, _ := strings.Cut(fields[0], "=")
		if zone != "" && zone != own {
			return spec, fmt.Errorf("cron expression %q names another time zone than %s", expression, zone)
		}
		zone, fields = own, fields[1:]
	}
	location, err := loadZone(zone)
	if err != nil {
		return spec, err
	}
	tab, err := parseCron(fields)
	switch {
	case errors.Is(err, errInterval):
		return sdkclient.ScheduleSpec{CronExpressions: []string{expression}}, nil
	case err != nil:
		return spec, fmt.Errorf("bad cron expression %q: %w; it is MINUTE HOUR DAY MONTH WEEKDAY, as in \"0 9 * * 1-5\"", expression, err)
	case !tab.everFires():
		return spec, fmt.Errorf("cron expression %q never fires", expression)
	}
	changes := clockChanges(now.In(location))
	if utc, ok := tab.inUTC(changes); ok {
		return sdkclient.ScheduleSpec{Calendars: utc.calendars()}, nil
	}
	spec = sdkclient.ScheduleSpec{Calendars: tab.calendars(), TimeZoneName: zone}
	tab.correct(&spec, changes)
	return spec, nil
}

func loadZone(name string) (*time.Location, error) {
	location, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q; use an IANA name such as Europe/Oslo", name)
	}
	return location, nil
}

var (
	errInterval = errors.New("it is an interval, as in @every 1h")

	weekdayNumbers = strings.NewReplacer("*", "0-7", "?", "0-7", "sun", "0", "mon", "1", "tue", "2", "wed", "3", "thu", "4", "fri", "5", "sat", "6")
)

func parseCron(fields []string) (crontab, error) {
	// The parser does not take 7 for Sunday. So it only vets the weekdays in their
	// own place, and reads them in the hours' place, which has the room.
	vetted, weekdays := fields, ""
	if len(fields) == 5 {
		vetted = append(fields[:4:4], strings.ReplaceAll(fields[4], "7", "6"))
		weekdays = "0 " + weekdayNumbers.Replace(strings.ToLower(fields[4])) + " * * *"
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + strings.Join(vetted, " "))
	if err != nil {
		return crontab{}, err
	}
	s, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return crontab{}, errInterval
	}
	tab := crontab{
		minutes: set(s.Minute) & everyMinute, hours: set(s.Hour) & everyHour,
		days: set(s.Dom) & everyDay, months: set(s.Month) & everyMonth, weekdays: set(s.Dow) & everyWeekday,
	}
	if weekdays == "" { // a shorthand
		tab.fixed = tab.hours != everyHour
		return tab, nil
	}
	if parsed, err = cron.ParseStandard(weekdays); err != nil {
		return crontab{}, err
	}
	week := set(parsed.(*cron.SpecSchedule).Hour)
	tab.weekdays = week&everyWeekday | week>>7&1
	if min(tab.minutes, tab.hours, tab.days, tab.months, tab.weekdays) == 0 { // Temporal would put its default there
		return crontab{}, errors.New("a field lists nothing")
	}
	given := func(i int) bool { return !strings.ContainsAny(fields[i][:1], "*?") }
	tab.fixed, tab.eitherDay = given(0) && given(1), given(2) && given(4)
	return tab, nil
}

func (c crontab) onDay(t time.Time) bool {
	day, weekday := c.days.has(t.Day()), c.weekdays.has(int(t.Weekday()))
	return c.months.has(int(t.Month())) && (day && weekday || c.eitherDay && (day || weekday))
}

func (c crontab) matches(t time.Time) bool {
	return c.minutes.has(t.Minute()) && c.hours.has(t.Hour()) && c.onDay(t)
}

func (c crontab) everFires() bool {
	// In 28 years, every date falls on every weekday.
	for day := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2028; day = day.AddDate(0, 0, 1) {
		if c.onDay(day) {
			return c.minutes != 0 && c.hours != 0
		}
	}
	return false
}

// calendars is c for Temporal, where a time must match all of a calendar's fields, and any one calendar.
func (c crontab) calendars() []sdkclient.ScheduleCalendarSpec {
	on := func(days, weekdays set) sdkclient.ScheduleCalendarSpec {
		return sdkclient.ScheduleCalendarSpec{
			Minute: c.minutes.ranges(), Hour: c.hours.ranges(), DayOfMonth: days.ranges(), Month: c.months.ranges(), DayOfWeek: weekdays.ranges(),
		}
	}
	if c.eitherDay {
		return []sdkclient.ScheduleCalendarSpec{on(c.days, everyWeekday), on(everyDay, c.weekdays)}
	}
	return []sdkclient.ScheduleCalendarSpec{on(c.days, c.weekdays)}
}
