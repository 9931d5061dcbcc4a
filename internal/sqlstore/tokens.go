package sqlstore

import (
	"context"
	"errors"

	"github.com/stretto/stretto"
)

var tokenTables = tables{tables: []string{
	`CREATE TABLE stretto_tokens (
		server TEXT NOT NULL, scope TEXT NOT NULL, version BIGINT NOT NULL, claimed BIGINT NOT NULL, data BYTES NOT NULL,
		PRIMARY KEY (server, scope))`,
}}

// ErrNoCodec refuses to keep tokens in the clear.
var ErrNoCodec = errors.New("tokens are kept only in an encrypted store: set STRETTO_STORE_KEY, or in Go the store's Codec")

// TokenKey names the tokens for a server and exactly one scope.
type TokenKey struct {
	Server string
	Scope  stretto.Scope
}

func (k TokenKey) lock() string { return ":tokens:" + k.Server + ":" + scopeKey(k.Scope) }

// TokenState is what lets workers agree on who refreshes.
type TokenState struct {
	// Version is zero if there are no tokens. Each write gives one that was never used.
	Version int64
	Claimed bool
}

// KeepsTokens returns [ErrNoCodec] unless tokens can be written.
func (s *Store) KeepsTokens() error {
	if s.codec == nil {
		return ErrNoCodec
	}
	return nil
}

// Tokens reads a key's into v, if there are any.
func (s *Store) Tokens(ctx context.Context, key TokenKey, v any) (state TokenState, err error) {
	var data []byte
	err = s.query(ctx, scanInto(&state.Version, &state.Claimed, &data),
		`SELECT version, claimed = 1, data FROM stretto_tokens WHERE server = ? AND scope = ?`, key.Server, scopeKey(key.Scope))
	if err != nil || state.Version == 0 {
		return state, err
	}
	return state, s.unpack(data, v)
}

// AllTokens reads a server's, for every scope.
func AllTokens[T any](ctx context.Context, s *Store, server string) ([]T, error) {
	return list[T](ctx, s, `SELECT data FROM stretto_tokens WHERE server = ? ORDER BY scope`, server)
}

func (s *Store) packTokens(v any) ([]byte, error) {
	if err := s.KeepsTokens(); err != nil {
		return nil, err
	}
	return s.pack(v)
}

// PutTokens replaces whatever the key has, and ends any claim.
func (s *Store) PutTokens(ctx context.Context, key TokenKey, v any) error {
	data, err := s.packTokens(v)
	if err != nil {
		return err
	}
	return s.exec(ctx, key.lock(), `INSERT INTO stretto_tokens (server, scope, version, claimed, data) VALUES (?, ?, ?, 0, ?)
		ON CONFLICT (server, scope) DO UPDATE SET version = excluded.version, claimed = 0, data = excluded.data`,
		key.Server, scopeKey(key.Scope), newKey(), data)
}

// SwapTokens writes only over the given version. It returns the new one, or zero if another write came first.
func (s *Store) SwapTokens(ctx context.Context, key TokenKey, over int64, claim bool, v any) (version int64, _ error) {
	data, err := s.packTokens(v)
	if err != nil {
		return 0, err
	}
	var claimed int64
	if claim {
		claimed = 1
	}
	err = s.write(ctx, key.lock(), func(tx Tx) error {
		version = 0
		tx.Query(scanInto(&version), `UPDATE stretto_tokens SET version = ?, claimed = ?, data = ?
			WHERE server = ? AND scope = ? AND version = ? RETURNING version`, newKey(), claimed, data, key.Server, scopeKey(key.Scope), over)
		return nil
	})
	return version, err
}

// DeleteTokens removes a key's.
func (s *Store) DeleteTokens(ctx context.Context, key TokenKey) (found bool, err error) {
	err = s.write(ctx, key.lock(), func(tx Tx) error {
		tx.Query(scanInto(&found), `DELETE FROM stretto_tokens WHERE server = ? AND scope = ? RETURNING TRUE`, key.Server, scopeKey(key.Scope))
		return nil
	})
	return found, err
}
