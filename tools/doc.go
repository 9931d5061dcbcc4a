// Package tools holds ready-made tools: for files, the shell, the web and
// skills, and for turning an HTTP endpoint or a program into a tool.
//
// Each constructor returns a [stretto.Tool] with a safe policy, which the
// caller may change:
//
//	write := tools.WriteFile("./site")
//	write.Approval = stretto.Always
//
// Package mcp, below this one, supplies the tools of an MCP server.
package tools
