package stretto_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

type search struct {
	Query string `json:"query" jsonschema:"what to look for"`
	Limit int    `json:"limit,omitempty"`
	Exact bool   `json:"exact,omitzero"`
	Trace string `json:"-"`
}

func echo[T any](name string) stretto.Tool {
	return stretto.NewTool(name, "", func(_ context.Context, in T) (T, error) { return in, nil }, stretto.ToolOptions{})
}

func returning[T any](out T, err error) stretto.Tool {
	return stretto.NewTool("t", "", func(context.Context, struct{}) (T, error) { return out, err }, stretto.ToolOptions{})
}

func TestEveryConstructorInfersTheSchemaFromTags(t *testing.T) {
	const want = `{"type":"object","required":["query"],"additionalProperties":false,"properties":{
		"query":{"type":"string","description":"what to look for"},"limit":{"type":"integer"},"exact":{"type":"boolean"}}}`
	for _, tool := range []stretto.Tool{
		echo[search]("function"),
		echo[*search]("pointer"),
		stretto.ActivityTool[search]("activity", "", "Search", stretto.ToolOptions{}),
		stretto.WorkflowTool[search]("workflow", "", "Search", stretto.ToolOptions{}),
		stretto.ExternalTool[search]("external", "", stretto.ToolOptions{}),
	} {
		require.NoError(t, tool.Validate())
		assert.JSONEq(t, want, string(tool.Schema), tool.Name)
	}
	assert.JSONEq(t, want, string(stretto.SchemaFor[search]()))
}

func TestAMapTakesAnyKeys(t *testing.T) {
	tool := echo[map[string]int]("t")
	require.NoError(t, tool.Validate())
	assert.JSONEq(t, `{"type":"object","additionalProperties":{"type":"integer"}}`, string(tool.Schema))
}

func TestSchemaForPanicsOnWhatCannotBeJSON(t *testing.T) {
	assert.Panics(t, func() { stretto.SchemaFor[chan int]() })
}

func TestTheModelReadsStringsAndResultsAsTheyAreAndTheRestAsJSON(t *testing.T) {
	picture := stretto.Result{Text: "a chart", Media: []stretto.Part{stretto.Media("image/png", []byte{1})}}
	for name, c := range map[string]struct {
		tool stretto.Tool
		want stretto.Result
	}{
		"string":               {returning(`say "hi"`, nil), stretto.Result{Text: `say "hi"`}},
		"result":               {returning(picture, nil), picture},
		"result in an any":     {returning[any](picture, nil), picture},
		"struct, not escaped":  {returning(search{Query: "a<b && c"}, nil), stretto.Result{Text: `{"query":"a<b && c"}`}},
		"list":                 {returning([]int{1, 2}, nil), stretto.Result{Text: `[1,2]`}},
		"nil":                  {returning[*search](nil, nil), stretto.Result{Text: `null`}},
		"JSON that is encoded": {returning(json.RawMessage(`{"a":1}`), nil), stretto.Result{Text: `{"a":1}`}},
	} {
		got, err := c.tool.Run(t.Context(), []byte(`{}`))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestAToolsErrorsSayWhetherItRan(t *testing.T) {
	_, err := echo[search]("t").Run(t.Context(), []byte(`{"query":7}`))
	require.ErrorContains(t, err, "bad arguments")

	_, err = returning(math.NaN(), nil).Run(t.Context(), []byte(`{}`))
	require.ErrorContains(t, err, "the tool ran, but its result is not JSON")

	_, err = returning("ignored", errors.Join(stretto.ErrOutcomeUnknown)).Run(t.Context(), []byte(`{}`))
	require.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
}

func TestValidateNamesTheToolAndItsFault(t *testing.T) {
	with := func(change func(*stretto.Tool)) stretto.Tool {
		tool := echo[search]("t")
		change(&tool)
		return tool
	}
	for name, c := range map[string]struct {
		tool stretto.Tool
		want string
	}{
		"no name":           {echo[search](""), "a name is 1 to 64"},
		"dot in the name":   {echo[search]("files.read"), "a name is 1 to 64"},
		"digit first":       {echo[search]("1st"), "a name is 1 to 64"},
		"no function":       {stretto.NewTool[search, string]("t", "", nil, stretto.ToolOptions{}), "exactly one of"},
		"no activity type":  {stretto.ActivityTool[search]("t", "", "", stretto.ToolOptions{}), "exactly one of"},
		"two ways to run":   {with(func(t *stretto.Tool) { t.External = true }), "exactly one of"},
		"input is not JSON": {echo[struct{ C chan int }]("t"), "inferring a schema"},
		"input is a string": {echo[string]("t"), `"type": "object"`},
		"broken schema":     {with(func(t *stretto.Tool) { t.Schema = []byte(`{`) }), "bad schema"},
		"unknown effect":    {with(func(t *stretto.Tool) { t.Effect = "pure" }), `effect "pure"`},
		"negative offload":  {with(func(t *stretto.Tool) { t.OffloadAfter = -time.Second }), "negative"},
		"negative timeout":  {with(func(t *stretto.Tool) { t.Timeout = -time.Second }), "negative"},
		"negative expiry":   {with(func(t *stretto.Tool) { t.ApprovalExpiry = -time.Second }), "negative"},
	} {
		err := c.tool.Validate()
		assert.ErrorContains(t, err, `tool "`+c.tool.Name+`": `, name)
		assert.ErrorContains(t, err, c.want, name)
	}
	assert.NoError(t, with(func(t *stretto.Tool) { t.Schema, t.OffloadAfter = nil, stretto.Never }).Validate())
}

func TestOutsideACallProgressGoesNowhere(t *testing.T) {
	call := stretto.CallFrom(t.Context())
	assert.Zero(t, call)
	assert.NotPanics(t, func() { call.Progress("halfway") })
}
