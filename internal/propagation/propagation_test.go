package propagation

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
)

type (
	userKey  struct{}
	otherKey struct{}
)

// users also reads a value that it does not carry.
type users struct{ workflow.ContextPropagator }

func (users) Inject(ctx context.Context, w workflow.HeaderWriter) error {
	if user, ok := ctx.Value(userKey{}).(string); ctx.Value(otherKey{}) != "muted" && ok {
		w.Set("user", &commonpb.Payload{Data: []byte(user)})
	}
	return nil
}

func (users) Extract(ctx context.Context, r workflow.HeaderReader) (context.Context, error) {
	if p, ok := r.Get("user"); ok {
		ctx = context.WithValue(ctx, userKey{}, string(p.Data))
	}
	return ctx, nil
}

func TestThePropagatorsOfTheSDKsClientAreFound(t *testing.T) {
	own := []workflow.ContextPropagator{users{}}
	c, err := client.NewLazyClient(client.Options{HostPort: "unused.invalid:1", ContextPropagators: own}) // it never connects
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, Propagators(own), Of(c, nil), "the SDK has moved its private field")

	wrapped := struct{ client.Client }{c}
	assert.Empty(t, Of(wrapped, nil))
	assert.Equal(t, Propagators(own), Of(wrapped, own))
}

func TestAContextGetsOneSendersValuesAndKeepsAllElse(t *testing.T) {
	all := Propagators{users{}}
	header, err := all.Header(context.WithValue(t.Context(), userKey{}, "bob"))
	require.NoError(t, err)
	anns := context.WithValue(context.WithValue(t.Context(), userKey{}, "ann"), otherKey{}, "kept")

	bobs, err := all.Into(anns, header)
	require.NoError(t, err)
	assert.Equal(t, []any{"bob", "kept"}, []any{bobs.Value(userKey{}), bobs.Value(otherKey{})})
	nobodys, err := all.Into(anns, nil)
	require.NoError(t, err)
	assert.Equal(t, []any{nil, "kept"}, []any{nobodys.Value(userKey{}), nobodys.Value(otherKey{})})
}
