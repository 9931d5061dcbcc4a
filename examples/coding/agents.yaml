# yaml-language-server: $schema=../../agentsfile/agents.schema.json
mcp:
  files:
    command: [mcp-server-filesystem, .]
    dir: project
    trust_hints: true # so its reads overlap, and start while the model is still writing

tools:
  build:
    description: Builds and checks the project. It takes a while.
    command: [sh, build.sh]
    dir: project
    offload_after: 1s # then the same process carries on, as a background task
    timeout: 10m

agents:
  coder:
    model: anthropic/claude-sonnet-5-5
    instructions: >-
      You maintain a small project. Read a file before you change it, and build after each change.
      While a build runs in the background, say so and end your turn: its result will reach you.
    tools: [build, files.list_directory, files.read_text_file, files.write_file]
