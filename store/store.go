// Package store defines the handle on Stretto's database, which holds what was
// said: inboxes, transcripts, events, claims and results, tasks and usage.
//
// Open one with package sqlite or postgres, and give the same one to every
// client and worker of a task queue. Its contents are read through the client.
package store

import "github.com/stretto/stretto/internal/sqlstore"

// Store is an open database. It is safe for concurrent use.
type Store sqlstore.Handle

// ID is the store's identity, fixed when it was created. Workflows carry it,
// and a worker on another store refuses them.
func (s *Store) ID() string { return sqlstore.Of(s).ID() }

// Close releases the database. Stop workers and close clients first.
func (s *Store) Close() error { return sqlstore.Of(s).Close() }
