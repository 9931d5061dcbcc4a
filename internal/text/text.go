// Package text holds small string helpers that several layers share.
package text

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Head returns at most the first n bytes of s, without splitting a character.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for back := 0; n > 0 && back < utf8.UTFMax && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return s[:n]
}

// Clip is Head with an ellipsis where something was cut.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return Head(s, n) + "…"
}

// Nearest returns the name that is most like word, or "" if there are none.
func Nearest(word string, names []string) string {
	word = strings.ToLower(Head(word, 128))
	best, least := "", 0
	for _, name := range names {
		if d := distance([]rune(word), []rune(strings.ToLower(name))); best == "" || d < least {
			best, least = name, d
		}
	}
	return best
}

// Meant returns the name that word is a slip for, begins or is a part of, or "" if there is none.
func Meant(word string, names []string) string {
	word = strings.ToLower(Head(word, 128))
	typed := []rune(word)
	for _, fits := range []func(name string) bool{
		func(name string) bool {
			return distance(typed, []rune(name)) <= min(len(typed)-1, max(1, len(typed)/3))
		},
		func(name string) bool { return word != "" && strings.HasPrefix(name, word) },
		func(name string) bool { return len(typed) >= 4 && strings.Contains(name, word) },
	} {
		if found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !fits(strings.ToLower(name)) }); len(found) > 0 {
			return Nearest(word, found)
		}
	}
	return ""
}

// Hint ends a sentence that says that word is none of the names: with the one that was meant, or else with all.
func Hint(word string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	if meant := Meant(word, names); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return "; choose from: " + Clip(strings.Join(names, ", "), 1000)
}

// distance is Levenshtein's, with a swap of two neighbours as one edit.
func distance(a, b []rune) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i, x := range a {
		older, above, row = above, row, older
		row[0] = i + 1
		for j, y := range b {
			cost := 1
			if x == y {
				cost = 0
			}
			row[j+1] = min(above[j+1]+1, row[j]+1, above[j]+cost)
			if i > 0 && j > 0 && x == b[j-1] && y == a[i-1] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
