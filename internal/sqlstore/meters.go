package sqlstore

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretto/stretto/internal/engine"
)

// A meter counts what each account has spent, for one set of scope keys. It keeps
// a reading from the start of each second in which the account spent anything, and
// the present one under the last second of all. What was spent in a window is the
// difference of two readings, however many requests that was.
//
// The store lists its meters, so a worker that has no quota turns them too.
var meterTables = tables{tables: []string{
	`CREATE TABLE stretto_readings (account TEXT NOT NULL, at BIGINT NOT NULL, tokens BIGINT NOT NULL, cost BIGINT NOT NULL, PRIMARY KEY (account, at))`,
}}

const (
	present      int64 = math.MaxInt64
	selectMeters       = `SELECT value FROM stretto_meta WHERE name = 'meters'`
	// How long making a meter may take, which reads every request.
	meterTimeout = 10 * time.Minute
)

// meters returns each one's keys.
func (u *unit) meters() (all [][]string) {
	key := engine.Key{Kind: engine.KindMeters}
	if found, _ := u.Load(key, nil); found && u.err == nil {
		u.err = json.Unmarshal(u.rows[key].data, &all)
	}
	return all
}

// turnMeters adds a request to its accounts. Their rows are locked in the order of the list.
func (u *unit) turnMeters(spent engine.Spent) {
	tokens, cost := spent.Total(), engine.Billionths(spent.Cost)
	for _, per := range u.meters() {
		if account, bound := engine.Account(per, spent.Scope); bound && tokens > 0 {
			u.tx.Exec(`INSERT INTO stretto_readings (account, at, tokens, cost) VALUES (?, ?, ?, ?) ON CONFLICT (account, at)
				DO UPDATE SET tokens = stretto_readings.tokens + excluded.tokens, cost = stretto_readings.cost + excluded.cost`, account, present, tokens, cost)
			u.tx.Exec(`INSERT INTO stretto_readings (account, at, tokens, cost)
				SELECT account, CAST(? AS BIGINT), tokens - ?, cost - ? FROM stretto_readings WHERE account = ? AND at = ? ON CONFLICT DO NOTHING`,
				u.now.Unix(), tokens, cost, account, present)
		}
	}
}

func (u *unit) Spent(all []engine.Spending) error {
	for i := range all {
		s := &all[i]
		u.tx.Query(scanInto(&s.Tokens, &s.Billionths), `SELECT latest.tokens - earliest.tokens, latest.cost - earliest.cost
			FROM stretto_readings latest, (SELECT tokens, cost FROM stretto_readings WHERE account = ? AND at >= ? ORDER BY at LIMIT 1) AS earliest
			WHERE latest.account = ? AND latest.at = ?`, s.Account, s.Since.Unix(), s.Account, present)
	}
	return u.flush()
}

// Meter makes sure that there is a meter for a set of scope keys. A new one takes
// in all that has been spent, so a quota counts what came before it.
func (s *Store) Meter(ctx context.Context, per []string) error {
	per = slices.Sorted(slices.Values(per))
	return s.write(ctx, ":meters", func(tx Tx) error {
		u := s.newUnit()
		tx.Allow(meterTimeout)
		u.begin(ctx, tx, nil)
		all := u.meters()
		if u.err != nil || slices.ContainsFunc(all, func(other []string) bool { return slices.Equal(per, other) }) {
			return u.err
		}
		list, _ := json.Marshal(append(all, per)) // strings always encode
		tx.Exec(`INSERT INTO stretto_meta (name, value) VALUES ('meters', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, string(list))
		live, liveArgs := selectCharges(liveBook, per)
		deleted, deletedArgs := selectCharges(deletedBook, per)
		tx.Exec(fmt.Sprintf(`WITH seconds AS (
				SELECT account, at, SUM(tokens) AS tokens, SUM(cost) AS cost FROM (%s UNION ALL %s) AS charges GROUP BY account, at)
			INSERT INTO stretto_readings (account, at, tokens, cost)
			SELECT account, at, SUM(tokens) OVER earlier - tokens, SUM(cost) OVER earlier - cost FROM seconds WINDOW earlier AS (PARTITION BY account ORDER BY at)
			UNION ALL SELECT account, %d, SUM(tokens), SUM(cost) FROM seconds GROUP BY account`, live, deleted, present), append(liveArgs, deletedArgs...)...)
		return nil
	})
}

// selectCharges lists a book's requests with their accounts, as [engine.Account] spells them.
func selectCharges(b book, per []string) (sql string, args []any) {
	var (
		account, joins strings.Builder
		keys           []any
	)
	for i, key := range per {
		fmt.Fprintf(&account, ` || CAST(? AS TEXT) || LENGTH(s%[1]d.value) || ':' || s%[1]d.value`, i)
		fmt.Fprintf(&joins, ` JOIN %[1]s s%[2]d ON s%[2]d.conv = d.root AND s%[2]d.name = ?`, b.scopes, i)
		args, keys = append(args, fmt.Sprintf("%d:%s", utf8.RuneCountInString(key), key)), append(keys, key)
	}
	return `SELECT ''` + account.String() + ` AS account, at / 1000 AS at, input + output + cache_read + cache_write AS tokens, cost FROM ` +
		b.requests + ` d` + joins.String(), append(args, keys...)
}
