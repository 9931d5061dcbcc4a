package strettotest_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

// An agentLoop asks "hi" through a vendor's SDK, answers each call with its own
// arguments, and returns the final text.
type agentLoop func(ctx context.Context, baseURL string, stream bool) (string, error)

var loops = map[string]agentLoop{
	st.Anthropic:       anthropicLoop,
	st.OpenAIChat:      chatLoop,
	st.OpenAIResponses: responsesLoop,
	st.Gemini:          geminiLoop,
}

func TestTheVendorsSDKsHoldAConversation(t *testing.T) {
	for api, loop := range loops {
		for mode, stream := range map[string]bool{"streamed": true, "whole": false} {
			t.Run(api+" "+mode, func(t *testing.T) {
				s := serve(t, st.Sequence(
					st.Reply{
						st.Reasoning("hm"), st.Reasoning("m"), st.Text("100% \"sure\"\n"),
						st.SlowCall("weather", map[string]string{"c": "東京都"}, 0, 0), st.Call("clock", nil),
					},
					st.Reply{st.Text("all "), st.Text("done")},
				))
				answer, err := loop(t.Context(), s.BaseURL(api), stream)
				require.NoError(t, err)
				require.Equal(t, "all done", answer)

				require.Len(t, s.Requests(), 2)
				r := s.Requests()[1]
				require.Equal(t, []any{api, "m", 1, "hi"}, []any{r.API, r.Model, r.Step(), r.LastUserText()})
				require.Equal(t, "hi\n100% \"sure\"\n\n{\"c\":\"東京都\"}\n{}", r.Text())
				require.Equal(t, "weather", r.Results()[0].Tool)
				require.Equal(t, "clock", r.Results()[1].Tool)
				if api != st.OpenAIChat { // whose SDK does not know reasoning
					require.Equal(t, stretto.PartReasoning, r.Messages[1].Parts[0].Type)
				}
			})
		}
	}
}

func TestTheVendorsSDKsSeeFailures(t *testing.T) {
	for api, loop := range loops {
		for want, reply := range map[string]st.Reply{
			"401":        {st.Fail(http.StatusUnauthorized, "no such key")},
			"429":        {st.RateLimit(1)},
			"overloaded": {st.Text("a"), st.StreamError("overloaded")},
			"too late":   {st.Text("a"), st.Fail(http.StatusInternalServerError, "too late")},
			"EOF":        {st.Text("a"), st.PartialCall("t", `{"a`), st.Break()},
		} {
			t.Run(api+" "+want, func(t *testing.T) {
				_, err := loop(t.Context(), serve(t, st.Sequence(reply)).BaseURL(api), true)
				require.ErrorContains(t, err, want)
			})
		}
	}
}

func anthropicLoop(ctx context.Context, baseURL string, stream bool) (string, error) {
	c := anthropic.NewClient(anthropicoption.WithBaseURL(baseURL), anthropicoption.WithAPIKey("k"), anthropicoption.WithMaxRetries(0))
	p := anthropic.MessageNewParams{Model: "m", MaxTokens: 9, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))}}
	for {
		m, err := &anthropic.Message{}, error(nil)
		if stream {
			s := c.Messages.NewStreaming(ctx, p)
			for err == nil && s.Next() {
				err = m.Accumulate(s.Current())
			}
			err = errors.Join(err, s.Err())
		} else {
			m, err = c.Messages.New(ctx, p)
		}
		if err != nil {
			return "", err
		}
		if m.StopReason != "tool_use" {
			return m.Content[0].Text, nil
		}
		var results []anthropic.ContentBlockParamUnion
		for _, b := range m.Content {
			if b.Type == "tool_use" {
				results = append(results, anthropic.NewToolResultBlock(b.ID, string(b.Input), false))
			}
		}
		p.Messages = append(p.Messages, m.ToParam(), anthropic.NewUserMessage(results...))
	}
}

func openAIClient(baseURL string) openai.Client {
	return openai.NewClient(option.WithBaseURL(baseURL), option.WithAPIKey("k"), option.WithMaxRetries(0))
}

func chatLoop(ctx context.Context, baseURL string, stream bool) (string, error) {
	c := openAIClient(baseURL)
	p := openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")}}
	for {
		var all openai.ChatCompletionAccumulator
		completion, err := &all.ChatCompletion, error(nil)
		if stream {
			s := c.Chat.Completions.NewStreaming(ctx, p)
			for s.Next() {
				all.AddChunk(s.Current())
			}
			err = s.Err()
		} else {
			completion, err = c.Chat.Completions.New(ctx, p)
		}
		if err != nil {
			return "", err
		}
		m := completion.Choices[0].Message
		if completion.Choices[0].FinishReason != "tool_calls" {
			return m.Content, nil
		}
		p.Messages = append(p.Messages, m.ToParam())
		for _, call := range m.ToolCalls {
			p.Messages = append(p.Messages, openai.ToolMessage(call.Function.Arguments, call.ID))
		}
	}
}

func responsesLoop(ctx context.Context, baseURL string, stream bool) (string, error) {
	c := openAIClient(baseURL)
	p := responses.ResponseNewParams{Model: "m", Store: openai.Bool(false), Include: []responses.ResponseIncludable{"reasoning.encrypted_content"}}
	input := []any{map[string]string{"role": "user", "content": "hi"}}
	for {
		r, err := &responses.Response{}, error(nil)
		if stream {
			s := c.Responses.NewStreaming(ctx, p, option.WithJSONSet("input", input))
			for s.Next() {
				*r = s.Current().Response
			}
			err = s.Err()
		} else {
			r, err = c.Responses.New(ctx, p, option.WithJSONSet("input", input))
		}
		if err != nil {
			return "", err
		}
		var results []any
		for _, item := range r.Output {
			input = append(input, json.RawMessage(item.RawJSON()))
			if item.Type == "function_call" {
				results = append(results, map[string]string{"type": "function_call_output", "call_id": item.CallID, "output": item.AsFunctionCall().Arguments})
			}
		}
		if results == nil {
			return r.OutputText(), nil
		}
		input = append(input, results...)
	}
}

func geminiLoop(ctx context.Context, baseURL string, stream bool) (string, error) {
	c, err := genai.NewClient(ctx, &genai.ClientConfig{APIKey: "k", Backend: genai.BackendGeminiAPI, HTTPOptions: genai.HTTPOptions{BaseURL: baseURL}})
	if err != nil {
		return "", err
	}
	contents := genai.Text("hi")
	for {
		chunks := c.Models.GenerateContentStream(ctx, "m", contents, nil)
		if !stream {
			chunks = func(yield func(*genai.GenerateContentResponse, error) bool) {
				yield(c.Models.GenerateContent(ctx, "m", contents, nil))
			}
		}
		said, results, text := &genai.Content{Role: "model"}, &genai.Content{Role: "user"}, ""
		for chunk, err := range chunks {
			if err != nil {
				return "", err
			}
			for _, part := range chunk.Candidates[0].Content.Parts {
				if call := part.FunctionCall; call != nil {
					results.Parts = append(results.Parts, genai.NewPartFromFunctionResponse(call.Name, map[string]any{"output": call.Args}))
				} else if part.Text == "" {
					continue
				}
				said.Parts = append(said.Parts, part)
				text += part.Text
			}
		}
		if results.Parts == nil {
			return text, nil
		}
		contents = append(contents, said, results)
	}
}
