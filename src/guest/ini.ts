/** As gcfg reads it for the cloud controllers and storage drivers: in quotes, where ";" and "#" begin no comment. */
export const iniValue = (value: string): string =>
  `"${value.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n').replaceAll('\t', '\\t')}"`;
