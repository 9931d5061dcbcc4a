//go:build unix

package upgrade

import (
	"database/sql"
	"encoding/json"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A later release's field, with a number that a float would round.
const futureName, futureValue = "from_the_future", `{"list":["a",null],"n":9007199254740993}`

func TestAFieldThatTodaysWorkerDoesNotKnowSurvivesItsRewritingTheRecord(t *testing.T) {
	onEachStore(t, func(r *rig) {
		today, id := r.startToday(), r.queue
		r.connect()
		r.send(today, id, job("offload-then-ask", id))
		r.until("approval is asked", func() bool { return len(r.state(today, id).Approvals) > 0 })

		// The store has this one conversation, and none of these records is finished.
		db, planted := r.sql(), map[[2]string]string{}
		for _, record := range [][2]string{
			{"stretto_conversations", "conv = root"}, {"stretto_turns", "n = 1"},
			{"stretto_calls", "n = 1"}, {"stretto_calls", "n = 2"}, {"stretto_tasks", "n = 1"},
		} {
			r.until("the field is in "+record[0], func() bool {
				before := r.record(db, record)
				planted[record] = `{"` + futureName + `":` + futureValue + "," + before[1:]
				result, err := db.ExecContext(r.ctx, "UPDATE "+record[0]+" SET data = $1 WHERE data = $2", []byte(planted[record]), []byte(before))
				require.NoError(r, err)
				changed, err := result.RowsAffected()
				require.NoError(r, err)
				return changed == 1
			})
		}
		r.release(id)
		r.awaitSettled(id)

		assert.Empty(r, r.audit())
		for record, before := range planted {
			after := r.record(db, record)
			assert.NotEqual(r, before, after, "%v is rewritten", record)
			var fields map[string]json.RawMessage
			require.NoError(r, json.Unmarshal([]byte(after), &fields))
			assert.Equal(r, futureValue, string(fields[futureName]), "%v", record)
		}
	})
}

func (r *rig) sql() *sql.DB {
	driver, source := "sqlite", r.storeURL+"?_pragma=busy_timeout(60000)"
	if strings.HasPrefix(r.storeURL, "postgres://") {
		driver, source = "pgx", r.storeURL
	}
	db, err := sql.Open(driver, source)
	require.NoError(r, err)
	r.Cleanup(func() { _ = db.Close() })
	return db
}

// record reads the JSON in a table's one row that meets a condition.
func (r *rig) record(db *sql.DB, at [2]string) string {
	var data []byte
	require.NoError(r, db.QueryRowContext(r.ctx, "SELECT data FROM "+at[0]+" WHERE "+at[1]).Scan(&data))
	return string(data)
}
