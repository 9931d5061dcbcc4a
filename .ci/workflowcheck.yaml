# Calls that workflowcheck takes for non-deterministic, and why they are not here.
decls:
  # They only guard caches of types; the output is the same each time.
  encoding/json.Marshal: false
  encoding/json.Unmarshal: false
