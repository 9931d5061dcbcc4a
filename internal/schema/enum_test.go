package schema

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type (
	colour string
	size   int
	level  int // a number that is a word in JSON
	none   string
	proto  int32
)

var levels = []string{"low", "high"}

func (colour) Enum() []colour { return []colour{"red", "blue"} }
func (*size) Enum() []size    { return []size{1, 9007199254740993} }
func (level) Enum() []level   { return []level{0, 1} }
func (none) Enum() []none     { return nil }
func (p proto) Enum() *proto  { return &p }

func (l level) MarshalText() ([]byte, error) { return []byte(levels[l]), nil }

func (l *level) UnmarshalText(text []byte) error {
	*l = level(slices.Index(levels, string(text)))
	return nil
}

func TestATypeWithAnEnumMethodTakesOnlyItsValues(t *testing.T) {
	type order struct {
		Colour colour            `json:"colour,omitempty" jsonschema:"the paint"`
		Trim   *colour           `json:"trim,omitempty"`
		Sizes  []size            `json:"sizes,omitempty"`
		Levels map[string]*level `json:"levels,omitempty"`
		Proto  proto             `json:"proto,omitempty"`
	}
	s, err := For[order]()
	require.NoError(t, err)
	assert.Contains(t, string(s), `"colour":{"type":"string","description":"the paint","enum":["red","blue"]}`)
	valid := []byte(`{"colour":"red","trim":null,"sizes":[9007199254740993],"levels":{"a":"high","b":null},"proto":7}`)
	require.NoError(t, Validate(s, valid))
	var got order
	require.NoError(t, Unmarshal(valid, &got))
	assert.Equal(t, level(1), *got.Levels["a"])
	for _, invalid := range []string{`{"colour":"green"}`, `{"colour":null}`, `{"trim":"green"}`, `{"sizes":[9007199254740992]}`, `{"levels":{"a":1}}`} {
		assert.Error(t, Validate(s, []byte(invalid)), invalid)
	}

	_, err = For[struct{ N none }]()
	assert.ErrorContains(t, err, "none.Enum returns no values")
}
