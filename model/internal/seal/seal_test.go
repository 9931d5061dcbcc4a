package seal

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzSeal feeds one call's arguments in pieces and compares with encoding/json.
func FuzzSeal(f *testing.F) {
	for _, s := range []string{`{"a":"}{\"\\"}`, ` {"a":[{"b":{}}]} x`, `{}{"a":1}`, `{"a":{"a":1}`, `[{}]`, `null`, `{"a":]`, `"{\"a\":1}"`} {
		f.Add(s, uint8(0))
		f.Add(s, uint8(4))
	}
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		decoder := json.NewDecoder(strings.NewReader(text))
		var first json.RawMessage
		whole := decoder.Decode(&first) == nil && first[0] == '{' && !IsEmptyObject(string(first)) && strings.Count(text, "[")+strings.Count(text, "{") <= MaxDepth

		calls := Calls{MaxBytes: len(text) + 1}
		_, err := calls.Add(Delta{ID: "a", Name: "tide"})
		require.NoError(t, err)
		var sealed []Call
		fed := 0
		for piece := range slices.Chunk([]byte(text), int(step)+1) {
			fed += len(piece)
			_, err := calls.Add(Delta{Arguments: string(piece)})
			require.NoError(t, err)
			sealed = append(sealed, calls.Ready()...)
			if whole {
				require.Equal(t, fed >= int(decoder.InputOffset()), len(sealed) == 1, "seals with the closing brace, and no sooner")
			}
		}
		for _, c := range sealed {
			require.True(t, json.Valid([]byte(c.Arguments)) && c.Arguments[0] == '{')
			require.Contains(t, text, c.Arguments)
			require.True(t, !whole || c.Arguments == string(first))
		}
		rest, cut := calls.Finish()
		require.LessOrEqual(t, len(sealed)+len(rest), 1)
		if Classify(text) == Cut {
			require.True(t, cut && len(sealed) == 0, "cut-off arguments never seal")
		}
	})
}

// FuzzRouting gives deltas any index, id and name.
func FuzzRouting(f *testing.F) {
	f.Add([]byte{1, 1, 1, 1, 1, 0, 0, 2, 2, 2, 2, 3, 1, 1, 1, 4})
	ids, names := []string{"", "a", "b"}, []string{"", "tide", "moon", "ti", "de"}
	pieces := []string{"", `{"a":`, `1}`, `{}`, `{"a":1}`, "null", `"`}
	f.Fuzz(func(t *testing.T, script []byte) {
		calls, last := Calls{Tools: []string{"tide", "moon"}, MaxBytes: 1 << 20}, -1
		check := func(sealed []Call, early bool) {
			for _, c := range sealed {
				require.Greater(t, c.Key, last, "calls seal once each, in order")
				require.NotEmpty(t, c.Name)
				require.True(t, !early || Classify(c.Arguments) == Object)
				last = c.Key
			}
		}
		for script = script[:min(len(script), 1024)]; len(script) >= 4; script = script[4:] {
			_, err := calls.Add(Delta{int(script[0])%4 - 1, ids[int(script[1])%len(ids)], names[int(script[2])%len(names)], pieces[int(script[3])%len(pieces)]})
			require.NoError(t, err)
			check(calls.Ready(), true)
		}
		rest, _ := calls.Finish()
		check(rest, false)
	})
}

func TestCallsSurviveAnyMixOfQuirks(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		indexes, ids, repeatName, resend := random.IntN(4), random.IntN(4), random.IntN(2) == 0, random.IntN(2) == 0
		if indexes == 3 && repeatName && (ids == 1 || ids == 3) {
			continue // every delta would have all the marks of a new call
		}
		calls := Calls{Tools: []string{"tide", "moon"}, MaxBytes: 1000}
		sent := 0
		for n := range 1 + random.IntN(4) {
			name := calls.Tools[random.IntN(2)]
			arguments := fmt.Sprintf(`{"n":%d,"s":"}\"","o":{"n":1}}`, n)
			var got []Call
			send := func(piece string, first bool) Delta {
				sent++
				d := Delta{Index: []int{n, 0, NoIndex, sent}[indexes], Arguments: piece}
				if first || repeatName {
					d.Name = name
				}
				if first || ids >= 2 {
					d.ID = []string{fmt.Sprint("id", n), "", "same", fmt.Sprint("id", sent)}[ids]
				}
				_, err := calls.Add(d)
				require.NoError(t, err)
				got = append(got, calls.Ready()...)
				return d
			}
			header := send("", true)
			for piece := range slices.Chunk([]byte(arguments), 1+random.IntN(40)) {
				require.Empty(t, got, "seed %d", seed)
				send(string(piece), false)
			}
			if header.Arguments = arguments; resend && header.ID != "" {
				_, err := calls.Add(header)
				require.NoError(t, err)
				got = append(got, calls.Ready()...)
			}
			require.Len(t, got, 1, "seed %d: indexes %d, ids %d, repeated name %v", seed, indexes, ids, repeatName)
			require.Equal(t, name+arguments, got[0].Name+got[0].Arguments, "seed %d", seed)
		}
	}
}
