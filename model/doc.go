// Package model chooses a model for each scope. The packages below it are the
// adapters for the vendors' APIs: anthropic, openai (Chat Completions and
// Responses) and gemini. Each is a package of its own, so that importing one
// compiles no other vendor's SDK. The tests here hold all four formats to one contract.
package model
