package main

import (
	"context"
	"database/sql"

	_ "github.com/jackc/pgx/v5/stdlib"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	_ "modernc.org/sqlite"

	"github.com/stretto/stretto/internal/protocol"
)

// historyBytes sums the histories of a conversation and its turns, over all their runs.
func (g *rig) historyBytes(ctx context.Context, conversation string, turns int) (total int, _ error) {
	var ids []string
	for turn := range turns {
		ids = append(ids, protocol.TurnWorkflow(conversation, turn+1))
	}
	if err := g.awaitClosed(ctx, ids[turns-1]); err != nil {
		return 0, err
	}
	for _, id := range append(ids, protocol.ConversationWorkflow(conversation)) {
		if err := g.eachEvent(ctx, id, func(e *historypb.HistoryEvent) { total += e.Size() }); err != nil {
			return 0, err
		}
	}
	return total, nil
}

// eachEvent reads the history of a workflow's latest run, and of those that it continues.
func (g *rig) eachEvent(ctx context.Context, id string, fn func(*historypb.HistoryEvent)) error {
	for runID, latest := "", true; latest || runID != ""; latest = false {
		events := g.temporal.GetWorkflowHistory(ctx, id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for runID = ""; events.HasNext(); {
			e, err := events.Next()
			if err != nil {
				return err
			}
			fn(e)
			if started := e.GetWorkflowExecutionStartedEventAttributes(); started != nil {
				runID = started.GetContinuedExecutionRunId()
			}
		}
	}
	return nil
}

// storedBytes sums the values in all the store's tables. The size of its files moves only by whole pages.
func (g *rig) storedBytes(ctx context.Context) (total int, _ error) {
	driver, listing := "sqlite", `SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'stretto%'`
	if g.kind == onPostgres {
		driver, listing = "pgx", `SELECT tablename FROM pg_tables WHERE tablename LIKE 'stretto%'`
	}
	db, err := sql.Open(driver, g.source)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	var tables []string
	if err := eachValue(ctx, db, listing, func(name []byte) { tables = append(tables, string(name)) }); err != nil {
		return 0, err
	}
	for _, table := range tables {
		if err := eachValue(ctx, db, "SELECT * FROM "+table, func(v []byte) { total += len(v) }); err != nil {
			return 0, err
		}
	}
	return total, nil
}

func eachValue(ctx context.Context, db *sql.DB, query string, fn func([]byte)) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for _, v := range values {
			fn(v)
		}
	}
	return rows.Err()
}
