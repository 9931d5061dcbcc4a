package sqlstore

import (
	"context"

	"github.com/stretto/stretto/internal/engine"
)

// PutSchedule keeps a schedule as its author wrote it. Temporal runs it, but
// gives a cron expression back only as calendars, and lists schedules with a delay.
func (s *Store) PutSchedule(ctx context.Context, id string, schedule any) error {
	data, err := s.pack(schedule)
	if err != nil {
		return classify(ctx, err)
	}
	return s.exec(ctx, ":schedules", `INSERT INTO stretto_schedules (id, data) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET data = excluded.data`, id, data)
}

// DeleteSchedule forgets a schedule.
func (s *Store) DeleteSchedule(ctx context.Context, id string) error {
	if !engine.Storable(id) {
		return nil
	}
	return s.exec(ctx, ":schedules", `DELETE FROM stretto_schedules WHERE id = ?`, id)
}

// Schedules lists what PutSchedule has kept.
func Schedules[T any](ctx context.Context, s *Store) ([]T, error) {
	return list[T](ctx, s, `SELECT data FROM stretto_schedules ORDER BY id`)
}
