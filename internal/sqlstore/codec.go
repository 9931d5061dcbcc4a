package sqlstore

import (
	"encoding/json"
	"errors"
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// Codec transforms every stored value, as it does Temporal's payloads.
type Codec = converter.PayloadCodec

// encoded starts a value that went through a codec. No JSON starts with it, so
// a store can take on a codec late and still read its older rows.
const encoded = 0x01

func (s *shared) pack(v any) ([]byte, error) {
	plain, err := record{}.rewrite(v)
	if err != nil {
		return nil, err
	}
	return s.encode(plain)
}

func (s *shared) unpack(data []byte, v any) error {
	plain, err := s.decode(data)
	if err != nil {
		return err
	}
	return damaged(json.Unmarshal(plain, v))
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return final{fmt.Errorf("a stored value is damaged: %w", err)}
}

func (s *shared) encode(plain []byte) ([]byte, error) {
	return s.encodeAs(converter.MetadataEncodingJSON, plain)
}

func (s *shared) encodeAs(encoding string, plain []byte) ([]byte, error) {
	if s.codec == nil {
		return plain, nil
	}
	p, err := only(s.codec.Encode([]*commonpb.Payload{{
		Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)},
		Data:     plain,
	}}))
	if err != nil {
		return nil, fmt.Errorf("its codec cannot encode: %w", err)
	}
	data, err := p.Marshal()
	return append([]byte{encoded}, data...), err
}

func (s *shared) decode(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] != encoded {
		return data, nil
	}
	if s.codec == nil {
		return nil, final{errors.New("the store was written with a codec; open it with the same one")}
	}
	p := &commonpb.Payload{}
	if err := p.Unmarshal(data[1:]); err != nil {
		return nil, damaged(err)
	}
	p, err := only(s.codec.Decode([]*commonpb.Payload{p}))
	if err != nil {
		return nil, fmt.Errorf("its codec cannot decode: %w", err)
	}
	return p.GetData(), nil
}

func only(payloads []*commonpb.Payload, err error) (*commonpb.Payload, error) {
	if err != nil {
		return nil, err
	}
	if len(payloads) != 1 {
		return nil, fmt.Errorf("it returned %d payloads for one", len(payloads))
	}
	return payloads[0], nil
}
