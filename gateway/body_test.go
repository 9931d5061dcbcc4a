package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/mutate"
	"github.com/stretto/stretto/store/sqlite"
)

// overStore is a gateway with the default limits. A refused request never reaches Temporal.
func overStore(tb testing.TB) http.Handler {
	store, err := sqlite.Open(tb.Context(), filepath.Join(tb.TempDir(), "store.db"))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = store.Close() })
	agents, err := client.New(client.Options{Temporal: struct{ sdkclient.Client }{}, Store: store})
	require.NoError(tb, err)
	return New(agents, Options{})
}

type refusedBody struct {
	name, route      string
	head, unit, tail string
	units, status    int
	says             string
	early            bool // it is refused within its first MiB
}

var refusedBodies = []refusedBody{
	{"empty parts", "messages", `{"parts":[`, `{},`, `{}]}`, 3 << 20, 413, "1000 parts", true},
	{"media parts", "messages", `{"parts":[`, `{"type":"media","data":"AAAA"},`, `{}]}`, 1 << 20, 413, "1000 parts", true},
	{"parts for a task", "tasks/t1/messages", `{"parts":[`, `null,`, `{}]}`, 3 << 20, 413, "1000 parts", true},
	{"scope", "messages", `{"scope":{`, `"a":"",`, `"b":""}}`, 3 << 20, 400, "32 pairs", true},
	{"one field again", "messages", `{`, `"parts":[{}],`, `"id":""}`, 1 << 20, 400, "twice", true},
	{"key", "messages", `{"`, `k`, `":1}`, 39 << 20, 400, "too long", true},
	{"nested text", "messages", `{"text":`, `[`, ``, 39 << 20, 400, "JSON array", true},
	{"huge schema", "messages", `{"output":{"enum":[`, `0,`, `0]}}`, 19 << 20, 413, "schema", true},
	{"deep schema", "messages", `{"text":"hi","output":`, `{"not":`, "{}" + strings.Repeat("}", 9001), 9000, 400, "nested", true},
	{"long paths", "messages", `{"text":"hi","output":{"properties":{"` + strings.Repeat("k", 100<<10) + `":{"allOf":[`, `0,`, `0]}}}}`, 15_000, 400, "nested", true},
	{"wide schema", "messages", `{"text":"hi","output":{"allOf":[`, `0,`, `0]}}`, 130_000, 400, "values", true},
	{"many subschemas", "messages", `{"text":"hi","output":{"allOf":[`, `{},`, `0]}}`, 9000, 400, "must be a schema", true},
	{"patterns", "messages", `{"text":"hi","output":{"pattern":"`, `\\pL`, `"}}`, 60_000, 400, "patterns", true},
	{"repetitions", "messages", `{"text":"","output":{"pattern":"`, `a{1000}`, `"}}`, 1100, 400, "empty", true},
	{"reason", "approvals/c1", `{"reason":"`, `x`, `"}`, 39 << 20, 413, "larger", true},
	{"edit", "approvals/c1", `{"arguments":{"a":"`, `x`, `"}}`, 39 << 20, 413, "max_argument_bytes", false},
	{"text", "messages", `{"text":"`, `x`, `"}`, 39 << 20, 413, "max_message_bytes", false},
	{"text just over", "messages", `{"text":"`, `x`, `"}`, 20<<20 + 1, 413, "max_message_bytes", false},
	{"media", "messages", `{"parts":[{"data":"`, `AAAA`, `"}]}`, 9 << 20, 413, "max_message_bytes", false},
	{"media just over", "messages", `{"parts":[{"type":"media","media_type":"image/png","data":"`, `AAAA`, `"}]}`, 7_700_000, 413, "max_message_bytes", false},
	{"media and a schema", "messages", `{"output":{"allOf":[` + strings.Repeat("0,", 19_990) + `0]},"parts":[{"data":"`, `AAAA`, `"}]}`, 7_300_000, 400, "schema", false},
	{"escapes", "messages", `{"mode":"shout","text":"`, `\n`, `"}`, 20 << 20, 400, "shout", false},
	{"white space", "results/c1", `{`, ` `, `}`, 65 << 20, 413, "larger", false},
	{"result", "results/c1", `{"result":"`, `x`, `"}`, 63 << 20, 413, "max_result_bytes", false},
	{"result for no call", "results/c1", `{"result":"`, `\n`, `"}`, 32 << 20, 404, "no conversation", false},
	{"values for no call", "results/c1", `{"result":[`, `{},`, `0]}`, 10 << 20, 404, "no conversation", false},
	{"nested result", "results/c1", `{"result":`, `[`, strings.Repeat("]", 1<<20) + "}", 1 << 20, 400, "too deeply", false},
	{"broken result", "results/c1", `{"result":[`, `0,`, `]}`, 16 << 20, 400, "not JSON", false},
}

func (c refusedBody) body() string { return c.head + strings.Repeat(c.unit, c.units) + c.tail }

// post sends a body without its length, and returns how much of it was read.
func (c refusedBody) post(tb testing.TB, h http.Handler, body string) int {
	in, w := strings.NewReader(body), httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost/v1/conversations/c/"+c.route, io.MultiReader(in)))
	assert.Equal(tb, c.status, w.Code, c.name)
	assert.Contains(tb, w.Body.String(), c.says, c.name)
	return len(body) - in.Len()
}

func TestABodyIsRefusedWhereItPassesALimit(t *testing.T) {
	h := overStore(t)
	for _, c := range refusedBodies {
		if c.early {
			assert.Less(t, c.post(t, h, c.body()), 1<<20, c.name)
		}
	}
	var b messageBody
	full := invalid("full")
	endless := io.MultiReader(strings.NewReader(`{"id":"12345","text":"123456`), iotest.ErrReader(io.ErrClosedPipe))
	assert.Equal(t, full, decodeBody(endless, &b, 10, full))
}

// B/op counts all that was allocated, so the peak is lower. It is to stay under 100 MB.
func BenchmarkRefusedBody(b *testing.B) {
	h := overStore(b)
	for _, c := range refusedBodies {
		b.Run(c.name, func(b *testing.B) {
			body := c.body()
			b.ReportAllocs()
			for b.Loop() {
				c.post(b, h, body)
			}
		})
	}
}

func TestAFullQueueSaysWhenToTryAgain(t *testing.T) {
	w := httptest.NewRecorder()
	x := &exchange{w: w, r: httptest.NewRequest(http.MethodPost, "/", nil)}
	x.fail(fmt.Errorf("too many starts: %w", stretto.ErrQueueFull))
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, "1", w.Header().Get("Retry-After"))
}

var bodySeeds = []string{
	`{"text":"a\n\u00e9\ud83d\ude00\ud83d\u0041\udc00é\/","ID":"1","mode":null,"scope":{"a":"b","c":null},"agent":"x"}`,
	` { "parts" : [ {"type":"media","data":"AAE\r\nC"} , null, {"text":""} ], "output" : { "a" : [ 1, -2.5e3, true, "\\\" ]" ] } } `,
	`{"result": [1 ,2, {"a b": null}], "error": ""}`, `{"result":"\\"}`, `{"result":12 }`, `{"result":1 2}`, `{"result":[tr ue]}`,
	`{"approve":true,"by":"me"}`, `{"approve":nul}`, `{"text":"a",}`, `{"output":null}`, "{}\x00", `{"text":"\u+123"}`,
}

// readsAsTheLibraryDoes holds the decoder to encoding/json, which only takes more.
func readsAsTheLibraryDoes(t *testing.T, data []byte) {
	var message, wantMessage messageBody
	var decision, wantDecision decisionBody
	var result resultBody
	var wantResult struct {
		Result json.RawMessage
		Error  string
	}
	compact := func(raw json.RawMessage) json.RawMessage {
		var b bytes.Buffer
		_ = json.Compact(&b, raw)
		return append(json.RawMessage(nil), b.Bytes()...)
	}
	plain := bytes.TrimPrefix(data, []byte("\ufeff"))
	for got, want := range map[any]any{&message: &wantMessage, &decision: &wantDecision, &result: &wantResult} {
		dec := json.NewDecoder(bytes.NewReader(plain))
		dec.DisallowUnknownFields()
		valid := dec.Decode(want) == nil && json.Valid(plain)
		if err := decodeBody(iotest.OneByteReader(bytes.NewReader(data)), got, 1<<20, invalid("full")); err != nil {
			require.NotZero(t, statusOf(err), "%q", data)
			if valid {
				require.Regexp(t, `twice|UTF-8|JSON object|at most|too long|"data" has a JSON array`, err.Error(), "%q", data)
			}
			continue
		}
		require.True(t, valid, "%q", data)
		if got == &result {
			text := string(compact(wantResult.Result))
			_ = json.Unmarshal(wantResult.Result, &text) // if it is a string
			require.Equal(t, []string{text, wantResult.Error}, []string{result.Result.text, result.Error}, "%q", data)
			continue
		}
		if wantMessage.Output = compact(wantMessage.Output); len(wantMessage.Parts) == 0 {
			wantMessage.Parts = nil
		}
		require.Equal(t, want, got, "%q", data)
	}
}

func FuzzBody(f *testing.F) {
	for _, seed := range bodySeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(readsAsTheLibraryDoes)
}

func TestBodiesAreReadAsTheLibraryReadsThem(t *testing.T) {
	for body := range mutate.Seeded(bodySeeds, 20_000) {
		readsAsTheLibraryDoes(t, []byte(body))
	}
}
