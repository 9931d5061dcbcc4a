package mcp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/tools/internal/wire"
)

// result reads a call's answer. The tool has run, so what is not understood is
// shown as JSON rather than refused.
func (s *Server) result(raw json.RawMessage) (stretto.Result, error) {
	answer, _ := schema.Decode(raw) // it is part of a message
	res, ok := answer.(map[string]any)
	if !ok {
		res = map[string]any{"content": answer}
	}
	if res["resultType"] == "input_required" || res["inputRequests"] != nil || field(res, "requestState") != "" {
		return stretto.Result{}, s.wrap(errors.New("the tool asks for further input, which Stretto cannot give it"))
	}
	blocks, ok := res["content"].([]any)
	if !ok && res["content"] != nil {
		blocks = []any{res["content"]}
	}
	var out stretto.Result
	var lines []string
	size := 0
	for _, block := range blocks {
		line, media := readBlock(block)
		lines = append(lines, line)
		if media != nil {
			out.Media, size = append(out.Media, *media), size+len(media.Data)
		}
	}
	if structured := res["structuredContent"]; structured != nil && !repeats(structured, blocks, lines) {
		lines = append(lines, asJSON(structured))
	}
	out.Text = strings.Join(lines, "\n")
	switch {
	case size+len(out.Text) > s.opts.MaxResultBytes:
		return stretto.Result{}, fmt.Errorf("%w: the tool ran, but its result is over the limit of %d bytes", stretto.ErrTooLarge, s.opts.MaxResultBytes)
	case res["isError"] == true:
		return stretto.Result{}, errors.New(cmp.Or(out.Text, "the tool failed without saying why"))
	}
	return out, nil
}

func readBlock(block any) (line string, media *stretto.Part) {
	b, _ := block.(map[string]any)
	kind := field(b, "type")
	if resource, ok := b["resource"].(map[string]any); ok && kind == "resource" {
		b, kind = resource, "text"
	}
	if data, err := base64.StdEncoding.DecodeString(cmp.Or(field(b, "data"), field(b, "blob"))); err == nil && len(data) > 0 {
		// The bytes decide: a vendor refuses a whole request over one mislabelled image.
		if sniffed := http.DetectContentType(data); wire.IsMedia(sniffed) {
			return wire.Describe(sniffed, data), new(stretto.Media(sniffed, data))
		} else if b["mimeType"] != nil || b["blob"] != nil {
			return wire.Omit(cmp.Or(field(b, "mimeType"), sniffed), data), nil
		}
	}
	if text, ok := b["text"].(string); ok && kind == "text" {
		return text, nil
	}
	if kind == "resource_link" {
		return strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", field(b, "name"), field(b, "uri"), field(b, "description"))), nil
	}
	return asJSON(block), nil
}

// repeats reports whether structured says only what the content does. Servers
// are asked to send both, and wrap what is not an object in one of a single field.
func repeats(structured any, blocks []any, lines []string) bool {
	forms := []any{structured}
	if fields, _ := structured.(map[string]any); len(fields) == 1 {
		for _, only := range fields {
			forms = append(forms, only)
		}
	}
	return len(blocks) > 0 && slices.ContainsFunc(forms, func(form any) bool {
		return schema.Equal(form, blocks) || slices.ContainsFunc(lines, func(line string) bool {
			if schema.Equal(line, form) {
				return true
			}
			parsed, err := schema.Decode([]byte(line))
			return err == nil && schema.Equal(parsed, form)
		})
	})
}

func field(object map[string]any, name string) string {
	s, _ := object[name].(string)
	return s
}

func asJSON(v any) string {
	data, _ := schema.Marshal(v) // it came from JSON
	return string(data)
}
