package quantity

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzQuantities(f *testing.F) {
	for _, s := range []string{"1h30m", "2 d", ".5s", "-1s", "1_000", "20mib", "1e3", "9007199254740993", "1h-5m", "0.4", "99999999999gb"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		for _, parse := range []func(string) (int64, error){Count, Duration, Size} {
			if n, err := parse(s); err == nil {
				require.False(t, n < 0 && !strings.Contains(s, "-"), "it overflowed")
				require.False(t, n > 0 && s[0] == '-', "it lost its sign")
			}
		}
		if want, err := strconv.ParseInt(s, 10, 53); err == nil {
			got, err := Count(s)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		got, err := Duration(s)
		if want, goErr := time.ParseDuration(s); err == nil && goErr == nil && want > 0 {
			require.InDelta(t, float64(want), float64(got), float64(len(s))+float64(want)/1e12)
		}
	})
}
