package request

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
)

type kind int

// The kinds of remedy, in the order in which they are tried if nothing suggests another.
const (
	plain kind = iota
	bare
	media
	mend
	summarise
	clipText
	drop
	blank
	forget
)

// option is the smallest thing that can be done to a request.
type option struct {
	kind kind
	at   int   // a position
	n    int   // a part's index, or a number of bytes
	tool int64 // a digest
}

// Texts are clipped to the first of these that is enough.
var clipSizes = []int{256 << 10, 64 << 10, 16 << 10, 4 << 10, 1 << 10}

// with returns r and the options together, in one form whatever their order.
func (r Remedies) with(options []option) Remedies {
	left, clips := map[int][]int{}, map[int]int{}
	maps.Copy(left, r.Media)
	maps.Copy(clips, r.Clips)
	r.Media, r.Clips, r.Mended, r.Dropped = left, clips, slices.Clone(r.Mended), slices.Clone(r.Dropped)
	for _, o := range options {
		switch o.kind {
		case plain:
			r.Plain = true
		case bare:
			r.Bare = o.at
		case media:
			r.Media[o.at] = append(slices.Clip(r.Media[o.at]), o.n)
			slices.Sort(r.Media[o.at])
		case mend:
			r.Mended = append(r.Mended, o.tool)
		case drop:
			r.Dropped = append(r.Dropped, o.tool)
		case clipText, blank:
			if limit, clipped := r.Clips[o.at]; !clipped || o.n < limit {
				r.Clips[o.at] = o.n
			}
		case forget:
			r.Forgotten = o.at
		}
	}
	r.Mended = slices.DeleteFunc(r.Mended, func(id int64) bool { return slices.Contains(r.Dropped, id) })
	slices.Sort(r.Mended)
	slices.Sort(r.Dropped)
	return r
}

// options lists what is left to do to a plan. Within a kind, what is missed least comes first.
func (s Step) options(p Plan) (all []option) {
	r := p.Frame.Remedies
	add := func(is bool, o option) {
		if is {
			all = append(all, o)
		}
	}
	add(!r.Plain, option{kind: plain})
	for _, t := range slices.Backward(s.Tools) {
		id := toolsDigest(t)
		offered := !slices.Contains(r.Dropped, id)
		add(offered && !slices.Contains(r.Mended, id) && !bytes.Equal(minimal(t.Schema), t.Schema), option{kind: mend, tool: id})
		add(offered, option{kind: drop, tool: id})
	}
	var vendorData bool
	earlier := 0 // the last position before this turn
	for i, m := range slices.Concat([]stretto.Message{UserText(s.Summary)}, s.Messages) {
		at := s.Summarised + i
		if at <= r.Forgotten {
			continue
		}
		longest := 0
		for j, part := range m.Parts {
			longest = max(longest, len(part.Text), len(part.Arguments))
			add(part.Type == stretto.PartMedia && !slices.Contains(r.Media[at], j), option{kind: media, at: at, n: j})
			vendorData = vendorData || at > r.Bare && (part.Type == stretto.PartReasoning || part.Vendor != nil)
		}
		if limit, clipped := r.Clips[at]; clipped {
			longest = min(longest, limit)
		}
		for _, size := range clipSizes {
			add(longest > size, option{kind: clipText, at: at, n: size})
		}
		// A turn without its question or its calls would be no turn: it fails, and the next can do without them.
		add(longest > 0 && (m.Turn != s.Turn || m.Role != stretto.RoleUser || strings.HasPrefix(m.Text(), prompts.Automatic)), option{kind: blank, at: at})
		if i > 0 && m.Turn != s.Turn {
			earlier = at
		}
	}
	add(vendorData, option{kind: bare, at: s.end()})
	add(cut(s.Messages, 0) > 0, option{kind: summarise})
	add(earlier > 0, option{kind: forget, at: earlier})
	return all
}

// clues is what the error and the conversation's past say about each kind of remedy.
type clues struct {
	named    map[kind]bool // by the wording
	unlikely map[kind]bool // since it has not changed from a request that was accepted
}

func (s Step) clues(p Plan, e *stretto.ModelError, options []option) clues {
	c := clues{named: map[kind]bool{
		plain: aboutExtras.MatchString(e.Message), bare: aboutReasoning.MatchString(e.Message),
		media: aboutMedia.MatchString(e.Message) || e.Status == http.StatusRequestEntityTooLarge,
		mend:  aboutTools.MatchString(e.Message), summarise: e.Overflow || aboutLength.MatchString(e.Message),
	}, unlikely: map[kind]bool{}}
	c.named[drop], c.named[clipText] = c.named[mend], c.named[summarise]
	if last := s.Memory.Last; last.Model == s.Model {
		c.unlikely[plain] = bytes.Equal(last.Output, p.Frame.Output)
		c.unlikely[mend] = last.Digests.Tools == p.Frame.Digests.Tools
		c.unlikely[drop] = c.unlikely[mend]
		c.unlikely[media] = !s.newMedia(options)
		c.unlikely[bare] = s.lessons().Shrunk
	}
	// A short request is hardly too long, and a summary would cost more of it than the one message at fault.
	c.unlikely[summarise] = estimate(p.Request()) < minWindow
	return c
}

func (s Step) newMedia(options []option) bool {
	return slices.ContainsFunc(options, func(o option) bool {
		return o.kind == media && (o.at > s.Memory.Messages || s.Memory.Last.Model != s.Model)
	})
}

// rungs groups options in the order of trying, and says how many of the groups the wording names.
func (c clues) rungs(options []option) (rungs [][]option, named int) {
	rank := func(o option) int {
		switch {
		case c.named[o.kind]:
			return 0
		case o.kind == forget:
			return 5
		case o.kind == summarise && c.unlikely[o.kind]:
			return 4
		case o.kind == blank:
			return 3
		case c.unlikely[o.kind]:
			return 2
		}
		return 1
	}
	order := func(a, b option) int {
		if a.kind == clipText && b.kind == clipText {
			return b.n - a.n
		}
		return cmp.Or(rank(a)-rank(b), int(a.kind-b.kind))
	}
	options = slices.Clone(options)
	slices.SortStableFunc(options, order)
	for i, o := range options {
		if i == 0 || order(options[i-1], o) != 0 {
			if rungs = append(rungs, nil); c.named[o.kind] {
				named++
			}
		}
		rungs[len(rungs)-1] = append(rungs[len(rungs)-1], o)
	}
	return rungs, named
}

// guesses are single options worth trying alone: those for a tool that the error
// names, and the oldest attachment, for a cap that each new one trips.
func (s Step) guesses(p Plan, e *stretto.ModelError, c clues, options []option) (guesses []option) {
	var named []int64
	for i, t := range p.Request().Tools {
		mention := regexp.MustCompile(fmt.Sprintf("['\"`]%s['\"`]|(tools|declarations)[.\\[]%d\\b", regexp.QuoteMeta(t.Name), i))
		if j := slices.IndexFunc(s.Tools, func(own stretto.ToolSpec) bool { return own.Name == t.Name }); mention.MatchString(e.Message) {
			named = append(named, toolsDigest(s.Tools[j]))
		}
	}
	for _, o := range options {
		if len(named) == 1 && o.tool == named[0] {
			guesses = append(guesses, o)
		}
	}
	if i := slices.IndexFunc(options, func(o option) bool { return o.kind == media }); i >= 0 &&
		(c.named[media] || len(p.Frame.Remedies.Media) > 0 && !c.unlikely[media]) {
		guesses = append(guesses, options[i])
	}
	return guesses
}
