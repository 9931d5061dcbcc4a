package sqlstore

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

// A row of stretto_events is one event, or a fold of several under the number
// of the last. These two constants are part of the store's format.
const (
	folded     = 0x02 // starts a fold, outside the codec
	foldEvents = 1024 // the most that one holds
)

// fold is consecutive events, by column, which is what makes them compress.
type fold struct {
	First int64 `json:"first"`
	// Shapes are the distinct events, less their number, time and text. They
	// are kept as they were stored, with any field of a newer release.
	Shapes []json.RawMessage `json:"shapes"`
	Shape  []int             `json:"shape"`
	Micros []int64           `json:"micros"` // since the event before; for the first, since 1970
	Bytes  []int             `json:"bytes"`  // of Text
	Text   string            `json:"text"`
}

// Events reads up to limit events after a number. The reference must have its key.
func (s *Store) Events(ctx context.Context, ref protocol.Ref, after int64, limit int) (events []stretto.Event, err error) {
	reach := int64(limit) + foldEvents
	err = s.query(ctx, func(r Row) error {
		var data []byte
		if err := r.Scan(&data); err != nil || len(events) >= limit {
			return err
		}
		row, err := s.unfold(data)
		for _, e := range row {
			if e.Seq > after && len(events) < limit {
				events = append(events, e)
			}
		}
		return err
	}, `SELECT data FROM stretto_events WHERE conv = ? AND n > ? AND n <= ? ORDER BY n LIMIT ?`, ref.Key, after, min(max(after, 0), math.MaxInt64-reach)+reach, limit)
	if err == nil && len(events) == 0 {
		_, err = s.Record(ctx, ref) // it may have been deleted
	}
	return events, err
}

// fold makes one row of those of consecutive events.
func (s *Store) fold(first int64, rows [][]byte) ([]byte, error) {
	var (
		f      = fold{First: first}
		shapes = map[string]int{}
		text   strings.Builder
		before int64
	)
	for _, data := range rows {
		var (
			e      stretto.Event
			fields map[string]json.RawMessage
		)
		plain, err := s.decode(data)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(json.Unmarshal(plain, &e), json.Unmarshal(plain, &fields)); err != nil {
			return nil, damaged(err)
		}
		delete(fields, "seq")
		delete(fields, "time")
		delete(fields, "text")
		shape, _ := schema.Marshal(fields) // it has just been parsed
		if _, seen := shapes[string(shape)]; !seen {
			shapes[string(shape)], f.Shapes = len(f.Shapes), append(f.Shapes, shape)
		}
		f.Shape, f.Micros, f.Bytes = append(f.Shape, shapes[string(shape)]), append(f.Micros, e.Time.UnixMicro()-before), append(f.Bytes, len(e.Text))
		before = e.Time.UnixMicro()
		text.WriteString(e.Text)
	}
	f.Text = text.String()
	plain, err := schema.Marshal(f)
	if err != nil {
		return nil, err
	}
	var small bytes.Buffer
	w := zlib.NewWriter(&small)
	_, _ = w.Write(plain) // to memory
	_ = w.Close()
	data, err := s.encodeAs(converter.MetadataEncodingBinary, small.Bytes())
	return append([]byte{folded}, data...), err
}

// unfold returns the events of any row.
func (s *Store) unfold(data []byte) ([]stretto.Event, error) {
	data, isFold := bytes.CutPrefix(data, []byte{folded})
	if !isFold {
		events := make([]stretto.Event, 1)
		if err := s.unpack(data, &events[0]); err != nil {
			return nil, err
		}
		return events, nil
	}
	small, err := s.decode(data)
	if err != nil {
		return nil, err
	}
	r, err := zlib.NewReader(bytes.NewReader(small))
	if err != nil {
		return nil, damaged(err)
	}
	plain, err := io.ReadAll(r) // to its end, where the checksum is
	var f struct {
		fold
		Shapes []stretto.Event `json:"shapes"`
	}
	if err = errors.Join(err, json.Unmarshal(plain, &f)); err != nil {
		return nil, damaged(err)
	}
	events, micros := make([]stretto.Event, len(f.Shape)), int64(0)
	for i, shape := range f.Shape {
		e := unshared(f.Shapes[shape])
		micros += f.Micros[i]
		e.Seq, e.Time, e.Text, f.Text = f.First+int64(i), time.UnixMicro(micros).UTC(), f.Text[:f.Bytes[i]], f.Text[f.Bytes[i]:]
		events[i] = e
	}
	return events, nil
}

// unshared returns a copy that its holder may change.
func unshared(e stretto.Event) stretto.Event {
	if e.Arguments, e.Original = bytes.Clone(e.Arguments), bytes.Clone(e.Original); e.Usage != nil {
		e.Usage = new(*e.Usage)
	}
	if e.Approved != nil {
		e.Approved = new(*e.Approved)
	}
	return e
}
