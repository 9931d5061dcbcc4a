package order

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can override these
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

type timed struct {
	Call
	seal, runs int
	start, end int // -1 until they happen
	saw        string
}

// mayOverlap restates the table of effects, apart from the code under test.
func mayOverlap(a, b Call) bool {
	writes := func(c Call) bool { return c.Class == Write || c.Class == Idempotent }
	return a.Class == Read && b.Class == Read || a.Class == Subagent && b.Class == Subagent ||
		writes(a) && writes(b) && a.Parallel && b.Parallel
}

func draw(t *rapid.T) (calls []*timed, streamEnd int) {
	for range rapid.IntRange(1, 12).Draw(t, "calls") {
		streamEnd += rapid.IntRange(0, 4).Draw(t, "gap")
		calls = append(calls, &timed{Call: Call{
			Class:    rapid.SampledFrom([]Class{Read, Read, Read, Idempotent, Write, Subagent}).Draw(t, "class"),
			Parallel: rapid.Bool().Draw(t, "parallel"),
			Held:     rapid.IntRange(0, 5).Draw(t, "held") == 0,
		}, seal: streamEnd, runs: rapid.IntRange(1, 9).Draw(t, "runs"), start: -1, end: -1})
	}
	return calls, streamEnd + rapid.IntRange(0, 6).Draw(t, "tail")
}

// play runs the calls on a clock. Each sees, when it starts, the writes that have ended.
func play(t *rapid.T, calls []*timed, streamEnd, width int) {
	var (
		s       Schedule
		written []int
	)
	for now := 0; now < 200; now++ {
		for i, c := range calls {
			if c.seal == now {
				s.Seal(i, c.Call)
			}
			if c.start >= 0 && c.start+c.runs == now {
				c.end = now
				s.Finish(i, false)
				if c.Class.Writes() {
					written = append(written, i)
				}
			}
		}
		if now == streamEnd {
			s.End(true)
		}
		for _, i := range s.Start(width) {
			require.Equal(t, -1, calls[i].start, "call %d started twice", i)
			calls[i].start, calls[i].saw = now, fmt.Sprint(slices.Sorted(slices.Values(written)))
		}
		require.LessOrEqual(t, s.Running(), width)
	}
}

func TestCallsSeeWhatTheyWouldIfRunOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		calls, streamEnd := draw(t)
		play(t, calls, streamEnd, rapid.IntRange(1, 13).Draw(t, "width"))
		var written []int
		for i, c := range calls {
			require.Positive(t, c.end, "call %d never finished", i)
			if !c.Class.Writes() || !c.Parallel { // parallel writes have declared that they do not care
				require.Equal(t, fmt.Sprint(written), c.saw, "call %d", i)
			}
			if c.Class.Writes() {
				written = append(written, i)
			}
		}
	})
}

func TestEachCallStartsAtTheEarliestMomentThatTheRulesAllow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		calls, streamEnd := draw(t)
		play(t, calls, streamEnd, len(calls))
		for i, c := range calls {
			earliest := c.seal
			if c.Held || c.Class == Write {
				earliest = streamEnd
			}
			for _, before := range calls[:i] {
				if !mayOverlap(before.Call, c.Call) {
					earliest = max(earliest, before.end)
				}
			}
			require.Equal(t, earliest, c.start, "call %d", i)
		}
	})
}

func TestRepeatedAndReorderedSealsStartEachCallOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s       Schedule
			started []int
		)
		for _, i := range rapid.Permutation([]int{0, 1, 2, 3, 0, 1, 2, 3}).Draw(t, "seals") {
			s.Seal(i, Call{Class: Read})
			started = append(started, s.Start(8)...)
		}
		require.Equal(t, []int{0, 1, 2, 3}, started)
	})
}

func TestNothingStartsAfterAnAbnormalEndOrBehindABlockingCall(t *testing.T) {
	var cut Schedule
	cut.Seal(0, Call{Class: Write})
	cut.Seal(1, Call{Class: Read})
	cut.End(false)
	assert.Empty(t, cut.Start(8))
	assert.Equal(t, -1, cut.LastStarted())

	var blocked Schedule
	blocked.Seal(0, Call{Class: Idempotent})
	blocked.Seal(1, Call{Class: Read})
	blocked.End(true)
	assert.Equal(t, []int{0}, blocked.Start(8))
	blocked.Finish(0, true)
	assert.Empty(t, blocked.Start(8))
}

func TestAHeldCallHoldsOnlyItselfUntilItIsReleased(t *testing.T) {
	var s Schedule
	s.Seal(0, Call{Class: Read, Held: true})
	s.Seal(1, Call{Class: Read})
	assert.Equal(t, []int{1}, s.Start(8))
	s.Seal(0, Call{Class: Read})
	s.Seal(0, Call{Class: Read, Held: true}) // the first seal again, late
	assert.Equal(t, []int{0}, s.Start(8))
}
