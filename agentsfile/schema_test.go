package agentsfile

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/schema"
)

var update = flag.Bool("update", false, "rewrite agents.schema.json")

const schemaFile = "agents.schema.json"

type dict = map[string]any

// describe returns the JSON Schema of what decode takes for a field.
func describe(t reflect.Type, f field) dict {
	switch t {
	case reflect.TypeFor[time.Duration]():
		pattern := `([0-9.]+ ?(us|µs|ms|s|sec|m|min|h|d) ?)+`
		if _, ok := never[f.name]; ok {
			pattern += "|never"
		}
		return dict{"type": "string", "pattern": "^(" + pattern + ")$"}
	case reflect.TypeFor[jsonSchema](), reflect.TypeFor[object]():
		return dict{"type": "object"}
	case reflect.TypeFor[headers](), reflect.TypeFor[scopedHeaders](), reflect.TypeFor[variables]():
		return dict{"type": "object", "additionalProperties": dict{"type": []string{"string", "number", "boolean"}}}
	case reflect.TypeFor[[]string]():
		return dict{"type": "array", "minItems": 1, "items": dict{"type": []string{"string", "number", "boolean"}}}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return describe(t.Elem(), f)
	case strings.HasPrefix(t.Name(), "located["):
		return describe(t.Field(1).Type, f)
	case strings.HasPrefix(t.Name(), "named["):
		spec, _ := t.Elem().FieldByName("spec")
		return dict{"type": "object", "additionalProperties": describe(spec.Type, field{})}
	case kind == reflect.Struct:
		return describeStruct(t)
	case kind == reflect.Slice:
		return dict{"type": "array", "items": describe(t.Elem(), field{})}
	case f.tag.Get("enum") != "":
		return dict{"enum": strings.Fields(f.tag.Get("enum"))}
	case kind == reflect.String:
		return dict{"type": "string"}
	case kind == reflect.Bool:
		return dict{"type": "boolean"}
	case kind == reflect.Float64:
		return dict{"type": "number", "minimum": 0}
	case strings.HasSuffix(f.name, "_bytes"):
		return dict{"type": []string{"integer", "string"}, "minimum": 1, "pattern": `^[0-9.]+ ?([kKMG]i?B|B)?$`}
	}
	return dict{"type": "integer", "minimum": 1}
}

func describeStruct(t reflect.Type) dict {
	properties := dict{}
	for _, f := range fieldsOf(t) {
		property := describe(f.typ, f)
		if doc := f.tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		properties[f.name] = property
	}
	s := dict{"type": "object", "properties": properties, "additionalProperties": false}
	if shortKey(t) != "" {
		s["type"] = []string{"string", "object"}
	}
	if t == reflect.TypeFor[agentSpec]() {
		for _, name := range workerLimits {
			delete(properties["limits"].(dict)["properties"].(dict), name)
		}
	}
	return s
}

func shipped(t *testing.T) []byte {
	data, err := os.ReadFile(schemaFile)
	require.NoError(t, err)
	return data
}

func TestSchemaIsGeneratedFromTheParsersTypes(t *testing.T) {
	s := describeStruct(reflect.TypeFor[fileSpec]())
	s["$schema"], s["title"] = "http://json-schema.org/draft-07/schema#", "Stretto agents file"
	s["required"], s["patternProperties"] = []string{"agents"}, dict{"^x-": dict{}}
	want, err := json.MarshalIndent(s, "", "  ")
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(schemaFile, append(want, '\n'), 0o666))
	}
	assert.JSONEq(t, string(want), string(shipped(t)), "run: go test ./agentsfile -update")
}

func TestSchemaAndParserAgree(t *testing.T) {
	const agents = "\nagents: {a: {model: ollama/m}}"
	valid := []string{full(t), "limits: {offload_after: never, timeout: 1h30m, max_result_bytes: 4096}" + agents, "x-a: [1]" + agents}
	for _, source := range append(slices.Clone(valid),
		"limits: {timeout: 10}"+agents, "limits: {timeout: never}"+agents, "limits: {max_steps: 0}"+agents,
		"limits: {max_steps: 1.5}"+agents, "limits: {max_shown_bytes: 3XB}"+agents, "limit: {}"+agents, "limits: {}",
		"tools: {t: {command: ls}}"+agents, "tools: {t: {command: []}}"+agents, "tools: {read_file: {effect: reads}}"+agents,
		"agents: {a: {model: ollama/m, limits: {sweep_period: 1s}}}", "agents: {a: {model: ollama/m, x-a: 1}}",
	) {
		_, parsed := Parse("agents.yaml", []byte(source), Options{})
		assert.Equal(t, slices.Contains(valid, source), parsed == nil, "parser: %s: %v", source, parsed)
		checked := schema.Validate(shipped(t), asJSON(t, source))
		assert.Equal(t, parsed == nil, checked == nil, "schema: %s: %v", source, checked)
	}
}
