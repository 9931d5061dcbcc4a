// Temporal's plugin for the Vercel AI SDK, on the same server as Stretto.
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';

import { createAnthropic } from '@ai-sdk/anthropic';
import { Client, Connection } from '@temporalio/client';
import { AiSdkPlugin } from '@temporalio/vercel-ai-sdk';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';

import { baseURL, serve, temporalAddress as address } from './serve.js';
import { work } from './tool.js';

Runtime.install({ logger: new DefaultLogger('ERROR') });

const taskQueue = `peer-${randomUUID()}`; // several peers may share the server
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  taskQueue,
  workflowsPath: fileURLToPath(new URL('workflow.js', import.meta.url)),
  activities: { work },
  plugins: [new AiSdkPlugin({ modelProvider: createAnthropic({ baseURL: `${baseURL}/v1`, apiKey: 'scripted' }) })],
});
const client = new Client({ connection: await Connection.connect({ address }) });

await worker.runUntil(
  serve((prompt) => client.workflow.execute('turn', { taskQueue, workflowId: randomUUID(), args: [prompt], workflowExecutionTimeout: '2m' })),
);
process.exit();
