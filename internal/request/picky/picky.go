// Package picky is a vendor for tests, which refuses requests by rules that it does not explain.
package picky

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/stretto/stretto"
)

// What rules look for.
const (
	BadImage = "bad image"
	Poison   = "POISON"
	Keyword  = "oneOf"
	BadTool  = "cursed"
)

// Rules are a vendor's. The zero value accepts everything.
type Rules struct {
	NoImages, BadImage bool
	MaxImages          int
	// Signatures must have been made over what precedes them.
	Signatures       bool
	Keyword, BadTool bool
	Poison, Extras   bool
	Window           int // in tokens

	Status  int // zero for an error in the stream
	Wording string
}

// Random picks rules, and a status and a wording that may well mislead.
func Random(rng *rand.Rand) Rules {
	maybe := func() bool { return rng.IntN(3) == 0 }
	wordings := []string{"no", "E1047", "Provider returned error", "bad image", "invalid signature", "invalid schema", "too long", "unknown parameter"}
	r := Rules{
		//nolint:staticcheck // two draws
		NoImages: maybe() && maybe(), BadImage: maybe(), Signatures: maybe(), Keyword: maybe(), BadTool: maybe(), Poison: maybe(), Extras: maybe(),
		Status: []int{0, 400, 400, 403, 404, 413, 422, 500}[rng.IntN(8)], Wording: wordings[rng.IntN(len(wordings))],
	}
	if maybe() {
		r.MaxImages = 1 + rng.IntN(3)
	}
	if maybe() {
		r.Window = 2000 + rng.IntN(6000)
	}
	return r
}

// Check returns the vendor's refusal of a request, if it has one.
func (r Rules) Check(req stretto.ModelRequest) error {
	if !r.refuses(req) {
		return nil
	}
	return &stretto.ModelError{Status: r.Status, Message: r.Wording, Retryable: r.Status >= 500}
}

func (r Rules) refuses(req stretto.ModelRequest) bool {
	size := len(req.Instructions)
	for _, t := range req.Tools {
		if size += len(t.Schema); r.BadTool && t.Name == BadTool || r.Keyword && bytes.Contains(t.Schema, []byte(Keyword)) {
			return true
		}
	}
	for i, m := range req.Messages {
		for _, p := range m.Parts {
			size += len(p.Text) + len(p.Arguments)
			if r.Poison && strings.Contains(p.Text+string(p.Arguments), Poison) {
				return true
			}
			if r.Signatures && p.Vendor != nil && !bytes.Equal(p.Vendor.Data, signature(req, i)) {
				return true
			}
		}
	}
	images := Images(req)
	return r.Extras && !req.Plain || r.Window > 0 && size/3 > r.Window ||
		r.NoImages && len(images) > 0 || r.MaxImages > 0 && len(images) > r.MaxImages || r.BadImage && slices.Contains(images, BadImage)
}

// Images lists the bytes of a request's media.
func Images(req stretto.ModelRequest) (images []string) {
	for _, m := range req.Messages {
		for _, p := range m.Parts {
			if p.Type == stretto.PartMedia {
				images = append(images, string(p.Data))
			}
		}
	}
	return images
}

// Sign returns the reasoning that starts a reply to the request.
func Sign(req stretto.ModelRequest) stretto.Part {
	return stretto.Part{Type: stretto.PartReasoning, Text: "hm", Vendor: &stretto.VendorData{API: "picky", Data: signature(req, len(req.Messages))}}
}

func signature(req stretto.ModelRequest, messages int) json.RawMessage {
	h := fnv.New64a()
	fmt.Fprint(h, req.Instructions, len(req.Tools))
	for _, t := range req.Tools {
		fmt.Fprint(h, t.Name, len(t.Schema))
	}
	for _, m := range req.Messages[:messages] {
		for _, p := range m.Parts {
			fmt.Fprint(h, p.Type, len(p.Text), len(p.Arguments), len(p.Data))
		}
	}
	return fmt.Appendf(nil, `{"signature":"%x"}`, h.Sum64())
}
