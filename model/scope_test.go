package model_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model"
	st "github.com/stretto/stretto/strettotest"
)

func TestAModelIsChosenOnceForEachScopeWhileItIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		choices := 0
		m := model.ByScope(func(_ context.Context, scope stretto.Scope) (stretto.Model, error) {
			choices++
			return st.Model(st.Sequence(st.Reply{st.Text(fmt.Sprint(choices, scope))})), nil
		}, model.ScopeOptions{Per: []string{"tenant"}, MaxModels: 2})
		ask := func(tenant, user string) (text string) {
			ctx := stretto.WithCaller(t.Context(), stretto.Caller{Scope: stretto.Scope{"tenant": tenant, "user": user}})
			for chunk, err := range m.Stream(ctx, stretto.ModelRequest{}) {
				require.NoError(t, err)
				text += chunk.Part.Text
			}
			return text
		}
		assert.Equal(t, "1 map[tenant:a]", ask("a", "1"))
		assert.Equal(t, "2 map[tenant:b]", ask("b", "1"))
		assert.Equal(t, "1 map[tenant:a]", ask("a", "2"))
		assert.Equal(t, "3 map[tenant:c]", ask("c", "1"))
		assert.Equal(t, "4 map[tenant:b]", ask("b", "1"), "it had made room")
		time.Sleep(5 * time.Minute)
		assert.Equal(t, "5 map[tenant:b]", ask("b", "1"))
	})
}
