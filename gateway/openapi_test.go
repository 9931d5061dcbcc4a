package gateway

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

// The schemas of the description, each with the type that is on the wire.
var described = map[string]any{
	"NewMessage": messageBody{}, "TaskMessage": taskMessageBody{}, "NewPart": partBody{}, "Decision": decisionBody{},
	"Result": resultBody{}, "Focus": focusBody{}, "Receipt": receipt{}, "Deployment": deployment{}, "Problem": problem{},
	"Conversation": stretto.Conversation{}, "PendingCall": stretto.PendingCall{}, "Message": stretto.Message{},
	"Part": stretto.Part{}, "Task": stretto.Task{}, "Event": stretto.Event{}, "Usage": stretto.Usage{}, "Note": stretto.Note{},
	"Import": importBody{}, "Fork": forkBody{}, "Rewind": rewindBody{}, "Title": titleBody{}, "Call": stretto.CallRecord{}, "Turn": client.TurnState{},
	"ChatRequest": chatBody{}, "RunAgentInput": runBody{},
	"ConversationList": client.ConversationList{}, "Transcript": client.Transcript{}, "TaskList": client.TaskList{},
	"UsageGroup": client.UsageGroup{},
	"ModelUsage": client.ModelUsage{}, "UsageReport": client.UsageReport{}, "Request": client.Request{}, "RequestTool": client.RequestTool{},
	"ApprovalList": client.ApprovalList{},
	"Follower":     client.FollowerStatus{}, "ParkedEvent": client.ParkedEvent{}, "ParkedList": client.ParkedList{},
}

func description(t *testing.T) (root any) {
	data, err := openAPIAsJSON()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &root))
	return root
}

func at(v any, keys ...string) any {
	for _, key := range keys {
		object, _ := v.(map[string]any)
		v = object[key]
	}
	return v
}

func keysOf(v any) []string {
	object, _ := v.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

func resolve(root, ref any) any { return at(root, strings.Split(ref.(string), "/")[1:]...) }

func TestTheDescriptionHasExactlyTheRoutes(t *testing.T) {
	root := description(t)
	var want, got []string
	for _, path := range keysOf(at(root, "paths")) {
		for _, method := range keysOf(at(root, "paths", path)) {
			if method != "parameters" {
				got = append(got, strings.ToUpper(method)+" "+path)
			}
		}
	}
	for _, rt := range routes {
		name, op := rt.method+" "+rt.path, at(root, "paths", rt.path, strings.ToLower(rt.method))
		want = append(want, name)
		assert.Equal(t, rt.action == "", at(op, "security") != nil, "whether %s is public", name)

		declared := rt.path
		parameters, _ := at(root, "paths", rt.path, "parameters").([]any)
		for _, p := range parameters {
			wildcard := "{" + at(resolve(root, at(p, "$ref")), "name").(string) + "}"
			assert.Contains(t, declared, wildcard)
			declared = strings.Replace(declared, wildcard, "", 1)
		}
		assert.NotContains(t, declared, "{", "%s has a wildcard that is not declared", name)

		ref, _ := at(op, "requestBody", "content", "application/json", "schema", "$ref").(string)
		if assert.Equal(t, rt.body != nil, ref != "", "whether %s has a body", name) && ref != "" {
			assert.IsType(t, reflect.ValueOf(rt.body()).Elem().Interface(), described[strings.TrimPrefix(ref, "#/components/schemas/")], name)
		}
	}
	assert.ElementsMatch(t, want, got)
}

func TestEachSchemaHasTheFieldsOfItsType(t *testing.T) {
	schemas := at(description(t), "components", "schemas")
	for _, name := range keysOf(schemas) {
		properties := keysOf(at(schemas, name, "properties"))
		if len(properties) == 0 {
			continue
		}
		require.Contains(t, described, name)
		var fields []string
		for _, f := range reflect.VisibleFields(reflect.TypeOf(described[name])) {
			if tag, omits, _ := strings.Cut(f.Tag.Get("json"), ","); tag != "" {
				fields = append(fields, tag)
				required, _ := at(schemas, name, "required").([]any)
				assert.False(t, omits != "" && slices.Contains(required, any(tag)), "%s.%s is required, but may be left out", name, tag)
			}
		}
		assert.ElementsMatch(t, fields, properties, name)
	}
}

func TestEveryReferenceResolves(t *testing.T) {
	root := description(t)
	refs := regexp.MustCompile(`\$ref: "(.*?)"`).FindAllSubmatch(openAPI, -1)
	require.NotEmpty(t, refs)
	for _, ref := range refs {
		assert.NotNil(t, resolve(root, string(ref[1])), "%s", ref[1])
	}
}
