// Package strettotest is a scripted model, for testing agents without a key or
// a network.
//
// A [Script] turns each request into a [Reply]: a list of things to say and
// when to say them. [Model] plays it in process. [NewServer] plays it over HTTP
// in the formats of Anthropic Messages, OpenAI Chat Completions, OpenAI
// Responses and Gemini, so that it can stand in for a vendor behind any SDK.
// Like the vendors, both refuse a malformed transcript.
package strettotest
