# The agents of docker-compose.yml. Their file tools work in the workspace volume.
tools:
  write_file: {approval: true}
agents:
  assistant:
    model: anthropic/claude-sonnet-5-5
    instructions: Answer briefly. Give long searches to the researcher.
    tools: [read_file, list_directory, search_text, write_file]
    subagents: [researcher]
  researcher:
    model: anthropic/claude-sonnet-5-5
    description: Searches the workspace and reports what it finds.
    tools: [read_file, list_directory, search_text]
