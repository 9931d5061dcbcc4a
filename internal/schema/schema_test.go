package schema

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const lookAhead = `{"type":"string","pattern":"^(?!\\.)(?!.*\\.\\.)[a-z.]+@[a-z.]+$"}`

func TestOnlyWhatIsCertainlyInvalidIsRefused(t *testing.T) {
	for _, c := range []struct{ schema, valid, invalid string }{ // values are separated by spaces
		{lookAhead, `"a@b.c"`, `7`},
		{`{"pattern":"^(a)\\1(?<=a)\\u0041[^]{1,5000}$","maxLength":4}`, `"aaAx"`, `"aaAxx"`},
		{`{"pattern":"^a+$"}`, `"aa" 1`, `"b"`},
		{`{"not":` + lookAhead + `}`, `".a@b.c" 7`, ``},
		{`{"oneOf":[` + lookAhead + `,{"const":"nobody"}]}`, `"nobody" "a@b.c"`, `7`},
		{`{"if":` + lookAhead + `,"then":{"minLength":5},"else":{"type":"string"}}`, `"x"`, `7`},
		{`{"contains":` + lookAhead + `,"maxContains":1}`, `["a@b.c","x"]`, `[1]`},
		{`{"patternProperties":{"^(?!x)":{"type":"integer"}},"additionalProperties":false,"maxProperties":1}`, `{"a":1}`, `{"a":1,"b":2}`},
		{`{"minimum":0,"exclusiveMinimum":true,"maximum":5,"exclusiveMaximum":false}`, `0.1 5`, `0 -1 5.1`},
		{`{"exclusiveMinimum":0,"exclusiveMaximum":5}`, `0.1`, `0 5`},
		{`{"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `[1] ["a",1]`},
		{`{"type":"string","enum":["a"],"nullable":true}`, `null "a"`, `"b" 1`},
		{`{"type":"string","nullable":false}`, `"a"`, `null`},
		{`{"type":"any"}`, `1 null`, ``},
		{`{"$ref":"https://example.com/a.json#/b","minimum":1}`, `1 "a"`, `0`},
		{`{"allOf":[{"$ref":"other.json"}],"unevaluatedProperties":false}`, `{"a":1}`, ``},
		{`{"allOf":[{"properties":{"a":true}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`},
		{`{"$id":"Thing","$ref":"#/components/n","components":{"n":{"type":"integer"}},"$defs":{},"definitions":{}}`, `1 1.0 1e2`, `1.5`},
		{`{"anyOf":[{"$ref":"#"},{"$ref":"#"}],"type":"object"}`, `{}`, `1`},
		{`{"properties":{"next":{"$ref":"#"}},"required":["n"]}`, `{"n":1,"next":{"n":2}}`, `{"n":1,"next":{}}`},
		{`{"dependencies":{"a":["b"],"c":{"required":["d"]}}}`, `{} {"a":1,"b":1}`, `{"a":1} {"c":1}`},
		{`{"multipleOf":0.01}`, `19.99 0.07 1e3 -4.35`, `19.999 1e-3 1e999999999`},
		{`{"required":["a","a"],"anyOf":[],"minLength":-1,"maxLength":18446744073709551615,"multipleOf":0,"maximum":1e999999999}`, `"a" 1`, `{}`},
		{`{"$schema":"file:///none.json","$ref":"file:///none.json","format":"email","type":"string"}`, `"a"`, `1`},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/a","definitions":{"a":{"minimum":1}},"maximum":1}`, `2`, `0`},
		{`{"properties":{"a":{"$ref":"#/$defs/no"},"b":{"not":{"$ref":"#/$defs/b"}}},"$defs":{"no":false,"b":` + lookAhead + `}}`, `{"b":".a@b.c"}`, `{"a":1}`},
		{`{"prefixItems":[true],"unevaluatedItems":false,"$defs":{"unused":` + lookAhead + `}}`, `[1]`, `[1,2]`},
		{`{"multipleOf":2}`, `9007199254740994`, `9007199254740993`},
		{`{"enum":[9007199254740993,{"a":[1]}]}`, `9007199254740993 {"a":[1.0]}`, `9007199254740992 "9007199254740993"`},
		{`{"const":18446744073709551617}`, `18446744073709551617`, `18446744073709551616`},
		{`{"minimum":9007199254740993,"maximum":9223372036854775807}`, `9007199254740993 9223372036854775807`, `9007199254740992 9223372036854775808`},
		{`{"uniqueItems":true,"maxItems":9007199254740991}`, `[9007199254740992,9007199254740993]`, `[1,1.0]`},
	} {
		require.NoError(t, Check([]byte(c.schema)), c.schema)
		for value := range strings.FieldsSeq(c.valid) {
			assert.NoError(t, Validate([]byte(c.schema), []byte(value)), "%s %s", c.schema, value)
		}
		for value := range strings.FieldsSeq(c.invalid) {
			assert.Error(t, Validate([]byte(c.schema), []byte(value)), "%s %s", c.schema, value)
		}
	}
}

func TestARefusalSaysWhereAndWhy(t *testing.T) {
	err := Validate([]byte(`{"properties":{"prices":{"items":{"multipleOf":0.01}}}}`), []byte(`{"prices":[1,0.125]}`))
	assert.EqualError(t, err, "at /prices/1: multipleOf: 0.125 is not a multiple of 0.01")
}

func TestABadPropertyNameIsNotBlamedOnASibling(t *testing.T) {
	err := Validate([]byte(`{"additionalProperties":{"propertyNames":{"maxLength":1}}}`), []byte(`{"a":{"xx":1},"b":{},"c":{}}`))
	assert.EqualError(t, err, `propertyNames: no property may be named "xx"`)
}

func TestABrokenSchemaFailsItsCheckAndCanBeMended(t *testing.T) {
	for broken, want := range map[string]string{
		`{"$ref":"#/$defs/gone"}`:  `there is no schema at "#/$defs/gone"`,
		`{"pattern":"(a"}`:         "missing closing )",
		`{"required":true}`:        "#/properties/a/required: must be of type array",
		`{"minimum":"1"}`:          "must be of type number",
		`{"properties":[]}`:        "must be of type object",
		`{"anyOf":["string"]}`:     "anyOf/0: must be a schema",
		`{"not":{"pattern":"*a"}}`: "repetition",
		`null`:                     "must be a schema",
	} {
		raw := []byte(`{"type":"object","additionalProperties":false,"properties":{"a":` + broken + `,"n":{"const":9007199254740993}}}`)
		assert.ErrorContains(t, CheckObject(raw), want)
		mended := Mend(raw)
		require.NoError(t, CheckObject(mended), broken)
		assert.NoError(t, Validate(mended, []byte(`{"a":"x","n":9007199254740993}`)), broken)
		assert.Error(t, Validate(mended, []byte(`{"n":9007199254740992}`)), broken)
	}
}

func TestExponentialCheckingIsCutShort(t *testing.T) {
	nested := strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60)
	err := Validate([]byte(`{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`), []byte(nested))
	assert.ErrorContains(t, err, "too deeply")
}
