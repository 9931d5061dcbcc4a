package chat

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// Request is all that is taken from what a client posts. The rest of its history is never looked at.
type Request struct {
	Conversation string
	Options
	Tools Tools
	// Message is the user's message that the history ends with, if it does.
	Message *stretto.Message
	Answers []Answer
	held    int // the bytes of the answers

	// Revisits is whether the conversation may have the message already: with other content, it is an edit.
	Revisits bool
	// Again asks for another reply to a message that is unchanged.
	Again bool
	// Reply is the turn of the reply that is to go on, or with Again to be replaced. It may be zero.
	Reply int
	// Key, if set, is the same only when a request is repeated.
	Key string
}

// Options are what a client may add to its protocol's own fields.
type Options struct {
	Agent         string        `json:"agent"`
	Scope         stretto.Scope `json:"scope"`
	DiscardWrites bool          `json:"discard_writes"`
}

// Answer is what a history says of a call. It counts only if the call is waiting for just that.
type Answer struct {
	Call string
	// Approved is set for a decision, whose Result.Text is the reason.
	Approved  *bool
	Arguments json.RawMessage
	Remember  bool
	Result    stretto.Result
}

func (a Answer) size() int {
	return len(a.Result.Text) + len(a.Arguments) + engine.Size(a.Result.Media)
}

const (
	maxAnswers     = 1024
	maxAnswerBytes = 64 << 20
)

// Answer adds an answer. A long history is full of old ones, so only the latest are kept.
func (r *Request) Answer(a Answer) {
	r.Answers, r.held = append(r.Answers, a), r.held+a.size()
	for len(r.Answers) > maxAnswers || len(r.Answers) > 1 && r.held > maxAnswerBytes {
		r.held -= r.Answers[0].size()
		r.Answers[0], r.Answers = Answer{}, r.Answers[1:]
	}
}

// MaxList bounds the messages of a history and the parts of a message. In memory, each is many times its shortest JSON.
const MaxList = 100_000

// List is a JSON array of at most [MaxList] elements.
type List[T any] []T

// UnmarshalJSON implements [json.Unmarshaler].
func (l *List[T]) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*[]T)(l)) // for its error, unless it is null
	}
	d := json.NewDecoder(bytes.NewReader(data))
	_, err := d.Token()
	for err == nil && d.More() {
		if len(*l) == MaxList {
			return engine.Errorf(stretto.ErrTooLarge, "a list in the body has more than %d elements", MaxList)
		}
		*l = append(*l, *new(T))
		err = d.Decode(&(*l)[len(*l)-1])
	}
	return err
}

// Tools are those that run in the client. In JSON they are a list, or an object by name.
type Tools []stretto.ToolSpec

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Tools) UnmarshalJSON(data []byte) (err error) {
	type tool struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	}
	var list List[tool]
	if bytes.HasPrefix(data, []byte("{")) {
		var byName map[string]tool
		err = json.Unmarshal(data, &byName)
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			list = append(list, tool{name, byName[name].Description, byName[name].Parameters})
		}
	} else {
		err = json.Unmarshal(data, &list)
	}
	for _, one := range list {
		if string(one.Parameters) == "null" {
			one.Parameters = nil
		}
		*t = append(*t, stretto.ToolSpec{Name: one.Name, Description: one.Description, Schema: one.Parameters})
	}
	return err
}

// Invalid is an error in a request's body.
func Invalid(format string, args ...any) error {
	return engine.Errorf(stretto.ErrInvalid, "bad body: "+format, args...)
}

// Attachment decodes a file from a data URL. Any other URL is refused: the gateway fetches nothing.
func Attachment(url, mediaType, name string) (stretto.Part, error) {
	head, encoded, _ := strings.Cut(url, ",")
	head, isData := strings.CutPrefix(head, "data:")
	if !isData || !strings.HasSuffix(head, ";base64") {
		return stretto.Part{}, Invalid("an attachment must be in the request, in base64; the gateway fetches no URL")
	}
	if mediaType == "" {
		mediaType = head
	}
	return Decode(encoded, mediaType, name)
}

// Decode is [Attachment] for bare base64.
func Decode(encoded, mediaType, name string) (stretto.Part, error) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return stretto.Part{}, Invalid("an attachment is not base64: %v", err)
	}
	mediaType, _, _ = strings.Cut(mediaType, ";")
	return stretto.Part{Type: stretto.PartMedia, MediaType: mediaType, Data: data, Name: name}, nil
}

// Text is a string's text, or any other value as JSON.
func Text(value json.RawMessage) string {
	var s string
	if bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &s) == nil {
		return s
	}
	return string(value)
}
