package sqlstore

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/stretto/stretto/internal/schema"
)

// record is a value's JSON as it was loaded. A newer release may have written
// fields that this one does not know, and rewriting the value keeps them.
type record struct {
	stored []byte
	known  []byte // the part that this release knows, if that is not all
}

func (s *shared) unpackRecord(data []byte, into any) (r record, err error) {
	if r.stored, err = s.decode(data); err != nil {
		return r, err
	}
	strict := json.NewDecoder(bytes.NewReader(r.stored))
	strict.DisallowUnknownFields()
	if strict.Decode(into) == nil {
		return r, nil
	}
	if err = json.Unmarshal(r.stored, into); err == nil {
		r.known, err = schema.Marshal(into)
	}
	return r, damaged(err)
}

func (r record) rewrite(v any) ([]byte, error) {
	plain, err := schema.Marshal(v)
	if err != nil {
		return nil, final{err}
	}
	if r.known != nil {
		plain = merge(r.stored, r.known, plain)
	}
	return plain, nil
}

// merge applies the change from known to next to stored, which is known with more fields.
func merge(stored, known, next json.RawMessage) json.RawMessage {
	if bytes.Equal(known, next) {
		return stored
	}
	if s, k, n, ok := parseAs[map[string]json.RawMessage](stored, known, next); ok && n != nil {
		for name, value := range s {
			if k[name] != nil && n[name] != nil {
				n[name] = merge(value, k[name], n[name])
			} else if n[name] == nil && k[name] == nil {
				n[name] = value
			}
		}
		next, _ = schema.Marshal(n) // it has just been parsed
	} else if s, k, n, ok := parseAs[[]json.RawMessage](stored, known, next); ok && len(s) == len(k) {
		for i, element := range n {
			if j := slices.IndexFunc(k, func(e json.RawMessage) bool { return bytes.Equal(e, element) }); j >= 0 {
				n[i] = s[j]
			}
		}
		next, _ = schema.Marshal(n)
	}
	return next
}

func parseAs[T any](a, b, c []byte) (x, y, z T, ok bool) {
	ok = json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && json.Unmarshal(c, &z) == nil
	return x, y, z, ok
}
