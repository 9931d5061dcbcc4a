package text_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/internal/text"
)

func TestANameIsSuggestedOnlyIfItMayHaveBeenMeant(t *testing.T) {
	names := []string{"api", "api_key_env", "array", "crm", "delete", "model", "run_shell", "x"}
	for word, want := range map[string]string{
		"mdoel": "model", "cmr": "crm", "MODEL": "model", "apii": "api", "api_key": "api_key_env", "del": "delete", "shell": "run_shell",
		"system": "", "float": "", "search": "", "y": "", "": "",
	} {
		assert.Equal(t, want, text.Meant(word, names), word)
	}
	assert.Equal(t, `; did you mean "crm"?`, text.Hint("cmr", names))
	assert.Equal(t, "; choose from: api, api_key_env", text.Hint("system", names[:2]))
	assert.Empty(t, text.Hint("system", nil))
}
