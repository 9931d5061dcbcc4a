package sqlstore

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/mutate"
)

func TestRewritingARecordMakesItsChangeAndKeepsWhatItDoesNotKnow(t *testing.T) {
	type older struct {
		N    int64            `json:"n,omitempty"`
		S    string           `json:"s"`
		In   *older           `json:"in,omitempty"`
		List []older          `json:"list,omitempty"`
		By   map[string]older `json:"by,omitempty"`
	}
	seeds := []string{
		`{"n":9007199254740993,"s":"<a>","new":[1],"in":{"n":2,"new":true}}`, `{"list":[{"n":1,"new":1},{"n":1,"new":2},{"s":"b"}],"new":{"a":null}}`,
		`{"by":{"a":{"n":1,"new":0},"b":{"s":""}},"in":null,"n":0}`, `{"new":"x","list":[],"in":{"list":[{"n":3}]}}`,
	}
	var before []older
	for stored := range mutate.Seeded(seeds, 20_000) {
		var loaded, reloaded older
		if json.Unmarshal([]byte(stored), &loaded) != nil {
			continue
		}
		before = append(before, loaded)
		known, _ := json.Marshal(loaded)
		next := before[len(before)/2]
		rewritten, err := record{[]byte(stored), known}.rewrite(next)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(rewritten, &reloaded))
		want, _ := json.Marshal(next)
		got, _ := json.Marshal(reloaded)
		require.Equal(t, string(want), string(got), stored)
		var was, is map[string]any
		if json.Unmarshal([]byte(stored), &was) == nil && json.Unmarshal(rewritten, &is) == nil {
			require.Equal(t, was["new"], is["new"], stored)
		}
	}
}
