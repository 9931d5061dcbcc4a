package model_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/strettotest"
)

const claude, gpt, gemini3, local = "claude-sonnet-5-5", "gpt-5.5", "gemini-3-flash", "qwen3"

var (
	toolSchema = map[string]string{
		messagesAPI: "tools.0.input_schema", chatAPI: "tools.0.function.parameters",
		responsesAPI: "tools.0.parameters", geminiAPI: "tools.0.functionDeclarations.0.parametersJsonSchema",
	}
	answerSchema = map[string]string{
		messagesAPI: "output_config.format.schema", chatAPI: "response_format.json_schema.schema",
		responsesAPI: "text.format.schema", geminiAPI: "generationConfig.responseJsonSchema",
	}
	ownModel = map[string]string{messagesAPI: claude, chatAPI: gpt, responsesAPI: gpt, geminiAPI: gemini3}
)

func withSchema(raw string) stretto.ModelRequest {
	req := ask("tide")
	req.Tools[0].Schema = json.RawMessage(raw)
	return req
}

func property(raw string) string { return `{"type":"object","properties":{"a":` + raw + `}}` }

func TestToolSchemasAreMended(t *testing.T) {
	const (
		tree = `{"type":"object","properties":{"a":{"$ref":"#/definitions/n"}},"definitions":{"n":{"type":"object","properties":{"next":{"$ref":"#/definitions/n"}}}}}`
		fine = `{"type":"object","properties":{"z":{"type":"string","pattern":"^\\d+$","format":"date"},"a":{"type":["null","integer"],"minimum":1}},"required":["z"],"additionalProperties":false}`
	)
	for name, c := range map[string]struct{ model, schema, want string }{
		"what is fine stays, in order": {gpt, fine, fine},
		"no schema":                    {gpt, ``, `{"type":"object","properties":{}}`},
		"no properties":                {gpt, `{"type":"object"}`, `{"type":"object","properties":{}}`},
		"not JSON":                     {gpt, `{"type":`, `{"type":"object","properties":{}}`},
		"PHP's empty object":           {gpt, `{"type":"object","properties":[],"required":null}`, `{"type":"object","properties":{}}`},
		"a map stays open":             {local, property(`{"type":"object","properties":{}}`), property(`{"type":"object"}`)},
		"no items":                     {gpt, property(`{"type":"array"}`), property(`{"type":"array","items":{}}`)},
		"a tuple":                      {gpt, property(`{"type":"array","items":[{"type":"number"},{"type":"number"}]}`), property(`{"type":"array","items":{"type":"number"},"description":"(in order: [{\"type\":\"number\"},{\"type\":\"number\"}])"}`)},
		"boolean schemas":              {local, `{"type":"object","properties":{"a":true,"b":false}}`, property(`{"description":"(any JSON value)"}`)},
		"draft 4":                      {claude, property(`{"type":"number","minimum":0,"exclusiveMinimum":true}`), property(`{"type":"number","exclusiveMinimum":0}`)},
		"nullable":                     {claude, property(`{"type":"string","enum":["x"],"nullable":true}`), property(`{"type":["string","null"],"enum":["x",null]}`)},
		"a look-ahead":                 {gpt, property(`{"type":"string","pattern":"^(?!x)"}`), property(`{"type":"string","description":"(pattern: \"^(?!x)\")"}`)},
		"too much for a grammar":       {local, property(`{"type":"string","description":"A.","pattern":"\\S","maxLength":65536}`), property(`{"type":"string","description":"A. (pattern: \"\\\\S\", maxLength: 65536)"}`)},
		"big integers keep their digits": {
			claude, property(`{"type":"integer","maximum":18446744073709551615}`), property(`{"type":"integer","description":"(maximum: 18446744073709551615)"}`),
		},
		"const for Gemini":       {gemini3, `{"$schema":"x","type":"object","properties":{"a":{"const":"x"}}}`, property(`{"type":"string","enum":["x"]}`)},
		"references are kept":    {claude, tree, `{"type":"object","properties":{"a":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"object","properties":{"next":{"$ref":"#/$defs/n"}}}}}`},
		"references are cut":     {gemini3, tree, property(`{"type":"object","properties":{"next":{"type":"object"}}}`)},
		"a reference to nowhere": {gpt, property(`{"$ref":"other.json#/a"}`), property(`{}`)},
		"allOf at the top": {
			claude, `{"allOf":[{"$ref":"#/$defs/a"},{"properties":{"b":{"type":"null"}},"required":["b"]}],"$defs":{"a":{"properties":{"a":{"type":"null"}},"required":["a"]}}}`,
			`{"properties":{"a":{"type":"null"},"b":{"type":"null"}},"required":["a","b"],"type":"object"}`,
		},
		"oneOf at the top": {
			claude, `{"type":"object","oneOf":[{"properties":{"k":{"const":1},"a":{"type":"null"}},"required":["k","a"]},{"properties":{"k":{"const":2}},"required":["k"]}]}`,
			`{"type":"object","properties":{"k":{"anyOf":[{"const":1},{"const":2}]},"a":{"type":"null"}},"required":["k"],"description":"(give k = 1, a; or k = 2)"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, sent(t, chatAPI, setup{model: c.model}, withSchema(c.schema)).Get(toolSchema[chatAPI]).Raw)
		})
	}
}

// randomSchema writes valid schemas of many shapes, with references in circles.
func randomSchema(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, `true`, `false`, `{}`, `{"type":"string","pattern":"^x"}`, `{"type":"integer","exclusiveMinimum":0}`, `{"type":"array"}`,
			`{"type":"object"}`, `{"const":"x"}`, `{"enum":[1,null]}`, `{"$ref":"#/$defs/d"}`, `{"required":["a"]}`, `{"type":["null","array"]}`)
	}
	next := func() string { return randomSchema(random, random.IntN(depth)) }
	switch random.IntN(4) {
	case 0:
		return fmt.Sprintf(`{%q:[%s,%s]}`, pick(random, "anyOf", "oneOf", "allOf"), next(), next())
	case 1:
		return fmt.Sprintf(`{"type":"array","items":%s}`, next())
	}
	return fmt.Sprintf(`{"type":"object","properties":{"a":%s,"b":%s}%s}`, next(), next(),
		pick(random, "", `,"required":["a"]`, `,"additionalProperties":false`, `,"anyOf":[{"required":["a"]},{"required":["b"]}]`))
}

func randomValue(random *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(random, `"x"`, `1`, `null`, `[]`, `{}`)
	}
	next := func() string { return randomValue(random, random.IntN(depth)) }
	return pick(random, `{"a":`+next()+`}`, `{"b":`+next()+`}`, `{"a":`+next()+`,"b":`+next()+`}`, `[`+next()+`]`)
}

func TestAnyToolSchemaIsAcceptedAndStillTakesItsArguments(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		random, valid := rand.New(rand.NewPCG(3, 0)), 0
		for range 100 {
			branch := func() string {
				return fmt.Sprintf(`{"properties":{"a":%s,"b":%s}%s}`, randomSchema(random, 3), randomSchema(random, 1), pick(random, "", `,"required":["b"]`))
			}
			raw := fmt.Sprintf(`{"type":"object",%q:[%s,%s],"$defs":{"d":%s}}`, pick(random, "anyOf", "oneOf", "allOf"),
				branch(), branch(), property(randomSchema(random, 2)))
			req := withSchema(raw)
			req.Output = json.RawMessage(raw)
			mended := sent(t, api, setup{model: pick(random, ownModel[api], local)}, req).Get(toolSchema[api]).Raw
			for range 20 {
				if value := []byte(randomValue(random, 3)); schema.Validate(json.RawMessage(raw), value) == nil {
					valid++
					require.NoError(t, schema.Validate(json.RawMessage(mended), value), "%s\n%s\n%s", raw, mended, value)
				}
			}
		}
		assert.Greater(t, valid, 200)
	})
}

func TestReferencesThatMultiplyDoNotMultiplyTheRequest(t *testing.T) {
	var defs []string
	for i := range 40 {
		defs = append(defs, fmt.Sprintf(`"d%d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`, i, i+1))
	}
	body := sent(t, geminiAPI, setup{}, withSchema(`{"$ref":"#/$defs/d0","$defs":{`+strings.Join(defs, ",")+`}}`))
	assert.Less(t, len(body.Raw), 256<<10)
}

func TestArgumentsRenamedForClaudeComeBackUnderTheirOwnNames(t *testing.T) {
	const own, renamed = `{"SentAt<":9007199254740993,"SentAt_":2}`, `{"SentAt__2":9007199254740993,"SentAt_":2}`
	for _, api := range []string{messagesAPI, chatAPI} {
		server := strettotest.NewServer(func(strettotest.Request) strettotest.Reply {
			return strettotest.Reply{strettotest.Call("tide", renamed)}
		})
		defer server.Close()
		m := setup{url: server.BaseURL(api), model: claude}.open(api)
		req := withSchema(`{"type":"object","properties":{"SentAt<":{"type":"integer"},"SentAt_":{"type":"integer"}},"required":["SentAt<"]}`)
		r := collect(t, m, req)
		require.NoError(t, r.err)
		assert.Equal(t, own, string(r.calls()[0].Arguments))

		require.NoError(t, collect(t, m, answered(req, r.parts...)).err)
		second := server.Requests()[1]
		assert.Equal(t, renamed, string(second.Messages[1].Parts[0].Arguments))
		assert.Equal(t, `["SentAt__2"]`, gjson.GetBytes(second.Body, toolSchema[api]+".required").Raw)
	}
}

func TestAnAnswersSchemaIsEnforcedWhereThatCostsNoTools(t *testing.T) {
	const (
		open   = `{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"integer"}},"required":["z","a"]`
		closed = open + `,"additionalProperties":false}`
	)
	eachAPI(t, func(t *testing.T, api string) {
		request := func(model string, noCalls bool, tools ...string) (enforced string, hasTools bool) {
			req := ask(tools...)
			req.Output, req.NoCalls = json.RawMessage(open+"}"), noCalls
			body := sent(t, api, setup{model: model}, req)
			return body.Get(answerSchema[api]).Raw, body.Get("tools").Exists()
		}
		expect := func(want string, wantTools bool, model string, noCalls bool, tools ...string) {
			t.Helper()
			enforced, hasTools := request(model, noCalls, tools...)
			assert.Equal(t, want, enforced)
			assert.Equal(t, wantTools, hasTools)
		}
		expect(closed, true, ownModel[api], false, "tide")
		expect(closed, false, local, false)
		expect(closed, false, local, true, "tide")
		expect("", true, local, false, "tide")
		expect("", true, "gemini-2.5-flash", false, "tide")
	})
}

func TestAnAnswerIsStrictOnlyIfItsSchemaKeepsItsMeaning(t *testing.T) {
	const required = `{"type":"object","required":["a"],"properties":{"a":%s}}`
	for name, c := range map[string]struct {
		schema, strict string
		atClaude       bool
	}{
		"every property is required": {fmt.Sprintf(required, `{"type":"integer","minimum":1}`), "true", true},
		"one is optional":            {property(`{"type":"string"}`), "false", true},
		"a map":                      {fmt.Sprintf(required, `{"type":"object","additionalProperties":{"type":"string"}}`), "false", false},
		"any value":                  {fmt.Sprintf(required, `true`), "false", false},
		"recursion":                  {fmt.Sprintf(required, `{"type":"array","items":{"$ref":"#"}}`), "false", false},
		"a list":                     {`{"type":"array","items":{"type":"string"}}`, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			req := ask()
			req.Output = json.RawMessage(c.schema)
			assert.Equal(t, c.strict, sent(t, responsesAPI, setup{model: gpt}, req).Get("text.format.strict").Raw)
			enforced := sent(t, messagesAPI, setup{model: claude}, req).Get(answerSchema[messagesAPI])
			assert.Equal(t, c.atClaude, enforced.Exists())
			assert.NotContains(t, enforced.Raw, `"minimum"`)
			assert.True(t, sent(t, geminiAPI, setup{model: gemini3}, req).Get(answerSchema[geminiAPI]).Exists())
		})
	}
}
