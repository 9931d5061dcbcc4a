# yaml-language-server: $schema=../../agentsfile/agents.schema.json
tools:
  refund:
    description: Refunds an order.
    schema: {type: object, properties: {order: {type: string}}, required: [order]}
    command: [node, -p, "'Refunded.'"]
    approval: true
  sales_report:
    description: Works out this month's sales. It takes a while.
    command: [node, -e, "console.error('Adding up the orders'); setTimeout(() => console.log('412 orders, 18,950 EUR'), 4000)"]
    effect: read
    offload_after: 1s

agents:
  assistant:
    model: anthropic/claude-sonnet-5-5
    instructions: >-
      You help the staff of a small shop. Answer briefly, in plain text.
      While a report runs in the background, say so and end your turn: its result will reach you.
    tools: [refund, sales_report]
