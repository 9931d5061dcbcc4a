package store_test

import (
	"database/sql"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
)

func (f *fixture) isPostgres() bool { return strings.HasPrefix(f.address, "postgres") }

// raw goes round the store.
func (f *fixture) raw() *sql.DB {
	if f.isPostgres() {
		return must(sql.Open("pgx", f.address))
	}
	return must(sql.Open("sqlite", (&url.URL{Scheme: "file", Path: f.address, RawQuery: "_pragma=busy_timeout(30000)"}).String()))
}

func (f *fixture) query(statement string) (column []string) {
	raw := f.raw()
	defer raw.Close()
	rows := must(raw.Query(statement))
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(f, rows.Scan(&value))
		column = append(column, value)
	}
	require.NoError(f, rows.Err())
	return column
}

func (f *fixture) exec(statements ...string) {
	raw := f.raw()
	defer raw.Close()
	for _, statement := range statements {
		_, err := raw.Exec(statement)
		require.NoError(f, err, statement)
	}
}

func (f *fixture) number(statement string) int { return must(strconv.Atoi(f.query(statement)[0])) }

func (f *fixture) tables() []string {
	if f.isPostgres() {
		return f.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)
	}
	return f.query(`SELECT name FROM sqlite_master WHERE type = 'table'`)
}

func TestProcessesThatStartTogetherMigrateOnce(t *testing.T) {
	conformUnopened(t, func(f *fixture) {
		ids := make([]string, 8)
		together(len(ids), func(i int) { ids[i] = f.open(nil).ID() })
		for _, id := range ids {
			assert.Equal(f, f.query(`SELECT value FROM stretto_meta WHERE name = 'id'`)[0], id)
		}
	})
}

func TestAStoreFromANewerReleaseIsRefusedAndLeftAlone(t *testing.T) {
	conform(t, func(f *fixture) {
		f.send("c", "hello")
		f.query(`UPDATE stretto_meta SET value = '99' WHERE name = 'version' RETURNING value`)
		_, err := f.connect(nil)
		assert.ErrorContains(f, err, "schema version 99, from a newer Stretto")
		assert.Equal(f, []string{"99"}, f.query(`SELECT value FROM stretto_meta WHERE name = 'version'`))
		assert.Equal(f, []string{"c"}, f.query(`SELECT id FROM stretto_conversations`))
	})
}

func TestAStoreCanTakeOnACodecLateButNotDropIt(t *testing.T) {
	conform(t, func(f *fixture) {
		turn := f.send("c", "before")
		plain := f.Store
		f.Store = f.open(converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))
		f.answer(turn, 1, "after")
		assert.Len(f, f.transcript(turn.Ref), 2)
		_, err := plain.Record(f.ctx, turn.Ref)
		assert.ErrorContains(f, err, "written with a codec")
	})
}

func TestAnotherStoresWorkflowAndAClosedStoreAreToldApart(t *testing.T) {
	conform(t, func(f *fixture) {
		ref := f.send("c", "hello").Ref
		ref.Store = "other"
		_, err := read(f, engine.Look{Ref: ref})
		assert.ErrorIs(f, err, engine.ErrWrongStore)
		require.NoError(f, f.Close())
		_, err = apply(f, f.message("c", "more"))
		assert.ErrorIs(f, err, stretto.ErrUnavailable)
	})
}

func TestAFileThatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "notes.txt"), strings.Repeat("a shopping list\n", 100)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	_, err := sqlite.Open(t.Context(), path)
	assert.ErrorContains(t, err, "not a database")
	assert.Equal(t, content, string(must(os.ReadFile(path))))
}

func TestAWrongPostgresURLIsOneLineWithoutThePassword(t *testing.T) {
	closed := must(net.Listen("tcp", "127.0.0.1:0"))
	require.NoError(t, closed.Close())
	missing := must(url.Parse(newDatabase(t)))
	missing.Path = "/nowhere"
	for address, want := range map[string]string{
		"postgres://u:hunter2hunter2@" + closed.Addr().String() + "/d": "connection refused",
		"postgres://u:hunter2hunter2@127.0.0.1:port/d":                 "malformed",
		missing.String(): `database "nowhere" does not exist`,
	} {
		_, err := postgres.Open(t.Context(), address)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestAStoresPasswordIsBlankedOnlyWhileItIsOpen(t *testing.T) {
	const password = "a-password-of-its-own"
	address := must(url.Parse(newDatabase(t)))
	admin := must(sql.Open("pgx", address.String()))
	defer admin.Close()
	role := "owner_of_" + address.Path[1:]
	must(admin.Exec(`CREATE ROLE "` + role + `" SUPERUSER LOGIN PASSWORD '` + password + `'`))
	address.User = url.UserPassword(role, password)

	s := must(postgres.Open(t.Context(), address.String(), postgres.Options{ListenURL: address.String()}))
	assert.NotEqual(t, password, secret.Scrub(password))
	require.NoError(t, s.Close())
	assert.Equal(t, password, secret.Scrub(password))

	address.Path = "/nowhere"
	_, err := postgres.Open(t.Context(), address.String())
	require.Error(t, err)
	assert.Equal(t, password, secret.Scrub(password))
}

func TestATeamsOwnPoolIsUsedAndLeftOpenAndMigrationCanBeSeparate(t *testing.T) {
	pool := must(pgxpool.New(t.Context(), newDatabase(t)))
	defer pool.Close()
	_, err := postgres.New(t.Context(), pool, postgres.Options{NoMigrate: true})
	require.ErrorContains(t, err, "stretto migrate")
	require.NoError(t, must(postgres.New(t.Context(), pool)).Close())
	require.NoError(t, must(postgres.New(t.Context(), pool, postgres.Options{NoMigrate: true})).Close())
	assert.NoError(t, pool.Ping(t.Context()))
}
