package request_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/request/picky"
)

const (
	simple = `{"type":"object","properties":{}}`
	fancy  = `{"type":"object","properties":{"a":{"oneOf":[{"type":"string"}]}}}`
)

func TestEveryConversationsNextTurnCompletesWhateverTheVendorsRules(t *testing.T) {
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 12))
		rules := picky.Random(rng)
		c := newTalk(func(req stretto.ModelRequest) error { return rules.Check(req) }, spec("look", simple), spec("pick", fancy), spec(picky.BadTool, simple))
		pick := func(s ...string) string { return s[rng.IntN(len(s))] }
		for turn := range 8 {
			where := fmt.Sprintf("seed %d, turn %d, %+v", seed, turn, rules)
			switch rng.IntN(10) {
			case 0:
				c.step.Instructions += " More."
			case 1:
				rules = picky.Random(rng)
				continue
			case 2: // as an earlier release would have left it
				c.step.Memory = request.Memory{}
			}
			c.step.Turn++
			c.requests = 0
			said := pick("hi", "hi", picky.Poison, strings.Repeat("long ", rng.IntN(5000)))
			c.add(stretto.RoleUser, words(said), []stretto.Part{words("."), image("good"), image(picky.BadImage)}[rng.IntN(3)])
			err := c.call(pick(`{}`, `{"a":"`+picky.Poison+`"}`), pick("fine", picky.Poison, strings.Repeat("data ", rng.IntN(2000))))
			if err == nil {
				err = c.take(words("done"))
			}
			if said != picky.Poison {
				require.NoError(t, err, where)
			}
			require.NoError(t, c.say(words("and now?")), where)
			require.Contains(t, c.text(), "and now?", where)
			require.Less(t, c.requests, 250, where)
			require.Equal(t, "look", c.sent.Tools[0].Name, "a tool that did no harm: %s", where)
		}
	}
}

func TestAKeptRemedyCostsLaterTurnsNothing(t *testing.T) {
	for _, status := range []int{0, 400, 404, 413, 422, 500} {
		rules := picky.Rules{NoImages: true, Keyword: true, BadTool: true, Extras: true, Signatures: true, Status: status, Wording: "?"}
		c := newTalk(rules.Check, spec("look", simple), spec(picky.BadTool, simple), spec("pick", fancy))
		require.NoError(t, c.say(words("hi"), image("a")), status)
		assert.Equal(t, []stretto.ToolSpec{spec("look", simple), spec("pick", `{"properties":{"a":{"type":"string"}},"type":"object"}`)}, c.sent.Tools)
		c.requests = 0
		require.NoError(t, c.say(words("more")))
		assert.Equal(t, 1, c.requests)

		c.step.Model, c.answer = "another", picky.Rules{}.Check
		require.NoError(t, c.say(words("and you?")))
		assert.Len(t, c.sent.Tools, 3)
		assert.Equal(t, []string{"a"}, picky.Images(c.sent))
	}
}

func TestMediaIsLeftOutOldestFirstAndABadImageCostsOnlyItself(t *testing.T) {
	for _, wording := range []string{"too many images", "?"} {
		c := newTalk(picky.Rules{MaxImages: 3, BadImage: true, Status: 400, Wording: wording}.Check)
		for _, data := range []string{"a", "b", picky.BadImage, "c"} {
			require.NoError(t, c.say(image(data)))
		}
		assert.Equal(t, []string{"a", "b", "c"}, picky.Images(c.sent))
		require.NoError(t, c.say(image("d"), image("e")))
		assert.Equal(t, []string{"c", "d", "e"}, picky.Images(c.sent))
	}
}

func TestOneBadToolAmongManyIsFound(t *testing.T) {
	var tools []stretto.ToolSpec
	for i := range 100 {
		tools = append(tools, spec(fmt.Sprint("t", i), fancy))
	}
	tools[37].Name = picky.BadTool
	for wording, most := range map[string]int{"Invalid schema for function 'cursed'": 3, "tools.37.input_schema: no": 3, "?": 24} {
		c := newTalk(picky.Rules{BadTool: true, Status: 400, Wording: wording}.Check, tools...)
		require.NoError(t, c.say(words("hi")))
		assert.Len(t, c.sent.Tools, 99)
		assert.JSONEq(t, fancy, string(c.sent.Tools[0].Schema))
		assert.LessOrEqual(t, c.requests, most, wording)
	}
}

func TestAnOutageDropsNothingWheneverItEnds(t *testing.T) {
	for _, wording := range []string{"?", "the image server is down"} {
		for length := 1; length < 12; length++ {
			c := newTalk(picky.Rules{}.Check, spec("pick", fancy))
			require.NoError(t, c.say(image("a")))
			c.requests, c.answer = 0, func(stretto.ModelRequest) error {
				if c.requests <= length {
					return &stretto.ModelError{Status: 500, Message: wording, Retryable: true}
				}
				return nil
			}
			require.NoError(t, c.say(image("b")))
			assert.Empty(t, c.adjusted, length)
			assert.Equal(t, []string{"a", "b"}, picky.Images(c.sent))
		}
	}
}

func TestAnErrorThatNoRemedyMendsDropsNothingAndCostsLittle(t *testing.T) {
	for failure, requests := range map[stretto.ModelError]int{
		{Status: 400, Message: "Your credit balance is too low"}: 1, {Status: 401}: 1, {Status: 400, Message: "pay up"}: 2,
		{Status: 429, Retryable: true}: 10, {Status: 529, Retryable: true}: 10, {Unreachable: true, Retryable: true}: 10, // one for each attempt
	} {
		c := newTalk(func(stretto.ModelRequest) error { return &failure }, spec("pick", fancy))
		assert.Equal(t, &failure, c.say(words("hi"), image("a")))
		assert.Equal(t, requests, c.requests, failure)
		c.answer = picky.Rules{}.Check
		require.NoError(t, c.say(words("again")))
		assert.Equal(t, []string{"a"}, picky.Images(c.sent))
	}
}

func TestWhatChangesIsAppendedAndStaleReasoningIsNeverSent(t *testing.T) {
	c := newTalk(picky.Rules{Signatures: true, Status: 400}.Check, spec("look", simple))
	for i, change := range []struct {
		do        func()
		reasoning int
		has       string
	}{
		{func() {}, 0, ""},
		{func() { c.step.Output = json.RawMessage(`{"title":"mine"}`) }, 1, "mine"},
		{func() { c.step.Output, c.step.Notes = nil, []stretto.Note{{ID: "n", Text: "likes tea"}} }, 2, "likes tea"},
		{func() { c.step.Last = true }, 3, "run out of steps"},
		{func() { c.step.Last, c.step.Notes = false, nil }, 0, ""},
		{func() {}, 1, ""},
		{func() { c.step.Instructions = "Edited." }, 0, ""},
		{func() { c.step.Tools = nil }, 0, ""},
	} {
		change.do()
		require.NoError(t, c.say(words("hi")))
		require.Equal(t, i+1, c.requests)
		sent, err := json.Marshal(c.sent)
		require.NoError(t, err)
		assert.Equal(t, change.reasoning, strings.Count(string(sent), "signature"), i)
		assert.Contains(t, c.text(), change.has)
		assert.Equal(t, len(c.step.Notes) > 0, strings.Contains(string(sent), "likes tea"))
	}
}

func TestASmallWindowIsLearntAndNotSummarisedAtEveryStep(t *testing.T) {
	tools := spec("look", `{"type":"object","description":"`+strings.Repeat("x", 5000)+`"}`)
	c := newTalk(picky.Rules{Window: 4000, Status: 400, Wording: "?"}.Check, tools)
	require.NoError(t, c.say(words("go")))
	for range 200 {
		require.NoError(t, c.call(`{}`, strings.Repeat("data ", 60)))
	}
	assert.Equal(t, []stretto.ToolSpec{tools}, c.sent.Tools)
	assert.LessOrEqual(t, len(c.adjusted), 3)
	assert.Less(t, c.requests, 260)
}

func TestSilentTruncationIsNoticedButATestServersConstantIsNot(t *testing.T) {
	for counted, due := range map[int64]bool{10: false, 4000: true, 9000: false} {
		c := newTalk(picky.Rules{}.Check)
		for range 10 {
			require.NoError(t, c.say(words(strings.Repeat("word ", 800))))
		}
		plan := c.step.Plan()
		plan.Counted(plan.Request(), stretto.Usage{Input: counted})
		c.step.Memory = plan.Memory
		assert.Equal(t, due, c.step.DueSummary(plan, plan.Request()) != nil, counted)
	}
}

func TestALoopIsWarnedOfAndThenStoppedButPollingIsNot(t *testing.T) {
	same := func(int) string { return "same" }
	for name, tc := range map[string]struct {
		calls      request.Calls
		result     func(int) string
		warn, stop int
	}{
		"a write":            {request.Calls{Wrote: true}, same, 3, 5},
		"two writes in turn": {request.Calls{Wrote: true}, func(n int) string { return fmt.Sprint(n % 2) }, 4, 6},
		"a read":             {request.Calls{}, same, 10, 30},
		"results that move":  {request.Calls{Wrote: true}, func(n int) string { return fmt.Sprint(n) }, 0, 0},
		"a read that waits":  {request.Calls{Took: 5 * time.Second}, same, 0, 0},
	} {
		c := newTalk(picky.Rules{Signatures: true, Status: 400}.Check)
		require.NoError(t, c.say(words("go")))
		var warn, stop int
		for n := 0; n < 40 && stop == 0; n++ {
			if c.step.Memory.Loop = c.step.Watch(tc.calls); c.step.Memory.Loop.Stop {
				stop = n
			}
			require.NoError(t, c.call(`{}`, tc.result(n)))
			if warn == 0 && strings.Contains(c.text(), "same calls") {
				warn = n
			}
		}
		assert.Equal(t, []int{tc.warn, tc.stop}, []int{warn, stop}, name)
		assert.Empty(t, c.adjusted, name)
	}
}
