package discord

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/disgoorg/disgo/discord"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/channel"
)

func TestNoPublicThreadIsOpenedBesideAPrivateOne(t *testing.T) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/v10/channels/{type}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"id":"%s","type":%[1]s,"parent_id":"1"}`, r.PathValue("type"))
	})
	routes.HandleFunc("POST /api/v10/channels/1/threads", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"id":"2","type":%d,"parent_id":"1"}`, sdk.ChannelTypeGuildPublicThread)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	platform, err := New(Options{Token: "token", BaseURL: server.URL})
	require.NoError(t, err)
	beside := func(kind sdk.ChannelType) (channel.Place, error) {
		return platform.OpenThread(t.Context(), channel.Place{Chat: fmt.Sprint(int(kind))}, "t1")
	}

	at, err := beside(sdk.ChannelTypeGuildPublicThread)
	require.NoError(t, err)
	assert.Equal(t, "2", at.Chat)
	_, err = beside(sdk.ChannelTypeGuildPrivateThread)
	assert.ErrorContains(t, err, "would be public")
}
