package scoped

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAValueIsFilledInOnceAndNeverReadAsAPlaceholder(t *testing.T) {
	filled, err := Fill("{scope.a}/{scope.b}/{other}", map[string]string{"a": "{scope.b}$1", "b": "x"}, nil)
	require.NoError(t, err)
	assert.Equal(t, "{scope.b}$1/x/{other}", filled)
}

func TestAMissingOrRefusedValueIsNamedByItsKey(t *testing.T) {
	_, err := Fill("{scope.tenant}", map[string]string{"tenant": ""}, nil)
	require.EqualError(t, err, `the conversation's scope has no "tenant"`)
	_, err = Fill("{scope.tenant}", map[string]string{"tenant": "acme"}, func(string) (string, error) { return "", errors.New("is odd") })
	require.EqualError(t, err, `the scope's "tenant" is odd`)
}

func TestASlipIsNotTakenForPlainText(t *testing.T) {
	for _, setting := range []string{"{scope}", "{scope.}", "{scope.tenant", "{ scope.tenant }", "{Scope.tenant}", "{{.Scope.tenant}}", "{scope:tenant}"} {
		_, err := Keys(setting)
		assert.Error(t, err, setting)
	}
}
