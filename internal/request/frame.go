// Package request decides what a model is sent: how a transcript becomes a
// request, what to try when a vendor refuses one, and when a turn is going round
// in circles. It has no store, no Temporal and no clock.
package request

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
)

// Frame is all that a request has besides the transcript. Its JSON is stored, so
// fields may be added and never renamed. A position counts a transcript's messages from 1.
type Frame struct {
	Model string `json:"model"`
	// The long texts are stored apart, under their digests.
	Instructions string             `json:"-"`
	Tools        []stretto.ToolSpec `json:"-"`
	Summary      string             `json:"-"`
	Digests      Digests            `json:"digests"`

	// Summary stands for the messages up to this position.
	Summarised int `json:"summarised,omitempty"`
	// Reasoning up to this position was signed over another prefix.
	Stale    int             `json:"stale,omitempty"`
	Notices  []Notice        `json:"notices,omitempty"`
	Remedies Remedies        `json:"remedies"` // never omitted, so that a frame that is read back has the same digest
	NoCalls  bool            `json:"no_calls,omitempty"`
	Output   json.RawMessage `json:"output,omitempty"`
}

// Digests name a frame's long texts.
type Digests struct {
	Instructions int64 `json:"instructions"`
	Tools        int64 `json:"tools"`
	Summary      int64 `json:"summary"`
}

// Notice is something that the model is told after the message at a position.
type Notice struct {
	At   int    `json:"at"`
	Text string `json:"text"`
	// InResult makes it a remark on that message's last result.
	InResult bool `json:"in_result,omitempty"`
}

// Digest names a sequence of texts.
func Digest[T ~string | ~[]byte](texts ...T) int64 {
	h := sha256.New()
	for _, t := range texts {
		h.Write(binary.AppendUvarint(nil, uint64(len(t))))
		h.Write([]byte(t))
	}
	return int64(binary.BigEndian.Uint64(h.Sum(nil)) >> 1)
}

func toolsDigest(tools ...stretto.ToolSpec) int64 {
	texts := make([][]byte, 0, 3*len(tools))
	for _, t := range tools {
		texts = append(texts, []byte(t.Name), []byte(t.Description), t.Schema)
	}
	return Digest(texts...)
}

// Build makes the request from the messages that follow the summary, each as [Shown] gives it.
func (f Frame) Build(messages []stretto.Message) stretto.ModelRequest {
	r := f.Remedies
	req := stretto.ModelRequest{
		Instructions: f.Instructions, Tools: r.tools(f.Tools), Plain: r.Plain,
		Messages: make([]stretto.Message, 0, len(messages)+len(f.Notices)+1),
	}
	req.NoCalls = f.NoCalls && len(req.Tools) > 0
	if !r.Plain {
		req.Output = f.Output
	}
	switch {
	case r.Forgotten > 0 && r.Forgotten >= f.Summarised:
		req.Messages = append(req.Messages, UserText(prompts.ForgottenNotice))
	case f.Summarised > 0:
		req.Messages = append(req.Messages, r.message(f.Summarised, UserText(prompts.SummaryNotice+f.Summary)))
	}
	notices := f.Notices
	tell := func(at int) {
		for ; len(notices) > 0 && notices[0].At <= at; notices = notices[1:] {
			req.Messages = notices[0].addTo(req.Messages)
		}
	}
	tell(f.Summarised)
	for i, m := range messages {
		at := f.Summarised + i + 1
		if at <= f.Stale && slices.ContainsFunc(m.Parts, signed) {
			m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), signed)
		}
		if at > r.Forgotten {
			req.Messages = append(req.Messages, r.message(at, m))
		}
		tell(at)
	}
	return req
}

func (n Notice) addTo(messages []stretto.Message) []stretto.Message {
	if !n.InResult {
		return append(messages, UserText(prompts.NoticeMark+n.Text))
	}
	if last := len(messages) - 1; last >= 0 && messages[last].Role == stretto.RoleTool {
		messages[last].Parts = slices.Clone(messages[last].Parts)
		remark(messages[last].Parts, "\n"+prompts.NoticeMark+n.Text)
	}
	return messages
}

// remark adds a line to the last result among parts.
func remark(parts []stretto.Part, line string) {
	for i, p := range slices.Backward(parts) {
		if p.Type == stretto.PartResult {
			parts[i].Text += "\n" + line
			return
		}
	}
}

// signed finds reasoning that a vendor may have bound to what came before it.
// Other reasoning stays, since some vendors insist on having it back.
func signed(p stretto.Part) bool {
	if p.Vendor == nil || p.Type != stretto.PartReasoning && p.Type != stretto.PartOpaque {
		return false
	}
	has := func(word string) bool { return bytes.Contains(p.Vendor.Data, []byte(word)) }
	return has(`"redacted_thinking"`) || p.Type == stretto.PartReasoning && (has("signature") || has("encrypted") || has("redacted"))
}

// UserText is a message in the user's role.
func UserText(s string) stretto.Message {
	return stretto.Message{Role: stretto.RoleUser, Parts: []stretto.Part{{Type: stretto.PartText, Text: s}}}
}

// Shown puts a task's report or a notice in the user's role, the only one that
// vendors allow there, and marks it as not the user's words.
func Shown(m stretto.Message) stretto.Message {
	var shown stretto.Message
	switch m.Role {
	case stretto.RoleNotice:
		shown = UserText(prompts.NoticeMark + m.Text())
	case stretto.RoleTask:
		shown = UserText(prompts.TaskNotice(m.Parts[0]))
		for _, media := range m.Parts[1:] {
			media.Call = ""
			shown.Parts = append(shown.Parts, media)
		}
	default:
		return m
	}
	shown.Turn = m.Turn
	return shown
}
