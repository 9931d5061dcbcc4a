// Package storekey encrypts the store's values with AES-256-GCM.
package storekey

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto/internal/secret"
)

const encoding = "binary/aes-256-gcm"

type codec []cipher.AEAD

// New takes keys of 32 bytes in base64, separated by commas. The first
// encrypts and any decrypts, so that a key can be replaced.
func New(keys string) (converter.PayloadCodec, error) {
	var c codec
	for text := range strings.SplitSeq(keys, ",") {
		secret.Register(text)
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
		if err != nil || len(key) != 32 {
			return nil, errors.New("a key is 32 bytes in base64; make one with `openssl rand -base64 32`")
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		c = append(c, aead)
	}
	return c, nil
}

func (c codec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	out := make([]*commonpb.Payload, len(payloads))
	for i, p := range payloads {
		plain, err := p.Marshal()
		if err != nil {
			return nil, err
		}
		out[i] = &commonpb.Payload{
			Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)},
			Data:     c[0].Seal(nil, nil, plain, nil),
		}
	}
	return out, nil
}

func (c codec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	out := make([]*commonpb.Payload, len(payloads))
	for i, p := range payloads {
		if got := p.GetMetadata()[converter.MetadataEncoding]; string(got) != encoding {
			return nil, fmt.Errorf("a value was written by another codec, as %q", got)
		}
		out[i] = &commonpb.Payload{}
		if err := c.open(p.GetData(), out[i]); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (c codec) open(sealed []byte, into *commonpb.Payload) error {
	for _, aead := range c {
		if plain, err := aead.Open(nil, nil, sealed, nil); err == nil {
			return into.Unmarshal(plain)
		}
	}
	return errors.New("STRETTO_STORE_KEY lacks the key that the store was written with")
}
