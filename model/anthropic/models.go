package anthropic

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model/internal/mend"
	"github.com/stretto/stretto/model/internal/wire"
)

const minBudget = 1024

var (
	// These models think within a budget of tokens; later ones take an effort.
	budgeted = regexp.MustCompile(`claude-(3|[a-z]+-4($|@|[-.][015]|-20))`)
	budgets  = map[string]int{"minimal": minBudget, "low": 2048, "medium": 8192, "high": 16384}

	thinksUnasked = regexp.MustCompile(`claude-(mythos|[a-z]+-[5-9])`)
	// These refuse thinking of the type "disabled".
	alwaysThinks       = regexp.MustCompile(`claude-(fable|mythos|opus-(5[-.][5-9]|[6-9]))`)
	thinksBetweenTools = regexp.MustCompile(`claude-sonnet-(5[-.][5-9]|[6-9])`)

	takesNoFormat = regexp.MustCompile(`claude-(3|[a-z]+-4($|@|[-.][01]|-20))`)
)

func enforcement(model string, family mend.Family) wire.Enforcement {
	switch {
	case takesNoFormat.MatchString(model):
		return wire.Never
	case family == mend.Claude:
		return wire.Always
	}
	return wire.WithoutTools
}

// thinking returns the request's thinking, if it has any, and its effort.
func (e encoder) thinking(turns []wire.Turn, plain bool) (thinking map[string]any, effort string) {
	effort = e.options.Reasoning
	switch {
	case effort == "" && (plain || !thinksUnasked.MatchString(e.model)):
		return nil, ""
	case effort == "none" && plain: // how to turn it off is our guess
		return nil, ""
	case effort == "none" && alwaysThinks.MatchString(e.model):
		return nil, "low"
	case effort == "none" && thinksBetweenTools.MatchString(e.model):
		return map[string]any{"type": "between_tools"}, ""
	case effort == "none":
		return map[string]any{"type": "disabled"}, ""
	case budgeted.MatchString(e.model):
		budget := min(cmp.Or(budgets[effort], budgets["high"]), cmp.Or(e.options.MaxOutputTokens, defaultMaxTokens)*3/4)
		if budget < minBudget || !beganWithThinking(turns) {
			return nil, ""
		}
		return map[string]any{"type": "enabled", "budget_tokens": budget}, ""
	case effort == "minimal":
		effort = "low"
	}
	thinking = map[string]any{"type": "adaptive"}
	if !plain {
		thinking["display"] = "summarized" // else its text is withheld
	}
	return thinking, effort
}

// beganWithThinking reports whether the tool loop under way, if there is one,
// opened with thinking. Thinking on a budget cannot be turned on half-way.
func beganWithThinking(turns []wire.Turn) bool {
	began := true
	for _, turn := range slices.Backward(turns) {
		if turn.Assistant {
			began = turn.Parts[0].Type == stretto.PartReasoning
		} else if len(turn.Results) == 0 {
			break
		}
	}
	return began
}
