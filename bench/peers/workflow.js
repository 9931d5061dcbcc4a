import { temporalProvider } from '@temporalio/vercel-ai-sdk/workflow';
import { proxyActivities } from '@temporalio/workflow';
import { generateText, jsonSchema, stepCountIs, tool } from 'ai';

import { description, schema } from './tool.js';

/** @type {Pick<typeof import('./tool.js'), 'work'>} */
const activities = proxyActivities({ startToCloseTimeout: '1m' });

/** @type {import('ai').Schema<{ms: number}>} */
const inputSchema = jsonSchema(schema);

/** @param {string} prompt */
export async function turn(prompt) {
  const { text } = await generateText({
    model: temporalProvider.languageModel('scripted'),
    prompt,
    maxOutputTokens: 1024,
    tools: { work: tool({ description, inputSchema, execute: (input) => activities.work(input) }) },
    stopWhen: stepCountIs(5),
  });
  return text;
}
