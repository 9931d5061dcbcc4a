package sqlite

import (
	"context"
	"database/sql"

	"github.com/stretto/stretto/internal/db"
)

// Filters make a bounded but open set of statements.
const maxStatements = 256

// conn is one connection with its prepared statements, and the db.Tx on it.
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

func (c *conn) Exec(query string, args ...any) error {
	s, err := c.prepare(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

func (c *conn) Query(query string, args []any, each func(db.Row) error) error {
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

// Lock has nothing to do: SQLite has one writer at a time.
func (c *conn) Lock(string) error { return nil }

func (c *conn) Notify(topics []string) error {
	c.topics = append(c.topics, topics...)
	return nil
}

func (c *conn) close() {
	c.forget()
	_ = c.conn.Close()
}
