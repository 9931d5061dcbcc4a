package stretto_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
)

func TestWhenAndNewToolTakeNoKeyForAnother(t *testing.T) {
	type money struct {
		Amount int `json:"amount"`
	}
	type payment struct {
		money
		Fees  []*money          `json:"fees"`
		Env   map[string]string `json:"env"`
		Payee string
	}
	large := stretto.When(func(_ context.Context, in payment) bool { return in.Amount > 100 })
	pay := stretto.NewTool("pay", "", func(context.Context, payment) (string, error) { return "", nil }, stretto.ToolOptions{})
	for arguments, doubtful := range map[string]bool{
		`{"amount":1,"payee":"a","env":{"a":"","A":""}}`: false,
		`{"amount":5000,"Amount":1}`:                     true,
		`{"amount":5000,"amount":1}`:                     true,
		`{"Amount":1}`:                                   true,
		`{"fee\u017f":[]}`:                               true,
		`{"fees":[{"AMOUNT":1}]}`:                        true,
		`{"payee":"a","Payee":"b"}`:                      true,
	} {
		assert.Equal(t, doubtful, large(t.Context(), stretto.Call{Arguments: []byte(arguments)}), arguments)
		_, err := pay.Run(t.Context(), []byte(arguments))
		assert.Equal(t, doubtful, err != nil, arguments)
	}
}
