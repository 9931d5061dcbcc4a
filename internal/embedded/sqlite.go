package embedded

import (
	"context"
	"database/sql/driver"
	"net/url"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
)

// maxStatements bounds a connection's cache. Temporal's fixed statements are far
// fewer, but lists and searches make new ones without end.
const maxStatements = 512

// connector opens a SQLite file on which each commit is synced to disk.
type connector struct{ path string }

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	dsn := url.URL{
		Scheme: "file",
		Path:   "/" + strings.TrimPrefix(filepath.ToSlash(c.path), "/"),
		RawQuery: url.Values{
			"_pragma":      {"busy_timeout(5000)", "journal_mode(wal)", "synchronous(full)", "temp_store(memory)", "cache_size(-16000)"},
			"_time_format": {"sqlite"},
		}.Encode(),
	}
	conn, err := c.Driver().Open(dsn.String())
	if err != nil {
		return nil, err
	}
	return &cachingConn{sqliteConn: conn.(sqliteConn), idle: map[string]statement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// cachingConn prepares each statement once. Statements are not interrupted when
// their context ends: that costs a goroutine each, and then the connection.
type cachingConn struct {
	sqliteConn
	idle map[string]statement // a statement in use is not here
}

func (c *cachingConn) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.take(query)
	if err != nil {
		return nil, err
	}
	result, err := s.ExecContext(context.Background(), args)
	c.put(query, s, err)
	return result, err
}

func (c *cachingConn) QueryContext(_ context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.take(query)
	if err != nil {
		return nil, err
	}
	rows, err := s.QueryContext(context.Background(), args)
	if err != nil {
		c.put(query, s, err)
		return nil, err
	}
	return cachedRows{rows, func(err error) { c.put(query, s, err) }}, nil
}

func (c *cachingConn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}

func (c *cachingConn) take(query string) (statement, error) {
	if s, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return s, nil
	}
	s, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	return s.(statement), nil
}

// put keeps a statement for its next use, unless its last one failed.
func (c *cachingConn) put(query string, s statement, failure error) {
	if failure != nil || c.idle[query] != nil {
		_ = s.Close()
		return
	}
	if len(c.idle) >= maxStatements {
		c.forget()
	}
	c.idle[query] = s
}

func (c *cachingConn) forget() {
	for _, s := range c.idle {
		_ = s.Close()
	}
	clear(c.idle)
}

type cachedRows struct {
	driver.Rows
	closed func(error)
}

func (r cachedRows) Close() error {
	err := r.Rows.Close()
	r.closed(err)
	return err
}
