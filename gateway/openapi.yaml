openapi: 3.1.0
info:
  title: Stretto
  version: "1"
  description: >-
    Start, follow and control conversations with agents that run on Temporal.
    Readers ignore event types and fields that they do not know.
servers:
  - url: .
security:
  - token: []
  - {}

paths:
  /v1/conversations:
    get:
      operationId: listConversations
      summary: List conversations, the newest first.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/idle_before"
        - {name: q, in: query, description: "Text in the id or the title, in either case.", schema: {type: string}}
        - {name: order, in: query, description: With `updated` the latest activity comes first., schema: {enum: [created, updated]}}
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/ConversationList"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteConversations
      summary: Stop and delete all that a filter selects. At least one filter is required.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/idle_before"
      responses:
        "200":
          description: How many were deleted.
          content: {application/json: {schema: {type: object, required: [deleted], properties: {deleted: {type: integer}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getConversation
      summary: Read a conversation's state, with the calls that wait for someone.
      responses:
        "200":
          description: The state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Conversation"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteConversation
      summary: Stop a conversation and delete it, with its subagents and notes. Its usage is then summed only with `include_deleted`.
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: importConversation
      summary: Create a conversation with a transcript. Nothing runs.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
      responses:
        "201":
          description: The new conversation.
          content: {application/json: {schema: {$ref: "#/components/schemas/Conversation"}}}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: setTitle
      summary: Name a conversation.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Title"}}}
      responses:
        "200":
          description: The state.
          content: {application/json: {schema: {$ref: "#/components/schemas/Conversation"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/fork:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: forkConversation
      summary: Copy the transcript, to the end of a turn, into a new conversation.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Fork"}}}
      responses:
        "201":
          description: The new conversation.
          content: {application/json: {schema: {$ref: "#/components/schemas/Conversation"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/rewind:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: rewindConversation
      summary: Drop later turns. A 409 if it has not settled, or one of them wrote.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Rewind"}}}
      responses:
        "204":
          description: Rewound.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/calls/{call}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/call"
    get:
      operationId: getCall
      summary: Read one call, whole.
      responses:
        "200":
          description: The call.
          content: {application/json: {schema: {$ref: "#/components/schemas/Call"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/turns/{turn}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/turn"
    get:
      operationId: getTurn
      summary: Read how a turn ended, and where its events begin.
      responses:
        "200":
          description: The turn.
          content: {application/json: {schema: {$ref: "#/components/schemas/Turn"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/messages:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: sendMessage
      summary: Send a message, creating the conversation if it is new.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewMessage"}}}
      responses:
        "202":
          description: The message is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: getTranscript
      summary: Read the transcript, the oldest first.
      parameters:
        - {name: backward, in: query, description: Begin with the last page and go to earlier ones., schema: {type: boolean}}
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transcript"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/events:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: followConversation
      summary: Follow a conversation's events. The stream stays open.
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/Last-Event-ID"
      responses:
        "200":
          $ref: "#/components/responses/Events"
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/usage:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getConversationUsage
      summary: Sum a conversation's tokens, with its subagents'.
      parameters:
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
      responses:
        "200":
          description: The sums.
          content: {application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: cancelConversation
      summary: Cancel every turn and task of a conversation.
      responses:
        "202":
          description: The request is recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/steps/{step}/request:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/step"
    get:
      operationId: getRequest
      summary: What the model was sent at one step.
      parameters:
        - {name: turn, in: query, description: "By default, the latest that has such a step.", schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The request.
          content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/turns/{turn}/cancel:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/turn"
    post:
      operationId: cancelTurn
      summary: Cancel one turn. Background tasks go on.
      responses:
        "202":
          description: The request is recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/approvals/{call}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/call"
    post:
      operationId: decideApproval
      summary: Approve or deny a call. A second decision is a 409.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
      responses:
        "204":
          description: Recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/results/{call}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/call"
    post:
      operationId: postResult
      summary: Answer a call of an external tool. A second result is a 409.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
      responses:
        "204":
          description: Recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/focus:
    parameters:
      - $ref: "#/components/parameters/id"
    put:
      operationId: setFocus
      summary: Route the conversation's messages to one subagent.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Focus"}}}
      responses:
        "204":
          description: Set.
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: liftFocus
      summary: Route messages to the conversation again.
      responses:
        "204":
          description: Lifted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listTasks
      summary: List tasks without their results. Each subagent is followed by its own.
      parameters:
        - {name: backward, in: query, description: Begin with the last page and go to earlier ones., schema: {type: boolean}}
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/TaskList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks/{task}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
    get:
      operationId: getTask
      summary: Read a task with its whole result.
      responses:
        "200":
          description: The task.
          content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks/{task}/events:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
    get:
      operationId: followTask
      summary: Follow a subagent's own log, or a background tool's events until it ends.
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/Last-Event-ID"
      responses:
        "200":
          $ref: "#/components/responses/Events"
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks/{task}/messages:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
    get:
      operationId: getTaskTranscript
      summary: Read a subagent's transcript.
      parameters:
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transcript"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: sendToTask
      summary: Continue a subagent.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TaskMessage"}}}
      responses:
        "202":
          description: The message is stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks/{task}/steps/{step}/request:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
      - $ref: "#/components/parameters/step"
    get:
      operationId: getTaskRequest
      summary: What the model was sent at one step of a subagent.
      parameters:
        - {name: turn, in: query, description: "By default, the latest that has such a step.", schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The request.
          content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/conversations/{id}/tasks/{task}/cancel:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/task"
    post:
      operationId: cancelTask
      summary: Cancel a task with its descendants.
      responses:
        "202":
          description: The request is recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals:
    get:
      operationId: listApprovals
      summary: List the calls that wait for a decision, the oldest first.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/ApprovalList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ai-sdk/chat:
    post:
      operationId: postChat
      summary: For the AI SDK's useChat. Send, edit or regenerate a message, or answer a call, and stream the reply.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}
      responses:
        "200":
          description: A UI message stream.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ai-sdk/chat/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getChat
      summary: Read a conversation as the AI SDK's UI messages.
      responses:
        "200":
          description: The messages, the oldest first.
          content: {application/json: {schema: {type: object, required: [messages], properties: {messages: {type: array, items: {type: object}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ai-sdk/chat/{id}/stream:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: resumeChat
      summary: Stream the current reply from its start.
      parameters:
        - {name: replay, in: query, description: Stream the latest reply even if it is over., schema: {type: boolean, default: false}}
      responses:
        "200":
          description: A UI message stream.
          content: {text/event-stream: {schema: {type: string}}}
        "204":
          description: The conversation has settled, or there is none.
        default: {$ref: "#/components/responses/Problem"}
  /v1/ai-sdk/chat/{id}/stop:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: stopChat
      summary: Cancel the conversation's turns and tasks. Its open streams then end.
      responses:
        "202":
          description: The request is recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/ag-ui:
    post:
      operationId: postRun
      summary: For AG-UI clients. Send, edit or regenerate a message, answer a call, or load and follow a thread.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RunAgentInput"}}}
      responses:
        "200":
          description: The events of one run.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ag-ui/{id}/stop:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: stopRun
      summary: Cancel the conversation's turns and tasks. Its open runs then finish as cancelled.
      responses:
        "202":
          description: The request is recorded.
        default: {$ref: "#/components/responses/Problem"}
  /v1/usage:
    get:
      operationId: getUsage
      summary: Sum tokens by agent and model, failed attempts included.
      parameters:
        - {name: group_by, in: query, description: "Scope keys, separated by commas, for a sum for each combination of their values.", schema: {type: string}}
        - {name: include_deleted, in: query, description: Add the requests of deleted conversations., schema: {type: boolean, default: false}}
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
      responses:
        "200":
          description: The sums.
          content: {application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/notes:
    get:
      operationId: listNotes
      summary: List what reflection has kept.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/agent"
      responses:
        "200":
          description: The notes, the oldest first.
          content: {application/json: {schema: {type: object, required: [notes], properties: {notes: {type: array, items: {$ref: "#/components/schemas/Note"}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/notes/{note}:
    parameters:
      - $ref: "#/components/parameters/note"
    delete:
      operationId: deleteNote
      summary: Delete a note.
      parameters:
        - $ref: "#/components/parameters/scope"
      responses:
        "204":
          description: Deleted.
        default: {$ref: "#/components/responses/Problem"}
  /v1/followers:
    get:
      operationId: listFollowers
      summary: Show the lag and failures of webhooks, channels and other followers. A caller who is held to a scope gets 403 here and below.
      responses:
        "200":
          description: The followers, by name.
          content: {application/json: {schema: {type: object, required: [followers], properties: {followers: {type: array, items: {$ref: "#/components/schemas/Follower"}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/followers/{follower}:
    parameters:
      - $ref: "#/components/parameters/follower"
    delete:
      operationId: removeFollower
      summary: Forget a follower, with its pending and parked events. 409 while a process runs it.
      responses:
        "204":
          description: Removed.
        default: {$ref: "#/components/responses/Problem"}
  /v1/followers/{follower}/parked:
    parameters:
      - $ref: "#/components/parameters/follower"
    get:
      operationId: listParked
      summary: List the events that a follower has given up on.
      parameters:
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page, the first to be parked first.
          content: {application/json: {schema: {$ref: "#/components/schemas/ParkedList"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/followers/{follower}/replay:
    parameters:
      - $ref: "#/components/parameters/follower"
    post:
      operationId: replayAll
      summary: Deliver all parked events again, and retry now whatever waits.
      responses:
        "200": {$ref: "#/components/responses/Replayed"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/followers/{follower}/parked/{event}/replay:
    parameters:
      - $ref: "#/components/parameters/follower"
      - $ref: "#/components/parameters/event"
    post:
      operationId: replayOne
      summary: Deliver one parked event again.
      responses:
        "200": {$ref: "#/components/responses/Replayed"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/agents:
    get:
      operationId: listAgents
      summary: List the agents that the caller may use.
      responses:
        "200":
          description: Their names, the default first.
          content: {application/json: {schema: {type: object, required: [agents], properties: {agents: {type: array, items: {type: string}}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/deployment:
    get:
      operationId: getDeployment
      summary: Say where the workflows can be seen.
      responses:
        "200":
          description: The namespace and the UI.
          content: {application/json: {schema: {$ref: "#/components/schemas/Deployment"}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Read the metrics, if the gateway was given any.
      responses:
        "200":
          description: Prometheus metrics.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      operationId: getHealth
      summary: Check that the store and Temporal can take a message.
      security: []
      responses:
        "200":
          description: Ready.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.json:
    get:
      operationId: getDescription
      summary: Read this description as JSON.
      security: []
      responses:
        "200":
          description: The description.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: getDescriptionYAML
      summary: Read this description as YAML.
      security: []
      responses:
        "200":
          description: The description.
          content: {application/yaml: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /assets/{file}:
    parameters:
      - $ref: "#/components/parameters/file"
    get:
      operationId: getAsset
      summary: Read one of the console's files.
      security: []
      responses:
        "200":
          description: A script, a style sheet or an image.
        default: {$ref: "#/components/responses/Problem"}
  /:
    get:
      operationId: getConsole
      summary: Open the console.
      security: []
      responses:
        "200":
          description: The page.
          content: {text/html: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required if the gateway has a token.}

  parameters:
    step: {name: step, in: path, required: true, description: "As in events: it counts from 1 in each turn.", schema: {type: integer, minimum: 1}}
    id:
      {name: id, in: path, required: true, description: The caller picks it., schema: {type: string, pattern: "^[a-zA-Z0-9][a-zA-Z0-9._:@-]{0,127}$"}}
    turn: {name: turn, in: path, required: true, schema: {type: integer, minimum: 1}}
    call: {name: call, in: path, required: true, description: "c3, or t1.c3 for a subagent's.", schema: {type: string}}
    task: {name: task, in: path, required: true, description: "t1, or t1.t2 for a subagent's.", schema: {type: string}}
    note: {name: note, in: path, required: true, schema: {type: string}}
    follower: {name: follower, in: path, required: true, description: "Such as webhook:audit.", schema: {type: string}}
    event: {name: event, in: path, required: true, description: The `id` of a parked event., schema: {type: string}}
    file: {name: file, in: path, required: true, schema: {type: string}}
    scope:
      name: scope
      in: query
      description: Pairs that must all be in the scope, each as NAME=VALUE or NAME:VALUE. The form scope.NAME=VALUE works too.
      schema: {type: array, items: {type: string}}
    state: {name: state, in: query, schema: {$ref: "#/components/schemas/ConversationState"}}
    idle_before: {name: idle_before, in: query, description: The latest event is older than this., schema: {$ref: "#/components/schemas/Time"}}
    since: {name: since, in: query, schema: {$ref: "#/components/schemas/Time"}}
    until: {name: until, in: query, schema: {$ref: "#/components/schemas/Time"}}
    agent: {name: agent, in: query, schema: {type: string}}
    cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after: {name: after, in: query, description: Start after this `seq`., schema: {type: integer, minimum: 0, default: 0}}
    Last-Event-ID: {name: Last-Event-ID, in: header, description: Overrides `after`., schema: {type: integer, minimum: 0}}

  responses:
    Events:
      description: Server-sent events. `id` is the `seq`, `event` is the `type`, and `data` is an Event.
      content: {text/event-stream: {schema: {type: string}}}
    Replayed:
      description: How many parked events are due again.
      content: {application/json: {schema: {type: object, required: [replayed], properties: {replayed: {type: integer}}}}}
    Problem:
      description: >-
        400 bad input; 401 no or a wrong token; 403 refused by the login, or for its host or origin;
        404 not found; 409 conflict; 413 too large; 429 the queue is full; 503 the store or Temporal is down.
      headers:
        Retry-After: {description: "With 429 and 503, the seconds to wait.", schema: {type: integer}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Time: {type: string, format: date-time}
    Scope: {type: object, maxProperties: 32, additionalProperties: {type: string}}
    Mode: {enum: [queue, steer, interrupt]}
    ConversationState: {enum: [queued, running, waiting, background, settled]}
    TaskState: {enum: [accepted, queued, running, completed, failed, timed_out, cancelled, budget_exceeded]}
    Outcome: {enum: [ok, error, denied, not_run, cancelled, timed_out, unknown, running]}
    NewMessage:
      type: object
      additionalProperties: false
      properties:
        text: {type: string}
        parts: {type: array, items: {$ref: "#/components/schemas/NewPart"}}
        id: {type: string, description: "Sending an id again returns the same turn."}
        output: {type: object, description: "A JSON Schema that the answer must match."}
        mode: {$ref: "#/components/schemas/Mode"}
        sender: {type: string, description: "Who says it. A login's name wins."}
        create: {type: boolean, default: true, description: "If false, a conversation that does not exist is a 404."}
        agent: {type: string, description: "Answers this message and later ones."}
        scope: {$ref: "#/components/schemas/Scope"}
    TaskMessage:
      type: object
      additionalProperties: false
      properties:
        text: {type: string}
        parts: {type: array, items: {$ref: "#/components/schemas/NewPart"}}
        id: {type: string, description: "Sending an id again returns the same turn."}
        output: {type: object, description: "A JSON Schema that the answer must match."}
        mode: {$ref: "#/components/schemas/Mode"}
        sender: {type: string, description: "Who says it. A login's name wins."}
    Import:
      type: object
      additionalProperties: false
      required: [messages]
      properties:
        agent: {type: string}
        scope: {$ref: "#/components/schemas/Scope"}
        title: {type: string}
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        seq: {type: integer, description: "Ignored, so that a Transcript can be sent as it is."}
        next: {type: string, maxLength: 0, description: "A Transcript that has one is only a page, and is refused."}
    Fork:
      type: object
      additionalProperties: false
      required: [id]
      properties:
        id: {type: string, description: "The new conversation's."}
        turn: {type: integer, minimum: 1, description: "The last to copy. By default, all that have finished."}
    Rewind:
      type: object
      additionalProperties: false
      required: [turn]
      properties:
        turn: {type: integer, minimum: 0, description: "The last to keep."}
        discard_writes: {type: boolean}
    Title:
      type: object
      additionalProperties: false
      required: [title]
      properties:
        title: {type: string, maxLength: 200}
    Call:
      type: object
      required: [call, tool, arguments, turn, step, result]
      properties:
        call: {type: string}
        tool: {type: string}
        arguments: {type: object, description: "As they ran."}
        turn: {type: integer}
        step: {type: integer}
        sender: {type: string}
        task: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        result: {type: string}
        media: {type: array, items: {$ref: "#/components/schemas/Part"}}
        attempts: {type: integer}
        started: {$ref: "#/components/schemas/Time"}
        finished: {$ref: "#/components/schemas/Time"}
    Turn:
      type: object
      required: [conversation, turn, status, text, usage, seq]
      properties:
        conversation: {type: string}
        turn: {type: integer}
        status: {type: string, description: "Empty until it has finished."}
        text: {type: string}
        code: {type: string}
        error: {type: string}
        usage: {$ref: "#/components/schemas/Usage"}
        seq: {type: integer, description: "All its events come after this one."}
        rewound: {type: boolean}
    NewPart:
      type: object
      additionalProperties: false
      required: [type]
      properties:
        type: {enum: [text, media]}
        text: {type: string}
        media_type: {enum: [image/png, image/jpeg, image/gif, image/webp, application/pdf]}
        data: {type: string, contentEncoding: base64}
        name: {type: string}
    Decision:
      type: object
      additionalProperties: false
      required: [approve]
      properties:
        approve: {type: boolean}
        reason: {type: string, description: "The model reads that of a denial or an edit."}
        arguments: {type: object, description: "To run with, in place of the call's. If they do not fit the tool's schema, the answer is 400 and the approval stays open."}
        remember: {type: boolean, description: "Stop asking for this tool in this conversation."}
        by: {type: string, description: "Who decided. Behind a login, the login says."}
    Result:
      type: object
      additionalProperties: false
      properties:
        result: {description: "Any JSON. The model reads a string as it is."}
        error: {type: string, description: "Given in place of result, the call fails with this text."}
    ChatRequest:
      type: object
      required: [id, messages]
      description: >-
        What the AI SDK's DefaultChatTransport posts: `id` (the conversation's), `messages`, `trigger` and `messageId`.
        A page may add `agent`, `scope`, `tools` and `discard_writes`.
    RunAgentInput:
      type: object
      required: [threadId, runId]
      description: >-
        As AG-UI 1.0 defines it. `threadId` is the conversation's id, and `forwardedProps`
        may hold `agent`, `scope` and `discard_writes`.
    Focus:
      type: object
      additionalProperties: false
      required: [task]
      properties:
        task: {type: string}
    Receipt:
      type: object
      required: [conversation, turn]
      properties:
        conversation: {type: string}
        turn: {type: integer}
        task: {type: string, description: "Set if a subagent got the message. The turn is then that subagent's."}
    Conversation:
      type: object
      required: [id, state, turns, queued, live_tasks, seq, usage, approvals, results, workflow, created, updated]
      properties:
        id: {type: string}
        agent: {type: string}
        scope: {$ref: "#/components/schemas/Scope"}
        state: {$ref: "#/components/schemas/ConversationState"}
        turn: {type: integer, description: "The current turn."}
        turns: {type: integer}
        queued: {type: integer}
        live_tasks: {type: integer}
        title: {type: string}
        status: {type: string, description: "How the latest turn ended."}
        unknown_calls: {type: integer, description: "Writes, its subagents' included, whose outcome is unknown."}
        focus: {type: string}
        seq: {type: integer, description: "Of the latest event."}
        usage: {$ref: "#/components/schemas/Usage"}
        approvals: {type: array, items: {$ref: "#/components/schemas/PendingCall"}}
        results: {type: array, items: {$ref: "#/components/schemas/PendingCall"}}
        workflow: {type: string}
        created: {$ref: "#/components/schemas/Time"}
        updated: {$ref: "#/components/schemas/Time"}
    ConversationList:
      type: object
      required: [conversations]
      properties:
        conversations: {type: array, items: {$ref: "#/components/schemas/Conversation"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    ApprovalList:
      type: object
      required: [approvals]
      properties:
        approvals: {type: array, items: {$ref: "#/components/schemas/PendingCall"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    PendingCall:
      type: object
      required: [conversation, call, tool, arguments, requested]
      properties:
        conversation: {type: string}
        scope: {$ref: "#/components/schemas/Scope"}
        sender: {type: string, description: "Whom it acts for."}
        requested: {$ref: "#/components/schemas/Time"}
        call: {type: string}
        tool: {type: string}
        arguments: {type: object, description: "Those that will really run."}
        task: {type: string}
        expires: {$ref: "#/components/schemas/Time"}
    Transcript:
      type: object
      required: [messages, seq]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        seq: {type: integer, description: "On the last page, the event to resume after."}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    Message:
      type: object
      required: [role, parts]
      properties:
        role: {enum: [user, assistant, tool, task, notice]}
        id: {type: string}
        sender: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        parts: {type: array, items: {$ref: "#/components/schemas/Part"}}
        turn: {type: integer}
        step: {type: integer}
    Request:
      type: object
      required: [turn, step, model, instructions, tools, messages]
      properties:
        turn: {type: integer}
        step: {type: integer}
        model: {type: string}
        instructions: {type: string}
        tools: {type: array, items: {$ref: "#/components/schemas/RequestTool"}}
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        no_calls: {type: boolean}
        output: {type: object}
        plain: {type: boolean}
    RequestTool:
      type: object
      required: [name, description, schema]
      properties:
        name: {type: string}
        description: {type: string}
        schema: {type: object}
    Part:
      type: object
      required: [type]
      properties:
        type: {enum: [text, reasoning, media, call, result, opaque]}
        text: {type: string}
        media_type: {type: string}
        data: {type: string, contentEncoding: base64}
        name: {type: string}
        call: {type: string}
        tool: {type: string}
        arguments: {type: object}
        outcome: {$ref: "#/components/schemas/Outcome"}
        task: {type: string}
        state: {$ref: "#/components/schemas/TaskState"}
        vendor: {type: object, description: "Of meaning to the model's vendor alone."}
    Task:
      type: object
      required: [task, state, created, updated]
      properties:
        task: {type: string}
        state: {$ref: "#/components/schemas/TaskState"}
        tool: {type: string, description: "Set for a background tool."}
        agent: {type: string, description: "Set for a subagent."}
        label: {type: string}
        unknown_calls: {type: integer}
        worked_ms: {type: integer}
        call: {type: string}
        turn: {type: integer}
        outcome: {$ref: "#/components/schemas/Outcome"}
        result: {type: string}
        error: {type: string}
        workflow: {type: string}
        created: {$ref: "#/components/schemas/Time"}
        updated: {$ref: "#/components/schemas/Time"}
    TaskList:
      type: object
      required: [tasks]
      properties:
        tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    Event:
      type: object
      required: [seq, type, time]
      properties:
        seq: {type: integer}
        type: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        turn: {type: integer}
        step: {type: integer}
        text: {type: string}
        message: {type: string}
        sender: {type: string}
        attachments: {type: integer}
        copied: {type: boolean, description: "It retells a forked or imported transcript."}
        mode: {$ref: "#/components/schemas/Mode"}
        agent: {type: string}
        cause: {enum: [message, task]}
        code: {type: string, description: "Why a turn did not complete, or a step is tried again."}
        wait_ms: {type: integer}
        saved_ms: {type: integer, description: "How much later a completed turn would have ended with parallel dispatch; an estimate."}
        task_turn: {type: integer, description: "The turn, in the task's own log, that answers a message which the focus routed there."}
        model: {type: string}
        stop: {enum: [end, length, refusal, pause, broken]}
        call: {type: string}
        tool: {type: string}
        arguments: {type: object}
        outcome: {$ref: "#/components/schemas/Outcome"}
        expires: {$ref: "#/components/schemas/Time"}
        approved: {type: boolean}
        remember: {type: boolean}
        original: {type: object, description: "The arguments before an approver edited them."}
        by: {type: string}
        reason: {type: string}
        task: {type: string}
        state: {$ref: "#/components/schemas/TaskState"}
        status: {enum: [completed, failed, cancelled, refused, limit_reached]}
        error: {type: string}
        usage: {$ref: "#/components/schemas/Usage"}
    Usage:
      type: object
      required: [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens]
      properties:
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cache_read_tokens: {type: integer}
        cache_write_tokens: {type: integer}
        reasoning_tokens: {type: integer}
        cost: {type: number, description: "Of the requests whose model had a price."}
    ModelUsage:
      type: object
      required: [agent, model, attempts, failed, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens]
      properties:
        agent: {type: string}
        model: {type: string}
        attempts: {type: integer}
        failed: {type: integer}
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cache_read_tokens: {type: integer}
        cache_write_tokens: {type: integer}
        reasoning_tokens: {type: integer}
        cost: {type: number, description: "Of the requests whose model had a price."}
    UsageReport:
      type: object
      required: [total, models]
      properties:
        total: {$ref: "#/components/schemas/Usage"}
        models: {type: array, items: {$ref: "#/components/schemas/ModelUsage"}}
        groups: {type: array, description: "Only with `group_by`.", items: {$ref: "#/components/schemas/UsageGroup"}}
    UsageGroup:
      type: object
      required: [scope, total]
      properties:
        scope: {$ref: "#/components/schemas/Scope"}
        total: {$ref: "#/components/schemas/Usage"}
    Note:
      type: object
      required: [id, agent, text, conversation, created]
      properties:
        id: {type: string}
        agent: {type: string}
        scope: {$ref: "#/components/schemas/Scope"}
        text: {type: string}
        conversation: {type: string}
        created: {$ref: "#/components/schemas/Time"}
    Follower:
      type: object
      required: [name, pending, lag_ms, failing, parked, delivered, failures]
      properties:
        name: {type: string}
        owner: {type: string, description: "The process that runs it, if any does."}
        seen: {$ref: "#/components/schemas/Time"}
        events: {type: array, items: {type: string}}
        scope: {$ref: "#/components/schemas/Scope"}
        subagents: {type: boolean}
        pending: {type: integer, description: Events that are yet to be delivered.}
        lag_ms: {type: integer, description: How long the oldest of those has waited.}
        failing: {type: integer, description: Conversations whose next event is being retried.}
        parked: {type: integer}
        delivered: {type: integer}
        failures: {type: integer}
        error: {type: string, description: The latest failure.}
        error_time: {$ref: "#/components/schemas/Time"}
    ParkedEvent:
      type: object
      required: [id, conversation, seq, type, error, time]
      properties:
        id: {type: string, description: The id that it is delivered under.}
        conversation: {type: string}
        task: {type: string, description: The subagent whose log has it.}
        seq: {type: integer}
        type: {type: string}
        error: {type: string}
        time: {$ref: "#/components/schemas/Time"}
    ParkedList:
      type: object
      required: [parked]
      properties:
        parked: {type: array, items: {$ref: "#/components/schemas/ParkedEvent"}}
        next: {type: string}
    Deployment:
      type: object
      required: [namespace]
      properties:
        namespace: {type: string}
        temporal_ui: {type: string}
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
