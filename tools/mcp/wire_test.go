package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/internal/schema"
)

// answer is a server that writes what no SDK would let it. Its calls return their argument "result".
func answer(request []byte) []byte {
	var req struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Arguments struct{ Result json.RawMessage }
		}
	}
	if json.Unmarshal(request, &req) != nil || req.ID == nil {
		return nil
	}
	reply := `"error":{"code":-32601,"message":"no such method"}`
	switch req.Method {
	case "initialize":
		reply = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"raw","version":"1"}}`
	case "tools/list":
		reply = `"result":{"tools":[null,{"name":"say","annotations":{"readOnlyHint":"yes"},"inputSchema":{"properties":{` +
			`"id":{"enum":[9007199254740993]},"email":{"pattern":"^(?!\\.).+"},"gone":{"$ref":"#/$defs/gone"},"old":{"required":true}}}}]}`
	case "tools/call":
		reply = `"result":` + string(req.Params.Arguments.Result)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, req.ID, reply)
}

func answerOnStdio() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Printf("Received %s\n%s\n", lines.Bytes(), answer(lines.Bytes()))
	}
}

func answerOverHTTP(t *testing.T, contentType, format string) Options {
	site := host(t, nil)
	site.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		if reply := answer(request); reply != nil {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprintf(w, format, reply)
		} else {
			w.WriteHeader(http.StatusAccepted)
		}
	}))
	return Options{URL: site.URL}
}

func TestWhatAServerWritesReachesTheModelOnEveryTransport(t *testing.T) {
	for name, opts := range map[string]Options{
		"stdio":  child(t, "raw"),
		"JSON":   answerOverHTTP(t, "application/json", "%s"),
		"events": answerOverHTTP(t, "text/event-stream", ": hello\r\n\r\nevent: message\r\ndata: %s\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			say := toolsOf(t, open(t, opts))["s_say"]
			assert.Contains(t, string(say.Schema), "9007199254740993")
			assert.NoError(t, schema.Validate(say.Schema, []byte(`{"id":9007199254740993,"email":"a@b.c","gone":1,"old":2}`)))
			assert.Error(t, schema.Validate(say.Schema, []byte(`{"id":9007199254740992}`)))
			for result, want := range map[string]string{
				`{"content":[{"type":"text","text":"Made."}],"structuredContent":{"id":9007199254740993}}`:      "Made.\n" + `{"id":9007199254740993}`,
				`{"content":[{"type":"text","text":"{\"b\": 1, \"a\": 2}"}],"structuredContent":{"a":2,"b":1}}`: `{"b": 1, "a": 2}`,
				`{"content":[{"type":"text","text":"5"}],"structuredContent":{"result":5}}`:                     "5",
				`{"content":[{"type":"chart","points":[1]},{"type":"text","text":"ok"}]}`:                       `{"points":[1],"type":"chart"}` + "\nok",
				`{"content":[{"type":"video","mimeType":"video/mp4","data":"AAAA"}]}`:                           "[video/mp4, which cannot be shown, 3 bytes]",
				`{"content":[{"type":"image","data":"?"}]}`:                                                     `{"data":"?","type":"image"}`,
				`{"content":{"type":"text","text":"alone"}}`:                                                    "alone",
			} {
				assert.Equal(t, want, run(t, say, `{"result":`+result+`}`).Text)
			}
		})
	}
}

func TestOutputThatIsNoMessageIsSkipped(t *testing.T) {
	const reply, request = `{"jsonrpc":"2.0","id":1,"result":{}}`, `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	for _, c := range []struct{ output, passed, skipped string }{
		{"Listening\r\n\n" + reply + "\r\n", reply, "Listening"},
		{`{"level":"info","id":1}` + "\n[INFO] up\n42\n" + request, request, `{"level":"info","id":1}|[INFO] up|42`},
		{"working..." + reply + "\n", reply, "working..."},
		{"got " + request + "\n" + reply, reply, "got " + request},
		{"{\n  port: 1\n}\n{\n" + reply + "\n", reply, "{  port: 1}|{"},
		{"{\n \"jsonrpc\":\"2.0\",\n \"method\":\"a\"\n}\n", `{ "jsonrpc":"2.0", "method":"a"}`, ""},
		{"[" + reply + "," + request + "]\n", reply + "\n" + request, ""},
	} {
		var skipped []string
		passed, err := io.ReadAll(&messageReader{
			lines: bufio.NewReader(strings.NewReader(c.output)), limit: 1000, skip: func(line []byte) { skipped = append(skipped, string(line)) },
		})
		require.NoError(t, err)
		assert.Equal(t, c.passed+"\n", string(passed))
		assert.Equal(t, c.skipped, strings.Join(skipped, "|"))
	}
}

func TestSkippedOutputIsLogged(t *testing.T) {
	var log bytes.Buffer
	opts := child(t, "raw")
	opts.Name, opts.Logger = "s", slog.New(slog.NewTextHandler(&log, nil))
	s, err := New(opts)
	require.NoError(t, err)
	_, err = s.Check(t.Context())
	require.NoError(t, err)
	require.NoError(t, s.Close())
	assert.Contains(t, log.String(), `is not a message" server=s error="Received`)
}

func TestInstructionsComeOnceWithAnySelection(t *testing.T) {
	remote := sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{Instructions: "Search first."})
	add(remote, "a", nil, echo)
	add(remote, "b", nil, echo)
	s := open(t, Options{URL: host(t, remote).URL})
	const want = "The server of all the s_* tools gives these instructions for them:\nSearch first."
	assert.Equal(t, want, toolsOf(t, s.Select("b"))["s_b"].Description)
	assert.Equal(t, want, toolsOf(t, s)["s_a"].Description)
	assert.Empty(t, toolsOf(t, s)["s_b"].Description)
}

func TestAListThatIsStillFreshIsNotLost(t *testing.T) {
	remote := newRemote()
	add(remote, "a", nil, echo)
	add(remote, "b", nil, echo)
	var pages atomic.Int32
	remote.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			res, err := next(ctx, method, req)
			if list, ok := res.(*sdk.ListToolsResult); ok {
				list.TTLMs = 3_600_000
				pages.Add(1)
			}
			return res, err
		}
	})
	site := host(t, nil)
	site.serve(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return remote }, &sdk.StreamableHTTPOptions{Stateless: true}))
	s := open(t, Options{URL: site.URL})
	toolsOf(t, s)
	before := stateOf(t, s)
	signal(before.conn.relist)
	<-before.next
	after := stateOf(t, s)
	assert.Same(t, before.conn, after.conn)
	assert.Len(t, after.tools, 3)
	assert.EqualValues(t, 2, pages.Load())
}
