package schema

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const payment = `{"type":"object","$defs":{"line":{"properties":{"amount":{},"kiosk":{},"lines":{"items":{"$ref":"#/$defs/line"}}}}},
	"allOf":[{"$ref":"#/$defs/line"}],"properties":{"env":{"additionalProperties":{"type":"string"}},"headers":{"type":"object"},"x":{},"X":{}}}`

func TestArgumentsThatReadersWouldTakeDifferentlyAreRefused(t *testing.T) {
	for _, c := range []struct{ schema, arguments, refusal string }{
		{payment, `{"amount":5000,"Amount":1}`, `"Amount" must be spelt "amount"`},
		{payment, `{"Amount":1}`, `must be spelt "amount"`},
		{payment, `{"\u212aio\u017fk":1}`, `must be spelt "kiosk"`},
		{payment, `{"lines":[{},{"lines":[{"AMOUNT":1}]}]}`, `must be spelt "amount"`},
		{payment, `{"lines":[{"amount":1,"\u0061mount":2}]}`, "twice"},
		{payment, `{"lines":[{"fees":1,"fee\u017f":2}]}`, "only in case"},
		{"", `{"amount":5000,"Amount":1}`, "only in case"},
		{payment, `{"env":{"a":"1","a":"2"}}`, "twice"},
		{payment, `{"amount":1,"other":2,"x":1,"X":2}`, ""},
		{payment, `{"env":{"http_proxy":"a","HTTP_PROXY":"b","Amount":"c"},"headers":{"a":1,"A":2}}`, ""},
		{"", `{"env":{"a":1,"A":2}}`, ""},
		{`{"type":"object","additionalProperties":true}`, `{"a":1,"A":2}`, ""},
		{`{"type":"object","additionalProperties":{"type":"number"}}`, `{"a":1,"A":2}`, ""},
	} {
		if err := CheckArguments([]byte(c.schema), []byte(c.arguments)); c.refusal == "" {
			assert.NoError(t, err, c.arguments)
		} else {
			assert.ErrorContains(t, err, c.refusal, c.arguments)
		}
	}
}

type line struct {
	Amount any    `json:"amount"`
	Kiosk  any    `json:"kiosk"`
	Lines  []line `json:"lines"`
}

// What either check passes, a struct and a map read alike.
func FuzzSpelling(f *testing.F) {
	f.Add(`{"amount":5000,"Amount":1}`)
	f.Add(`{"kiosk":"a","lines":[{"amount":2,"Kiosk":1},{"lines":[{"amount":[{}]}]}],"env":{"a":"","A":""}}`)
	f.Add(`{"amount":1,"lines":[{"amount":2}],"amount":3}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		var loose line
		var exact any
		passes := CheckArguments([]byte(payment), []byte(arguments)) == nil || Unmarshal([]byte(arguments), new(line)) == nil
		if !passes || json.Unmarshal([]byte(arguments), &loose) != nil || json.Unmarshal([]byte(arguments), &exact) != nil {
			return
		}
		var same func(line, any)
		same = func(l line, v any) {
			require.Equal(t, []any{child(v, "amount"), child(v, "kiosk")}, []any{l.Amount, l.Kiosk})
			lines, _ := child(v, "lines").([]any)
			require.Len(t, l.Lines, len(lines))
			for i := range lines {
				same(l.Lines[i], lines[i])
			}
		}
		same(loose, exact)
	})
}
