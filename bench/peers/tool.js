// The workloads' one tool, as bench/internal/workload defines it.

export const description = 'Works for the given number of milliseconds.';

/** @type {{type: 'object', properties: {ms: {type: 'integer'}}, required: ['ms']}} */
export const schema = { type: 'object', properties: { ms: { type: 'integer' } }, required: ['ms'] };

/** @param {{ms: number}} input */
export async function work({ ms }) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  return 'ok';
}
