/**
 * Map of named character references.
 *
 * @type {Record<string, string>}
 */
export const characterEntities: Record<string, string>
