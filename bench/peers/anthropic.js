// Anthropic's tool runner, starting tools while the reply streams. It keeps nothing.
import Anthropic from '@anthropic-ai/sdk';
import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';

import { baseURL, serve } from './serve.js';
import { description, schema, work } from './tool.js';

const client = new Anthropic({ baseURL, apiKey: 'scripted', authToken: null, maxRetries: 0 });
const tools = [betaTool({ name: 'work', description, inputSchema: schema, run: work })];

await serve(async (prompt) => {
  const reply = await client.beta.messages.toolRunner({
    model: 'scripted',
    max_tokens: 1024,
    messages: [{ role: 'user', content: prompt }],
    tools,
    stream: true,
    runToolsEagerly: true,
    thread: false,
  });
  return reply.content.map((block) => (block.type === 'text' ? block.text : '')).join('');
});
