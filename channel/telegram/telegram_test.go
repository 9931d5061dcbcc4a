package telegram

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/channel"
)

func TestFormattingThatTelegramRefusesIsDroppedAndTheTextKept(t *testing.T) {
	texts := make(chan any, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var params map[string]any
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&params))
		if texts <- params["text"]; params["parse_mode"] != nil {
			fmt.Fprint(w, `{"ok":false,"error_code":400,"description":"Bad Request: ENTITIES_TOO_LONG"}`)
		} else {
			fmt.Fprint(w, `{"ok":true,"result":{"message_id":7}}`)
		}
	}))
	defer server.Close()
	platform, err := New(Options{Token: "1:token", BaseURL: server.URL})
	require.NoError(t, err)

	for markdown, want := range map[string][]any{
		"> **a** < b\n> c": {"<blockquote><b>a</b> &lt; b\nc</blockquote>", "a < b\nc"},
		"42":               {"42", "42"}, // text, though it reads as JSON
	} {
		id, err := platform.Post(t.Context(), channel.Place{Chat: "1"}, channel.Post{Text: dialect.Render(markdown)[0]})
		require.NoError(t, err)
		assert.Equal(t, "7", id)
		assert.Equal(t, want, []any{<-texts, <-texts})
	}
}
