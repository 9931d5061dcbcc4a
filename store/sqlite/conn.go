package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/stretto/stretto/internal/sqlstore"
)

// Filters make a bounded but open set of statements.
const maxStatements = 256

// conn is one connection with its prepared statements.
// Statements take no context: they are short, and an interrupt would roll back
// a whole batch.
type conn struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	topics     []string
}

func (c *conn) prepare(query string) (*sql.Stmt, error) {
	if s := c.statements[query]; s != nil {
		return s, nil
	}
	if len(c.statements) >= maxStatements {
		c.forget()
	}
	s, err := c.conn.PrepareContext(context.Background(), query)
	if err == nil {
		c.statements[query] = s
	}
	return s, err
}

func (c *conn) forget() {
	for _, s := range c.statements {
		_ = s.Close()
	}
	clear(c.statements)
}

func (c *conn) exec(query string, args ...any) error {
	s, err := c.prepare(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

func (c *conn) query(each func(sqlstore.Row) error, query string, args ...any) error {
	s, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := s.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// run keeps one caller's panic, in a codec perhaps, from ending the process.
func (c *conn) run(fn func(sqlstore.Tx) error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	t := &tx{conn: c}
	err = fn(t)
	return cmp.Or(err, t.err)
}

// tx runs each statement at once: there is no round trip to save.
type tx struct {
	*conn
	err error
}

func (t *tx) Exec(query string, args ...any) {
	if t.err == nil {
		t.err = t.exec(query, args...)
	}
}

func (t *tx) Query(each func(sqlstore.Row) error, query string, args ...any) {
	if t.err == nil {
		t.err = t.query(each, query, args...)
	}
}

// Lock has nothing to do: SQLite has one writer at a time.
func (t *tx) Lock(string)            {}
func (t *tx) Allow(time.Duration)    {}
func (t *tx) Notify(topics []string) { t.topics = append(t.topics, topics...) }
func (t *tx) Flush() error           { return t.err }

func (c *conn) close() {
	c.forget()
	_ = c.conn.Close()
}
