/** One word of a POSIX shell command, whatever the text holds. */
export function quote(text: string): string {
  if (text.includes('\0')) throw new TypeError('A shell word cannot hold a NUL character.');
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export const quoteAll = (words: readonly string[]): string => words.map(quote).join(' ');

/** One argument of a systemd `ExecStart=` line, where `$` and `%` would otherwise be expanded. */
export function quoteForSystemd(text: string): string {
  const escaped = text
    .replace(/[\\"]/g, '\\$&')
    .replace(/[$%]/g, '$&$&')
    .replaceAll('\n', '\\n')
    .replaceAll('\r', '\\r');
  return `"${escaped}"`;
}
