package embedded

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	persistencesql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

const retention = 72 * time.Hour

// searchAttributes names the visibility table's spare columns.
var searchAttributes = map[string]string{
	"Keyword01": "StrettoAgent",
	"Keyword02": "StrettoConversation",
	"Keyword03": "StrettoState",
}

// Temporal indexes some sixty visibility columns, and each write pays for all.
// Only these indexes are made; a query on another column scans instead.
var (
	visibilityIndex = regexp.MustCompile(`CREATE INDEX (by_\w+)`)
	keptIndexes     = []string{"by_workflow_id", "by_status", "by_keyword_02"}
)

// openStorage opens two files, so that visibility writes never delay a workflow's.
// It leaves an existing namespace as it is.
func (in *instance) openStorage(dir string) (err error) {
	var schema schemaRecorder
	if err := sqliteschema.SetupSchemaOnDB(&schema); err != nil {
		return err
	}
	if in.main, err = in.openDatabase(filepath.Join(dir, "temporal.db"), sqliteschema.Version, schema.main); err != nil {
		return err
	}
	if in.visibility, err = in.openDatabase(filepath.Join(dir, "temporal-visibility.db"), sqliteschema.VisibilityVersion, schema.visibility); err != nil {
		return err
	}
	ns, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, nil)
	if err != nil {
		return err
	}
	ns.Detail.Config.Retention = durationpb.New(retention)
	ns.Detail.Config.CustomSearchAttributeAliases = searchAttributes
	return sqliteschema.CreateNamespaces(in.main.config(), ns)
}

// schemaRecorder collects the statements of Temporal's schema, by file.
type schemaRecorder struct {
	sqlplugin.AdminDB
	main, visibility []string
}

func (r *schemaRecorder) Exec(statement string, _ ...any) error {
	if !strings.Contains(statement, "executions_visibility") {
		r.main = append(r.main, statement)
	} else if index := visibilityIndex.FindStringSubmatch(statement); index == nil || slices.Contains(keptIndexes, index[1]) {
		r.visibility = append(r.visibility, statement)
	}
	return nil
}

// database is a SQLite file that Temporal uses through a pool of ours.
type database struct {
	pool *sql.DB
	key  string
}

func (in *instance) openDatabase(path, version string, schema []string) (*database, error) {
	d := &database{pool: sql.OpenDB(connector{path}), key: rand.Text()}
	in.closers = append(in.closers, d.pool.Close)
	d.pool.SetMaxOpenConns(1)
	err := d.setUp(version, schema)
	if err == nil {
		err = d.lend()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return d, nil
}

// setUp creates the schema in one transaction, so a crash leaves all or none of it.
func (d *database) setUp(version string, schema []string) error {
	var major, minor, found int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return err
	}
	want := major*1000 + minor
	tx, err := d.pool.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit
	if err := tx.QueryRow("PRAGMA user_version").Scan(&found); err != nil || found == want {
		return err
	}
	if found != 0 {
		return fmt.Errorf("it has Temporal's schema %d.%d and this release needs %s: use the release that made it, or another data folder",
			found/1000, found%1000, version)
	}
	for _, statement := range append(schema, fmt.Sprintf("PRAGMA user_version = %d", want)) {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// config names a placeholder, which [database.lend] has replaced with the file.
// The plugin shares one pool among equal configurations, so a pragma that SQLite
// ignores makes this one unique.
func (d *database) config() *config.SQL {
	return &config.SQL{
		PluginName:        sqliteplugin.PluginName,
		DatabaseName:      ":memory:",
		ConnectAttributes: map[string]string{"stretto_pool": "p" + d.key},
	}
}

// lend puts our pool in place of the plugin's own, which parses every statement
// anew, cannot take every path, and is never closed.
func (d *database) lend() error {
	handle, err := persistencesql.NewSQLAdminDB(sqlplugin.DbKindUnknown, d.config(), resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return err
	}
	defer handle.Close()
	shared, err := privateField[sqlx.DB](handle, "db")
	if err != nil {
		return err
	}
	placeholder := shared.DB
	shared.DB = d.pool
	return placeholder.Close()
}
