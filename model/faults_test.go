package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

const (
	brest, cork = `{"port":"Brest"}`, `{"port":"Cork"}`
	head, tail  = `{"port":`, `"Brest"}`

	done        = "[DONE]"
	messageStop = `{"type":"message_stop"}`
	none        = -1
)

var deep = `{"a":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}"

func blockStart(i int, block string) string {
	return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, i, block)
}

func toolUse(i int) string {
	return blockStart(i, fmt.Sprintf(`{"type":"tool_use","id":"t%d","name":"tide","input":{}}`, i))
}

func input(i int, s string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%q}}`, i, s)
}

func blockStop(i int) string { return fmt.Sprintf(`{"type":"content_block_stop","index":%d}`, i) }

func stopWith(reason string) string {
	return fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q}}`, reason)
}

func delta(d string) string { return `{"choices":[{"delta":` + d + `}]}` }

func toolDelta(index int, id, name, arguments string) string {
	at := "null"
	if index != none {
		at = fmt.Sprint(index)
	}
	return delta(fmt.Sprintf(`{"tool_calls":[{"index":%s,"id":%q,"function":{"name":%q,"arguments":%q}}]}`, at, id, name, arguments))
}

func finish(reason string) string {
	return fmt.Sprintf(`{"choices":[{"delta":{},"finish_reason":%q}]}`, reason)
}

func finishing(event string) string {
	return strings.TrimSuffix(event, "}]}") + `,"finish_reason":"tool_calls"}]}`
}

func callItem(id, arguments, status string) string {
	return fmt.Sprintf(`{"type":"function_call","id":"fc_%s","call_id":%q,"name":"tide","arguments":%q,"status":%q}`, id, id, arguments, status)
}

func itemEvent(event string, i int, item string) string {
	return fmt.Sprintf(`{"type":"response.output_item.%s","output_index":%d,"item":%s}`, event, i, item)
}

func added(i int, id string) string { return itemEvent("added", i, callItem(id, "", "in_progress")) }

func argumentsDelta(i int, s string) string {
	return fmt.Sprintf(`{"type":"response.function_call_arguments.delta","output_index":%d,"delta":%q}`, i, s)
}

func argumentsDone(i int, s string) string {
	return fmt.Sprintf(`{"type":"response.function_call_arguments.done","output_index":%d,"arguments":%q}`, i, s)
}

func completed(items ...string) string {
	return `{"type":"response.completed","response":{"status":"completed","output":[` + strings.Join(items, ",") + `]}}`
}

func candidate(part string) string { return `{"candidates":[{"content":{"parts":[` + part + `]}}]}` }

func function(f string) string { return candidate(`{"functionCall":` + f + `}`) }

func finishWith(reason string) string { return `{"candidates":[{"finishReason":"` + reason + `"}]}` }

// fault is a stream and what must come of it: each call as name, arguments (or
// "!" for ones that may not run) and the event that seals it, then the ending.
type fault struct {
	name   string
	events []string
	want   string
}

func events(e ...string) []string { return e }

const incomplete = `{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}}`

var faults = map[string][]fault{
	messagesAPI: {
		{"a ping does not release empty input", events(toolUse(0), blockStop(0), `{"type":"ping"}`, stopWith("max_tokens"), messageStop), "length"},
		{"a refusal does not release empty input", events(toolUse(0), blockStop(0), stopWith("refusal"), messageStop), "refusal"},
		{"EOF does not release empty input", events(toolUse(0), blockStop(0)), "retry"},
		{"a bare message_stop does not release empty input", events(toolUse(0), blockStop(0), messageStop), "retry"},
		{"cut input that is stopped and called tool_use", events(toolUse(0), input(0, head), blockStop(0), stopWith("tool_use"), messageStop), "length"},
		{"malformed input keeps its place", events(toolUse(0), input(0, `{"a":}`), blockStop(0), toolUse(1), input(1, cork), blockStop(1), stopWith("tool_use"), messageStop), "tide!@3 tide" + cork + "@5 end"},
		{"input that nests too deeply", events(toolUse(0), input(0, deep), blockStop(0), stopWith("tool_use"), messageStop), "tide!@3 end"},
		{"no block stop", events(toolUse(0), input(0, brest), stopWith("tool_use"), messageStop), "tide" + brest + "@2 end"},
		{"interleaved blocks", events(toolUse(0), toolUse(1), input(1, cork), input(0, brest), blockStop(1), blockStop(0), stopWith("tool_use"), messageStop), "tide" + brest + "@5 tide" + cork + "@5 end"},
		{"every block has index 0", events(toolUse(0), input(0, brest), blockStop(0), toolUse(0), input(0, cork), blockStop(0), stopWith("tool_use"), done), "tide" + brest + "@2 tide" + cork + "@5 end"},
		{"an event that is not JSON", events(toolUse(0), input(0, head), `{"type":oops}`, input(0, tail), blockStop(0)), "retry"},
		{"a bad request under 200", events(`{"type":"error","error":{"type":"invalid_request_error","message":"no"}}`), "fatal"},
		{"not streamed", events(`{"type":"message","content":[{"type":"tool_use","id":"a","name":"tide","input":` + brest + `}],"stop_reason":"tool_use"}`), "tide" + brest + "@0 end"},
		{"not streamed, and cut", events(`{"type":"message","content":[{"type":"tool_use","id":"a","name":"tide","input":` + brest + `}],"stop_reason":"max_tokens"}`), "length"},
	},
	chatAPI: {
		{"the id changes on every delta", events(toolDelta(0, "a", "tide", ""), toolDelta(0, "b", "", head), toolDelta(0, "c", "", tail), toolDelta(0, "d", "", ""), toolDelta(1, "e", "tide", cork), finish("stop"), done), "tide" + brest + "@2 tide" + cork + "@4 end"},
		{"the id changes and the name repeats", events(toolDelta(0, "a", "tide", ""), toolDelta(0, "b", "tide", head), toolDelta(0, "c", "tide", tail), finish("stop"), done), "tide" + brest + "@2 end"},
		{"the id changes and the name repeats after the end", events(toolDelta(0, "a", "tide", head), toolDelta(0, "b", "tide", tail), toolDelta(0, "c", "tide", ""), finish("stop"), done), "tide" + brest + "@1 end"},
		{"all calls have one id", events(toolDelta(0, "a", "tide", brest), toolDelta(1, "a", "tide", ""), toolDelta(1, "", "", cork), finish("stop"), done), "tide" + brest + "@0 tide" + cork + "@2 end"},
		{"no ids and one index", events(toolDelta(0, "", "tide", brest), toolDelta(0, "", "tide", cork), toolDelta(0, "", "moon", ""), finish("stop"), done), "tide" + brest + "@0 tide" + cork + "@1 moon{}@3 end"},
		{"no ids and no index", events(toolDelta(none, "", "moon", ""), toolDelta(none, "", "tide", head), toolDelta(none, "", "", tail), finish("stop"), done), "moon{}@3 tide" + brest + "@3 end"},
		{"identical calls are two calls", events(toolDelta(0, "a", "tide", brest), toolDelta(1, "b", "tide", brest), toolDelta(1, "c", "tide", brest), finish("stop"), done), "tide" + brest + "@0 tide" + brest + "@1 tide" + brest + "@2 end"},
		{"a call is sent again, encoded afresh", events(toolDelta(0, "a", "tide", brest), toolDelta(1, "b", "tide", cork), toolDelta(0, "a", "tide", `{ "port": "Brest" }`), toolDelta(1, "b", "tide", cork), finish("stop"), done), "tide" + brest + "@0 tide" + cork + "@1 end"},
		{"a call is sent again in pieces under a new index", events(toolDelta(0, "a", "tide", brest), toolDelta(1, "a", "tide", head), toolDelta(1, "", "", tail), finish("stop"), done), "tide" + brest + "@0 end"},
		{"a call without arguments is sent again after the finish", events(toolDelta(0, "a", "moon", "{}"), finish("tool_calls"), toolDelta(0, "a", "moon", "{}"), finish("tool_calls"), done), "moon{}@1 end"},
		{"an empty delta repeats the name", events(toolDelta(0, "a", "tide", brest), toolDelta(0, "a", "tide", ""), toolDelta(1, "b", "tide", cork), finish("stop"), done), "tide" + brest + "@0 tide" + cork + "@2 end"},
		{"old arguments do not land on the next call", events(toolDelta(0, "a", "tide", brest), toolDelta(1, "b", "tide", ""), toolDelta(0, "", "", brest), toolDelta(1, "", "", cork), finish("stop"), done), "tide" + brest + "@0 tide" + cork + "@3 end"},
		{"continuations always have index 0", events(toolDelta(0, "a", "tide", cork), toolDelta(1, "b", "tide", ""), toolDelta(0, "", "", head), toolDelta(0, "", "", tail), finish("stop"), done), "tide" + cork + "@0 tide" + brest + "@3 end"},
		{"the index drifts while id and name repeat", events(toolDelta(0, "a", "tide", ""), toolDelta(1, "a", "tide", head), toolDelta(2, "a", "tide", tail), finish("stop"), done), "tide" + brest + "@2 end"},
		{"interleaved by id alone", events(toolDelta(0, "a", "tide", head), toolDelta(0, "b", "moon", cork), toolDelta(0, "a", "", tail), finish("stop"), done), "tide" + brest + "@2 moon" + cork + "@2 end"},
		{"one tool, interleaved by id alone", events(toolDelta(none, "a", "tide", head), toolDelta(none, "b", "tide", head), toolDelta(none, "a", "", tail), toolDelta(none, "b", "", `"Cork"}`), finish("stop"), done), "tide" + brest + "@2 tide" + cork + "@3 end"},
		{"the name comes last, in pieces", events(toolDelta(0, "a", "", brest), toolDelta(0, "", "ti", ""), toolDelta(0, "", "de", ""), finish("stop"), done), "tide" + brest + "@2 end"},
		{"the name is restated as it grows", events(toolDelta(0, "a", "ti", ""), toolDelta(0, "", "tide", brest), finish("stop"), done), "tide" + brest + "@1 end"},
		{"no name at all", events(toolDelta(0, "a", "", brest), finish("stop"), done), "retry"},
		{"a finish reason on every delta", events(finishing(toolDelta(0, "a", "tide", "")), finishing(toolDelta(0, "", "", head)), finishing(toolDelta(0, "", "", tail)), done), "tide" + brest + "@2 end"},
		{"a finish reason in the middle of a call", events(toolDelta(0, "a", "tide", head), finish("tool_calls"), toolDelta(0, "", "", tail), finish("tool_calls"), done), "tide" + brest + "@2 end"},
		{"stop after length", events(toolDelta(0, "a", "tide", ""), finish("length"), finish("stop"), done), "length"},
		{"only the native reason says length", events(toolDelta(0, "a", "tide", ""), `{"choices":[{"finish_reason":"tool_calls","native_finish_reason":"MAX_TOKENS"}]}`, done), "length"},
		{"a placeholder and then a cut", events(toolDelta(0, "a", "tide", "{}"), finish("length"), done), "length"},
		{"a placeholder and the arguments in one delta", events(toolDelta(0, "a", "tide", "{ }"+brest), finish("stop"), done), "tide" + brest + "@0 end"},
		{"null and then the arguments", events(toolDelta(0, "a", "tide", "null"), toolDelta(0, "", "", brest), finish("stop"), done), "tide" + brest + "@1 end"},
		{"pieces and then the whole", events(toolDelta(0, "a", "tide", head), toolDelta(0, "", "", `"Br`), toolDelta(0, "", "", brest), finish("stop"), done), "tide" + brest + "@4 end"},
		{"restated arguments that are cut", events(toolDelta(0, "a", "tide", `{"po`), toolDelta(0, "", "", `{"port":"Br`), finish("stop"), done), "length"},
		{"a cut after a nested object is not a restatement", events(toolDelta(0, "a", "tide", head), toolDelta(0, "", "", brest), finish("stop"), done), "length"},
		{"arguments that are a list", events(toolDelta(0, "a", "tide", `[1]`), finish("stop"), done), "tide!@2 end"},
		{"arguments with a stray quote", events(toolDelta(0, "a", "tide", `{"a":"it"s"}`), finish("stop"), done), "tide!@2 end"},
		{"arguments that nest too deeply", events(toolDelta(0, "a", "tide", deep), finish("stop"), done), "tide!@2 end"},
		{"a cut call and only DONE", events(toolDelta(0, "a", "tide", head), done), "length"},
		{"only DONE", events(done), "retry"},
		{"a filter", events(toolDelta(0, "a", "moon", ""), finish("content_filter"), done), "refusal"},
		{"finish reason error", events(toolDelta(0, "a", "tide", brest), finish("error"), done), "tide" + brest + "@0 retry"},
		{"an error that is a string", events(`{"error":"out of memory"}`), "retry"},
		{"a null error", events(`{"error":null,"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`), "end"},
		{"not streamed", events(`{"choices":[{"message":{"tool_calls":[{"id":"a","function":{"name":"tide","arguments":` + brest + `}},{"id":"b","function":{"name":"tide","arguments":""}}]},"finish_reason":"tool_calls"}]}`), "tide" + brest + "@0 tide{}@1 end"},
	},
	responsesAPI: {
		{"only the done item", events(itemEvent("done", 0, callItem("a", brest, "completed")), itemEvent("done", 0, callItem("b", cork, "completed")), completed()), "tide" + brest + "@0 tide" + cork + "@1 end"},
		{"only the final output", events(completed(callItem("a", brest, "completed"), callItem("b", "", "completed"))), "tide" + brest + "@0 tide{}@0 end"},
		{"only deltas", events(added(0, "a"), argumentsDelta(0, brest), completed()), "tide" + brest + "@2 end"},
		{"only the added item", events(itemEvent("added", 0, callItem("a", brest, "")), completed()), "tide" + brest + "@1 end"},
		{"an empty done event", events(added(0, "a"), argumentsDelta(0, brest), argumentsDone(0, ""), completed()), "tide" + brest + "@2 end"},
		{"events are sent again", events(added(0, "a"), added(0, "a"), argumentsDone(0, brest), argumentsDone(0, brest), itemEvent("done", 0, callItem("a", brest, "completed")), completed(callItem("a", brest, "completed"))), "tide" + brest + "@2 end"},
		{"the final output moves and renames a call", events(added(3, "a"), argumentsDone(3, brest), completed(callItem("z", brest, "completed"))), "tide" + brest + "@1 end"},
		{"interleaved calls", events(added(0, "a"), added(1, "b"), argumentsDone(1, cork), argumentsDone(0, brest), completed()), "tide" + brest + "@3 tide" + cork + "@3 end"},
		{"empty arguments that are complete", events(added(0, "a"), argumentsDone(0, ""), itemEvent("done", 0, callItem("a", "", "completed")), completed()), "tide{}@2 end"},
		{"empty arguments that are cut", events(added(0, "a"), argumentsDone(0, ""), itemEvent("done", 0, callItem("a", "", "incomplete")), incomplete), "length"},
		{"a cut call that is called complete", events(added(0, "a"), itemEvent("done", 0, callItem("a", head, "completed")), completed(callItem("a", head, "completed"))), "length"},
		{"malformed arguments", events(added(0, "a"), itemEvent("done", 0, callItem("a", `{a:1}`, "completed")), completed()), "tide!@2 end"},
		{"DONE without a terminal event", events(added(0, "a"), argumentsDone(0, brest), done), "tide" + brest + "@1 retry"},
		{"a server's failure", events(`{"type":"response.failed","response":{"status":"failed","error":{"code":"server_error","message":"oops"}}}`), "retry"},
		{"an error with no envelope", events(`{"type":"error","code":"invalid_prompt","message":"no"}`), "fatal"},
		{"not streamed", events(`{"object":"response","status":"completed","error":null,"output":[` + callItem("a", brest, "completed") + `]}`), "tide" + brest + "@0 end"},
	},
	geminiAPI: {
		{"EOF without a finish reason", events(function(`{"name":"tide","args":` + brest + `}`)), "tide" + brest + "@0 retry"},
		{"EOF after a STOP that was not the end", events(finishWith("STOP"), candidate(`{"text":"and"}`)), "retry"},
		{"a call after STOP", events(finishWith("STOP"), function(`{"name":"moon"}`), finishWith("STOP")), "moon{}@1 end"},
		{"STOP in the middle of a call", events(function(`{"name":"tide","willContinue":true}`), finishWith("STOP")), "length"},
		{"values of every type at every kind of path", events(function(`{"name":"tide","willContinue":true}`), function(`{"partialArgs":[{"jsonPath":"$['a.b'][0]","numberValue":12345678901234567890},{"jsonPath":"$['a.b'][1].c","nullValue":null},{"jsonPath":"$.d","boolValue":false},{"jsonPath":"$.e","stringValue":"x","willContinue":true},{"jsonPath":"$.e","stringValue":"y"}]}`), finishWith("STOP")), `tide{"a.b":[12345678901234567890,{"c":null}],"d":false,"e":"xy"}@1 end`},
		{"a path far past the end of a list", events(function(`{"name":"tide","partialArgs":[{"jsonPath":"$.a[2000000000]","numberValue":1}]}`), finishWith("STOP")), "tide!@0 end"},
		{"a string that is left open", events(function(`{"name":"tide","partialArgs":[{"jsonPath":"$.port","stringValue":"Br","willContinue":true}],"willContinue":true}`), `{"candidates":[{"content":{"parts":[{"functionCall":{}}]},"finishReason":"MAX_TOKENS"}]}`), "length"},
		{"arguments that nest too deeply", events(function(`{"name":"tide","args":`+deep+`}`), finishWith("STOP")), "tide!@0 end"},
		{"a malformed call", events(finishWith("MALFORMED_FUNCTION_CALL")), "retry"},
		{"a filter", events(finishWith("SAFETY")), "refusal"},
		{"a bad request under 200", events(`{"error":{"code":400,"message":"no","status":"INVALID_ARGUMENT"}}`), "fatal"},
		{"not streamed", events("[" + function(`{"name":"tide","args":`+brest+`}`) + "," + finishWith("STOP") + "]"), "tide" + brest + "@0 end"},
	},
}

func TestFaultyStreamsRunOnlyTheCallsThatWereMeant(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		for _, f := range faults[api] {
			t.Run(f.name, func(t *testing.T) {
				r := play(t, api, ask("tide", "moon"), frame(f.events...))
				var got []string
				for i, c := range r.calls() {
					arguments := string(c.Arguments)
					if c.Text != "" {
						require.Equal(t, "{}", arguments)
						require.Less(t, len(c.Text), 4096)
						arguments = "!"
					}
					got = append(got, fmt.Sprintf("%s%s@%d", c.Tool, arguments, r.sealedAt[i]))
				}
				ending := string(r.stop)
				if r.err != nil {
					ending = map[bool]string{true: "retry", false: "fatal"}[r.failure(t).Retryable]
				}
				assert.Equal(t, f.want, strings.Join(append(got, ending), " "), r.err)
				sent(t, api, setup{}, answered(ask("tide", "moon"), r.parts...))
			})
		}
	})
}

func TestFramingMayVary(t *testing.T) {
	first, last := candidate(`{"text":"Hi"}`), finishWith("STOP")
	for name, body := range map[string]string{
		"CR alone":             "data: " + first + "\r\rdata: " + last + "\r\r",
		"a byte order mark":    "\uFEFFdata: " + first + "\n\ndata: " + last + "\n\n",
		"no blank lines":       "data: " + first + "\ndata: " + last,
		"data on two lines":    "data: " + first[:14] + "\n: wait\ndata: " + first[14:] + "\n\ndata: " + last + "\n\n",
		"keep-alives and ids":  ": hi\n\nid: 1\nretry: 5\nevent: ping\ndata: ping\n\ndata:\n\ndata: " + first + "\n\ndata: " + last + "\n\n",
		"JSON lines":           first + "\n" + last + "\n",
		"one array, unframed":  "[\n" + first + "\n,\n" + last + "\n]",
		"invalid UTF-8 nearby": "data: {\"x\":\"\xff\"}\n\ndata: " + first + "\n\ndata: " + last + "\n\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, geminiAPI, ask(), []string{body})
			require.NoError(t, r.err)
			assert.Equal(t, "Hi", r.text(stretto.PartText))
		})
	}
}

func TestUsageIsSplitWithoutOverlapAndOutlivesAFailure(t *testing.T) {
	usage := map[string]string{
		messagesAPI:  `{"type":"message_start","message":{"usage":{"input_tokens":70,"cache_read_input_tokens":30,"output_tokens":20,"output_tokens_details":{"thinking_tokens":5}}}}`,
		chatAPI:      `{"error":{"message":"oops"},"usage":{"prompt_tokens":100,"completion_tokens":15,"total_tokens":120,"prompt_tokens_details":{"cached_tokens":30},"completion_tokens_details":{"reasoning_tokens":5}}}`,
		responsesAPI: `{"type":"response.failed","response":{"usage":{"input_tokens":100,"output_tokens":20,"input_tokens_details":{"cached_tokens":30},"output_tokens_details":{"reasoning_tokens":5}}}}`,
		geminiAPI:    `{"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":30,"candidatesTokenCount":15,"thoughtsTokenCount":5}}`,
	}
	eachAPI(t, func(t *testing.T, api string) {
		r := play(t, api, ask(), frame(usage[api]))
		require.Error(t, r.err)
		assert.Equal(t, stretto.Usage{Input: 70, CacheRead: 30, Output: 20, Reasoning: 5}, r.usage)
	})
}
