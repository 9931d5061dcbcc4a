package tools

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestASkillsDescriptionIsWholeHoweverItIsWritten(t *testing.T) {
	const plain = "---\nname: weather\ndescription: >\n  Forecasts. Use when:\n  asked.\nargument-hint: [city] [days]\n---\ndescription: no\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for _, file := range []string{
		plain, wide, "\uFEFF" + plain, "\n \n" + plain,
		strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"), strings.ReplaceAll(plain, "\n", " \n"),
		strings.ReplaceAll(plain, "\n", "\n\n"), strings.ReplaceAll(plain, "  ", "\t"), strings.ReplaceAll(plain, "  ", "\u00a0\u00a0"),
		strings.ReplaceAll(plain, ">", "|-"), strings.ReplaceAll(plain, "description", "Description"),
		"---\nhint: [a] [b]\ndescription: \"Forecasts. Use when:\n  asked.\" # short\n---",
		"---\ndescription: Forecasts. Use when: asked.\n---",
		"---\ndescription: Forecasts. Use when:\n  asked.\nname: weather\n---",
		"---\ndescription:\n  Forecasts.\n  Use when: asked.\n---",
		"---\nmetadata:\n  description: no\n\"description\": 'Forecasts. Use when: asked.'\n---",
		"---\n  name: weather\n  description: 'Forecasts. Use when: asked.'\n---",
	} {
		description := UseSkill(tree(t, map[string]string{"weather/SKILL.md": file})).Description
		assert.True(t, strings.HasSuffix(description, "\n- weather: Forecasts. Use when: asked."), "%q gave %q", file, description)
	}
}

func TestALoadedSkillNamesItsFolder(t *testing.T) {
	dir := tree(t, map[string]string{"skills/weather/SKILL.md": "Run scripts/get."})
	t.Chdir(dir)
	assert.Equal(t, "Run scripts/get.\n\n[Paths in this skill are relative to its folder: "+filepath.Join(dir, "skills", "weather")+"]",
		succeeds(t, UseSkill("skills"), args{"name": "weather"}))
}
