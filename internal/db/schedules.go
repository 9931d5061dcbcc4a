package db

import "context"

// PutSchedule keeps a schedule as its author wrote it. Temporal runs it, but
// gives a cron expression back only as calendars, and lists schedules with a delay.
func (d *DB) PutSchedule(ctx context.Context, id string, schedule any) error {
	return d.write(ctx, ":schedules", func(t *tx) {
		t.exec(`INSERT INTO stretto_schedules (id, data) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET data = excluded.data`, id, t.packed(schedule))
	})
}

// DeleteSchedule forgets a schedule.
func (d *DB) DeleteSchedule(ctx context.Context, id string) error {
	if !storable(id) {
		return nil
	}
	return d.write(ctx, ":schedules", func(t *tx) { t.exec(`DELETE FROM stretto_schedules WHERE id = ?`, id) })
}

// Schedules lists what PutSchedule has kept.
func Schedules[T any](ctx context.Context, d *DB) (all []T, err error) {
	err = d.read(ctx, func(t *tx) { all = values[T](t, `SELECT data FROM stretto_schedules ORDER BY id`) })
	return all, err
}
