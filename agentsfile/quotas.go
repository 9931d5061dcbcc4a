package agentsfile

import (
	"cmp"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

type priceSpec struct {
	source
	Input      *float64 `json:"input" doc:"The price of a million input tokens."`
	Output     *float64 `json:"output" doc:"The price of a million output tokens."`
	CacheRead  *float64 `json:"cache_read" doc:"Of a million read from the cache. The default is input."`
	CacheWrite *float64 `json:"cache_write" doc:"Of a million written to the cache. The default is input."`
}

type quotaSpec struct {
	source
	Per             []word        `json:"per" doc:"Scope keys. Each combination of values has its own allowance; with none, all share one."`
	MaxRunningTurns int           `json:"max_running_turns" doc:"Turns that may run at once. More wait their turn."`
	MaxTokens       int64         `json:"max_tokens" doc:"Tokens that may be spent within the window."`
	MaxCost         *float64      `json:"max_cost" doc:"What may be spent within the window, by the prices."`
	Window          time.Duration `json:"window" doc:"How far back spending counts. The default is for ever."`
}

func (b *builder) addPrices() error {
	for _, e := range b.spec.Prices {
		p := e.spec
		if p.Input == nil || p.Output == nil {
			return faultf(e.key, "the price of %s needs input and output", quote(e.name))
		}
		price := stretto.Price{Input: *p.Input, Output: *p.Output, CacheRead: *cmp.Or(p.CacheRead, p.Input), CacheWrite: *cmp.Or(p.CacheWrite, p.Input)}
		if err := price.Validate(); err != nil {
			return faultf(e.key, "the price of %s: %v", quote(e.name), err)
		}
		if b.file.Prices == nil {
			b.file.Prices = map[string]stretto.Price{}
		}
		b.file.Prices[e.name] = price
	}
	return nil
}

func (b *builder) addQuotas() error {
	for _, spec := range b.spec.Quotas {
		q := stretto.Quota{MaxRunningTurns: spec.MaxRunningTurns, MaxTokens: spec.MaxTokens, Window: spec.Window}
		for _, key := range spec.Per {
			q.Per = append(q.Per, key.value)
		}
		switch {
		case spec.MaxCost == nil:
		case *spec.MaxCost == 0:
			return faultf(spec.at("max_cost"), "max_cost is not above zero; leave it out for none")
		case len(b.spec.Prices) == 0:
			return faultf(spec.at("max_cost"), "max_cost needs prices, as in prices: {PROVIDER/MODEL: {input: 3, output: 15}}")
		default:
			q.MaxCost = *spec.MaxCost
		}
		if err := cmp.Or(q.Validate(), engine.CheckKeys(q.Per)); err != nil {
			return faultf(spec.key, "the quota: %v", err)
		}
		b.file.Quotas = append(b.file.Quotas, q)
	}
	return nil
}
