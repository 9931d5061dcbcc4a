x-thrifty: &thrifty
  model: local/qwen3
  temperature: 0
providers:
  local:
    api: openai-chat
    base_url: http://127.0.0.1:8080/v1
    dialect: generic
    stall_timeout: 90s
tools:
  weather:
    description: Current weather for a city.
    schema:
      type: object
      properties:
        days: {type: integer, minimum: 1}
        city: {type: string, description: "A name such as Tromsø."}
      required: [city]
      additionalProperties: false
    http: http://127.0.0.1:9000/weather
    effect: read
    inline: true
    offload_after: 2s
    timeout: 5m
    approval: false
  build:
    command: [./build, --jobs, 2]
    effect: idempotent
    offload_after: never
    gate: true
  refund:
    activity: Refund
    task_queue: billing
    heartbeat_timeout: 30s
    parallel: true
    approval: true
    approval_expiry: 2d
    offload_approval_after: 30s
  stock:
    activity: Stock
    effect: read
    retry: {max_attempts: 3, initial_interval: 200ms, max_interval: 5s, backoff: 1.5, non_retryable: [NoSuchItem]}
  write_file: {root: "./{scope.tenant}"}
  deploy:
    workflow: Deploy
  ask:
    external: true
  web_search: {engine: searxng, url: "http://127.0.0.1:8888", max_results: 5}
  run_shell:
    approval: false
mcp:
  files:
    command: [mcp-server-filesystem, .]
    trust_hints: true
    tools:
      write_*: {approval: true}
  calendar:
    url: http://127.0.0.1:9001/mcp
    headers: {X-Tenant: "{scope.tenant}"}
    oauth: {grant: authorization_code, client_id: stretto, scopes: [read], redirect_url: "http://127.0.0.1:8765/callback"}
    per: [user]
    max_connections: 64
agents:
  assistant:
    <<: *thrifty
    description: Does the work.
    aliases: [helper]
    instructions: Answer briefly.
    fallbacks:
      - ollama/qwen3
      - {model: local/org/small, max_output_tokens: 512}
    context_window: 32000
    tools: [weather, build, refund, deploy, ask, run_shell, stock, "files.*"]
    subagents: [researcher]
    output_schema: {type: object}
    dispatch: sequential
    wake: false
    reflect: true
    task_queue: gpu
    limits:
      max_steps: 20
  researcher:
    <<: *thrifty
    model: ollama/small
    internal: true
    tools: [read_file, search_text]
channels:
  telegram: {token_env: TELEGRAM_TOKEN, agent: assistant, allow: ["12345"]}
  desk: {platform: slack, token_env: DESK_TOKEN, app_token_env: DESK_APP_TOKEN, allow: ["*"], approvers: [U123], base_url: "http://127.0.0.1:9/api"}
limits:
  offload_after: 10s
  max_shown_bytes: 32KiB
  subagents: {max_concurrent: 32, max_depth: 2}
prices:
  local/qwen3: {input: 3, output: 15, cache_read: 0.3}
quotas:
  - {per: [tenant], max_running_turns: 4, max_tokens: 1000000, window: 24h}
  - {max_cost: 99.5}
webhooks:
  audit:
    url: https://example.com/hook
    secret_env: AUDIT_SECRET
    events: [approval_requested, turn_finished]
    scope: {tenant: acme}
    subagents: true
    headers: {X-Source: stretto}
    timeout: 5s
    retry_for: 7d
    concurrency: 4
