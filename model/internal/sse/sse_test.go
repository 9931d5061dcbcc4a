package sse

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func readAll(in io.Reader, limit int) (data []string, _ error) {
	for r := NewReader(in, limit); ; {
		event, err := r.Next()
		if err != nil {
			return data, err
		}
		if event.Data != "" {
			data = append(data, event.Data)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, s := range []string{"event: a\r\ndata: {\"a\":\r\ndata: 1}\r\n\r\n", "\ufeff: hi\rdata:[DONE]\r\r", "{\n\"error\":1}\n", "error: {}\n\ndata: {"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		const limit = 64
		whole, err := readAll(strings.NewReader(stream), limit)
		trickled, trickledErr := readAll(iotest.OneByteReader(strings.NewReader(stream)), limit)
		require.Equal(t, []any{whole, err}, []any{trickled, trickledErr}, "how it arrives makes no difference")
		for _, data := range whole {
			require.LessOrEqual(t, len(data), limit)
		}
		event, _ := json.Marshal(map[string]string{"text": stream})
		for _, end := range []string{"\n\n", "\r\n\r\n", "\r\r"} {
			got, _ := readAll(strings.NewReader(strings.Repeat("data: "+string(event)+end, 2)), 2*len(event))
			require.Equal(t, []string{string(event), string(event)}, got)
		}
	})
}
