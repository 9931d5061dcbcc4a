package agentsfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/stretto/stretto"
)

func full(t testing.TB) string {
	data, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	return string(data)
}

func asJSON(t *testing.T, source string) []byte {
	root, err := readTree([]byte(source))
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, json.Indent(&out, appendJSON(nil, root), "", "\t"))
	return out.Bytes()
}

func parsed(t *testing.T, source string, opts Options) *File {
	t.Helper()
	f, err := Parse("agents.yaml", []byte(source), opts)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// summary prints all of a file that can be compared.
func summary(f *File) string {
	out := fmt.Sprintf("%+v\n", f.Limits)
	for _, a := range f.Agents {
		for _, t := range a.Tools {
			out += fmt.Sprintf("%+v", t.Retry)
			gate, approval := t.Gate != nil, t.Approval != nil
			t.Run, t.Gate, t.Approval, t.Retry = nil, nil, nil, nil
			out += fmt.Sprintf("%+v %t %t\n", t, gate, approval)
		}
		out += fmt.Sprintln(a.Model, a.Fallbacks, len(a.Toolsets))
		a.Model, a.Fallbacks, a.Tools, a.Toolsets = nil, nil, nil, nil
		out += fmt.Sprintf("%+v\n", a)
	}
	return out
}

func TestAFileBecomesAgents(t *testing.T) {
	f := parsed(t, full(t), Options{})
	assert.Equal(t, stretto.Limits{
		OffloadAfter: 10 * time.Second, MaxShownBytes: 32 << 10, Subagents: stretto.SubagentLimits{MaxConcurrent: 32, MaxDepth: 2},
	}, f.Limits)
	require.Len(t, f.Agents, 2)
	a, tools := f.Agents[0], f.Agents[0].Tools
	assert.Equal(t, "local/qwen3 [ollama/qwen3 local/org/small] ollama/small\n", fmt.Sprintln(a.Model, a.Fallbacks, f.Agents[1].Model))
	assert.Len(t, a.Toolsets, 1)
	a.Model, a.Fallbacks, a.Tools, a.Toolsets = nil, nil, nil, nil
	assert.Equal(t, stretto.Agent{
		Name: "assistant", Aliases: []string{"helper"}, Description: "Does the work.", Instructions: "Answer briefly.", ContextWindow: 32000,
		Subagents: []string{"researcher"}, Output: []byte(`{"type":"object"}`), Dispatch: stretto.Sequential,
		NoWake: true, Reflect: true, TaskQueue: "gpu", Limits: stretto.Limits{MaxSteps: 20},
	}, a)

	require.Len(t, tools, 7)
	weather, build, refund := tools[0], tools[1], tools[2]
	assert.Equal(t, `{"type":"object","properties":{"days":{"type":"integer","minimum":1},`+
		`"city":{"type":"string","description":"A name such as Tromsø."}},"required":["city"],"additionalProperties":false}`, string(weather.Schema))
	assert.Equal(t, stretto.ToolOptions{Effect: stretto.Read, Inline: true, OffloadAfter: 2 * time.Second, Timeout: 5 * time.Minute}, weather.ToolOptions)
	assert.Equal(t, stretto.Never, build.OffloadAfter)
	assert.NotNil(t, build.Gate)
	assert.NotNil(t, refund.Approval)
	refund.Approval = nil
	assert.Equal(t, stretto.Tool{Name: "refund", Activity: "Refund", ToolOptions: stretto.ToolOptions{
		Parallel: true, ApprovalExpiry: 48 * time.Hour, OffloadApprovalAfter: 30 * time.Second, TaskQueue: "billing", HeartbeatTimeout: 30 * time.Second,
	}}, refund)
	assert.Equal(t, "Deploy", tools[3].Workflow)
	assert.True(t, tools[4].External)
	assert.Nil(t, tools[5].Approval)
	assert.Equal(t, &stretto.RetryPolicy{
		MaxAttempts: 3, InitialInterval: 200 * time.Millisecond, MaxInterval: 5 * time.Second, Backoff: 1.5, NonRetryable: []string{"NoSuchItem"},
	}, tools[6].Retry)
}

func TestEveryDataFieldCanBeSetFromAFile(t *testing.T) {
	agents := parsed(t, full(t), Options{}).Agents
	agent := agents[0]
	agent.Internal = agents[1].Internal
	for f, v := range reflect.ValueOf(agent).Fields() {
		assert.Equal(t, f.Name == "Hooks" || f.Name == "InstructionsFor", v.IsZero(), f.Name)
	}
	for f := range reflect.TypeFor[stretto.ToolOptions]().Fields() {
		assert.True(t, slices.ContainsFunc(agent.Tools, func(tool stretto.Tool) bool {
			return !reflect.ValueOf(tool.ToolOptions).FieldByIndex(f.Index).IsZero()
		}), f.Name)
	}
	assert.Len(t, fieldsOf(reflect.TypeFor[stretto.Limits]()), reflect.TypeFor[stretto.Limits]().NumField())
}

func TestTheWayAFileIsSavedChangesNothing(t *testing.T) {
	source := full(t)
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		s, err := unicode.UTF16(order, bom).NewEncoder().String(source)
		require.NoError(t, err)
		return s
	}
	want := summary(parsed(t, source, Options{}))
	for name, variant := range map[string]string{
		"BOM":             "\uFEFF" + source,
		"UTF-16 LE":       utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":       utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 unmarked": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"CRLF":            strings.ReplaceAll(source, "\n", "\r\n"),
		"comments":        strings.ReplaceAll(source, "\n", " # note\n"),
		"markers":         "---\n" + source + "---\n",
		"quoted":          regexp.MustCompile(`: ([\w./]+)([,}\n])`).ReplaceAllString(source, `: "$1"$2`),
		"letter case": strings.NewReplacer(": read\n", ": READ\n", "never", "Never", "sequential", "Sequential",
			"openai-chat", "OpenAI-Chat", "true", "Yes", "KiB", " kib", "integer", "Integer").Replace(source),
		"JSON": strings.ReplaceAll(string(asJSON(t, source)), "/", `\/`),
	} {
		require.NotEqual(t, source, variant, name)
		assert.Equal(t, want, summary(parsed(t, variant, Options{})), name)
	}
}

func TestAFaultNamesItsLine(t *testing.T) {
	const agent = "agents:\n  a:\n    model: ollama/m\n" // what follows is on line 4
	for source, want := range map[string]string{
		"":                                   `1: there are no agents`,
		"- a":                                `1: the file must be a mapping`,
		"agents:\n  a:":                      `2: a model is needed`,
		"agents:\n  a:\n    model: olama/m":  `3: unknown provider "olama"; did you mean "ollama"?`,
		"agents:\n  a b: {model: ollama/m}":  `2: agent "a b": a name is`,
		"{\n\"agents\": {},\n\"agents\": 1}": `3: duplicate key "agents"; it is first on line 2`,
		"x-a: &a [*a]":                       `1: the file is nested too deeply`,

		agent + "    instruction: x":                         `4: unknown key "instruction"; did you mean "instructions"?`,
		agent + "    tools:\n    - read_file\n    - red_fil": `6: unknown tool "red_fil"; did you mean "read_file"?`,
		agent + "    tools: [shell]":                         `4: unknown tool "shell"; did you mean "run_shell"?`,
		agent + "    tools: [read_file, read_file]":          `4: "read_file" is listed twice`,
		agent + "    tools: read_file":                       `4: tools must be a list`,
		agent + "    subagents: [b]":                         `4: unknown agent "b"; choose from: a`,
		agent + "    system: x":                              `4: unknown key "system"; choose from: `,
		agent + "    output_schema: {type: float}":           `4: unknown type "float"; choose from: array, boolean, integer, null, number`,
		agent + "providers: {p: {api_key: x}}":               `4: unknown key "api_key"; did you mean "api_key_env"?`,
		agent + "    fallbacks:\n    - qwen":                 `5: a model is needed`,
		agent + "    dispatch: eagre":                        `4: unknown dispatch "eagre"; did you mean "eager"?`,
		agent + "    top_p: 2":                               `4: top_p: "2" is out of range`,
		agent + "    wake: perhaps":                          `4: wake: "perhaps" is not true or false`,
		agent + "    model: ollama/n":                        `4: duplicate key "model"; it is first on line 3`,
		agent + "    limits: {sweep_period: 1s}":             `4: sweep_period holds for a whole worker`,
		agent + "    output_schema: {type: strng}":           `4: unknown type "strng"; did you mean "string"?`,
		agent + "    headers: {A: '${STRETTO_UNSET}'}":       `4: the environment variable STRETTO_UNSET is not set`,
		agent + "    headers: {A: \"a\\nb\"}":                `4: the header "A" has a character`,
		agent + "\tinstructions: x":                          `4: this line is indented with a tab`,
		agent + "\n\n    \ttools: []\n":                      `6: this line is indented with a tab`,
		agent + "    wake: no\n   tools: []\nlimits: {}":     `5: not valid YAML: did not find expected key; check the indentation`,
		agent + "    instructions: Note: this":               `4: not valid YAML: mapping values`,
		agent + "    instructions: 'x\nlimits: {}\n":         `4: not valid YAML`,
		agent + "    tools: *none\nlimits: {}":               `4: not valid YAML: unknown anchor`,
		agent + "    instructions: caf\xe9":                  `4: this line is not UTF-8`,
		agent + "    wake:\u00a0no\n    tools: []":           `4: this line has a no-break space`,
		agent + "---\nlimits: {}":                            `4: a second document`,

		agent + "limits: {timeout: 10}":             `4: timeout: "10" has no unit; write 10s`,
		agent + "limits: {timeout: never}":          `4: timeout: "never" is not a duration`,
		agent + "limits: {timeout: -1s}":            `4: timeout: "-1s" is not above zero`,
		agent + "limits: {timeout: 999999999d}":     `4: timeout: "999999999d" is too large`,
		agent + "limits: {offload_after: 0s}":       `4: offload_after: "0s" is not above zero; use 1ms`,
		agent + "limits: {max_wakeups: 0}":          `4: max_wakeups: "0" is not above zero; set wake: false`,
		agent + "limits:\n  max_steps:":             `5: max_steps has no value`,
		agent + "limits: {max_steps: 2.5}":          `4: max_steps: "2.5" is not a whole number`,
		agent + "limits: {max_shown_bytes: 3 K}":    `4: max_shown_bytes: "3 K" is not a size`,
		agent + "limits: {dead_worker_timeout: 1s}": `4: limit dead_worker_timeout is 1s`,

		agent + "providers: {p: {base_url: 'http://h'}}":            `4: provider "p" needs an api`,
		agent + "providers: {ollama: {base_url: 'h:1'}}":            `4: base_url must be a URL`,
		agent + "providers: {openai: {api_key_env: sk-1}}":          `4: api_key_env is the name of an environment variable`,
		agent + "providers: {gemini: {api: openai-chat}}":           `4: provider "gemini" needs a base_url`,
		agent + "tools: {run_shel: {approval: no}}":                 `4: tool "run_shel" needs one of http, command, activity, workflow or external; or did you mean to change "run_shell"?`,
		agent + "tools: {t: {command: [x], external: true}}":        `4: tool "t" has both command and external`,
		agent + "tools: {t: {command: [x], headers: {}}}":           `4: headers does not apply to tool "t"`,
		agent + "tools: {t: {command: [x], schema: {}}}":            `4: tool "t": the arguments' schema must have "type": "object"`,
		agent + "tools: {t: {http: 'http://h/${A}'}}":               `4: ${…} is only replaced in headers and env`,
		agent + "tools: {fetch_url: {allow: ['http://h']}}":         `4: "http://h" is not a host name`,
		agent + "mcp: {m: {trust_hints: true}}":                     `4: MCP server "m" needs either a command or a url`,
		agent + "    tools: [fils.*]\nmcp: {files: {command: [x]}}": `4: unknown tool "fils.*"; did you mean "files.*"?`,
		agent + "    tools: ['m.[']\nmcp: {m: {command: [x]}}":      `4: "[" is not a valid pattern`,

		agent + "    aliases: [a]":                                               `4: the alias "a" already names an agent`,
		agent + "    aliases: [x]\n  b: {model: ollama/m, aliases: [x]}":         `5: the alias "x" already names an agent`,
		agent + "tools: {t: {activity: A, retry: {}}}":                           `4: tool "t": only an activity whose effect is read or idempotent`,
		agent + "tools: {t: {workflow: W, effect: read, retry: {}}}":             `4: retry does not apply to tool "t"`,
		agent + "tools: {t: {activity: A, effect: read, retry: {backoff: 0.5}}}": `4: tool "t": retry: the backoff`,
		agent + "tools: {run_shell: {offload_approval_after: 0s}}":               `4: offload_approval_after: "0s" is not above zero; use 1ms`,
		agent + "tools: {run_shell: {dir: 'd/{scope.a}'}}":                       `4: dir is the same for every scope`,
		agent + "tools: {read_file: {root: 'd/{scope.a'}}":                       `4: root: write a scope's value as {scope.KEY}`,
		agent + "tools: {read_file: {root: 'd/{scope.a}/..'}}":                   `4: root: .. cannot follow`,
		agent + "tools: {read_file: {root: 'd/{scope.a}-{scope.b}'}}":            `4: root: give each {scope.KEY} a folder of its own`,
	} {
		_, err := Parse("agents.yaml", []byte(source), Options{})
		if assert.Error(t, err, source) {
			assert.Contains(t, err.Error(), "agents.yaml:"+want, source)
			assert.NotContains(t, err.Error(), "\n")
		}
	}
}

func TestAliasesCannotMultiplyWithoutBound(t *testing.T) {
	source := "x-0: &a0 [x]\n"
	for i := range 30 {
		source += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	_, err := Parse("agents.yaml", []byte(source), Options{})
	assert.ErrorContains(t, err, "aliases expand too far")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(full(f)))
	f.Add([]byte(`{"agents": {"a": {"model": "ollama/m", "body": {"a": [1, null]}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("agents.yaml", data, Options{})
		if err != nil {
			require.Regexp(t, `^agents\.yaml:[1-9]\d*: `, err.Error())
			return
		}
		for _, a := range file.Agents {
			require.NoError(t, a.Validate())
		}
	})
}

func TestAnAgentCanTurnRunAheadOff(t *testing.T) {
	f := parsed(t, "limits: {run_ahead: true}\nagents: {a: {model: ollama/m, limits: {run_ahead: false}}}", Options{})
	assert.Equal(t, []*bool{new(true), new(false)}, []*bool{f.Limits.RunAhead, f.Agents[0].Limits.RunAhead})
}
