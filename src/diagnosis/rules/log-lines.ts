/** One line of a log or journal. */
export interface Line {
  /** Without the time and the prefixes of the journal, the runtime and the logger. */
  readonly message: string;
  readonly level: 'fatal' | 'error' | 'warning' | 'info' | undefined;
  /** In milliseconds. */
  readonly time: number | undefined;
  /** Written by systemd about the unit. */
  readonly supervisor: boolean;
}

const MOST_LINES = 400;
const MOST_CHARACTERS = 3000;

const ISO_TIME = /^\[?(\d{4}[-/]\d\d[-/]\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,]\d+)?(Z|[+-]\d\d:?\d\d)?\]?\s*/;
const RUNTIME_PREFIX = /^std(?:out|err) [FP] /;
const JOURNAL_PREFIX = /^(?:[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d )?(?:\S+ )?(?:([\w.@()-]+)\[\d+\]|kernel): /;
const KLOG = /^([IWEF])(\d\d)(\d\d) (\d\d:\d\d:\d\d)\.\d+\s+\d+ \S+\] ?/;
const LEVEL_WORD =
  /(?:^|[\s[<])(?:level=)?(FATAL|PANIC|CRIT(?:ICAL)?|EMERG|ERROR|ERRO|WARN(?:ING)?|INFO|NOTICE|DEBUG|TRACE)(?:[\]>:\s]|$)/;
const LOWER_LEVEL = /^\[?(fatal|panic|emerg|crit|error|warn(?:ing)?|info|notice|debug)[\]:\t]/i;

function levelOf(word: unknown): Line['level'] {
  if (typeof word === 'number') return word >= 60 ? 'fatal' : word >= 50 ? 'error' : word >= 40 ? 'warning' : 'info';
  if (typeof word !== 'string') return undefined;
  if (/^(f|d?panic|crit|emerg)/i.test(word)) return 'fatal';
  return /^e/i.test(word) ? 'error' : /^w/i.test(word) ? 'warning' : 'info';
}

function fieldsOf(text: string): Record<string, unknown> | undefined {
  if (text.startsWith('{')) {
    try {
      return JSON.parse(text) as Record<string, unknown>;
    } catch {
      return undefined;
    }
  }
  if (!/^(time|ts|t|level|lvl)=/.test(text)) return undefined;
  const found = [...text.matchAll(/(?:^| )(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))/g)];
  return Object.fromEntries(found.map(([, key, inQuotes, bare]) => [key, inQuotes?.replaceAll('\\"', '"') ?? bare]));
}

function parseLine(raw: string, now: number): Line {
  let text = raw.slice(0, MOST_CHARACTERS);
  let time: number | undefined;
  const takeTime = (): void => {
    const [prefix = '', day, clock, zone = 'Z'] = ISO_TIME.exec(text) ?? [];
    if (day) time ??= Date.parse(`${day.replaceAll('/', '-')}T${clock}${zone}`);
    text = text.slice(prefix.length).replace(RUNTIME_PREFIX, '');
  };
  takeTime();
  const [journal = '', writer] = JOURNAL_PREFIX.exec(text) ?? [];
  text = text.slice(journal.length);
  takeTime();
  const line = (message: string, level: unknown): Line => ({
    message: message.trimEnd(),
    level: levelOf(level),
    time: time || undefined,
    supervisor: writer === 'systemd',
  });

  const [klog, letter, month, day, clock] = KLOG.exec(text) ?? [];
  if (klog) {
    time ??= Date.parse(`${new Date(now).getUTCFullYear()}-${month}-${day}T${clock}Z`);
    return line(text.slice(klog.length).replaceAll(/\\+"/g, '"'), letter);
  }
  const fields = fieldsOf(text);
  const said = fields?.msg ?? fields?.message;
  if (fields && typeof said === 'string') {
    const stamp = fields.ts ?? fields.time ?? fields.timestamp;
    if (typeof stamp === 'string') time ??= Date.parse(stamp);
    const error = fields.error ?? fields.err;
    const level = fields.level ?? fields.lvl ?? fields.severity ?? (error ? 'error' : undefined);
    return line(typeof error === 'string' && error ? `${said}: ${error}` : said, level);
  }
  const level = LOWER_LEVEL.exec(text)?.[1] ?? LEVEL_WORD.exec(text.slice(0, 60))?.[1];
  return line(text.replace(/^\[[A-Z]+\](?:\[\d+\] \S+ \d+:)? /, ''), level);
}

/** The last lines of a log. klog leaves out the year, which is taken from `now`. */
export const parseLog = (text: string | undefined, now: number): Line[] =>
  (text ?? '')
    .slice(-MOST_LINES * 1000)
    .split('\n')
    .slice(-MOST_LINES)
    .map((raw) => parseLine(raw, now))
    .filter(({ message }) => message.trim() !== '');

/** A line without a time is as old as the one before it. */
export function since(lines: readonly Line[], time: number): Line[] {
  const first = lines.findIndex((line) => line.time !== undefined && line.time >= time);
  return first < 0 ? [] : lines.slice(first);
}

export const lastMatch = (lines: readonly Line[], pattern: RegExp): string | undefined =>
  lines.findLast(({ message }) => pattern.test(message))?.message;

const LEVELS = { fatal: 90, error: 50, warning: 20, info: -25 };

const WEIGHTS: readonly (readonly [RegExp, number])[] = [
  // The last words of Go, cobra, Python, Java, Node.js and Rust programs.
  [/^(panic: |fatal error: |Error: |Caused by: |Exception in thread|[\w.]+(Error|Exception)\b.*: )|panicked at/, 45],
  [/command failed|unknown (flag|option|command)|flag provided but not defined|unrecognized (option|argument)/i, 45],
  [/\b(fail(ed|ure|s)?|error|unable|cannot|can't|could ?n[o']t|invalid|fatal|exiting|abort(ed|ing)?)\b/i, 15],
  [
    /refused|denied|forbidden|unauthorized|no such|not found|missing|required|not set|expired|x509|timed? ?out|no space|read-only|in use|too many|out of memory|exec format|unsupported|not supported|must |corrupt|loop/i,
    20,
  ],
  // What any program says on its way down, whatever sent it there.
  [
    /context canceled|shutting down|shutdown|terminating|received signal|use of closed network|exit (status|code) \d+$/i,
    -35,
  ],
  [/deprecated|will retry|retrying|ignoring|skipping|RemoveStaleState|ContainerStatus from runtime/i, -20],
  // Stack frames and usage text.
  [
    /^\s+(at |File "|-|\/|\S+\.go:\d)|^goroutine \d|^\S+\(.*\)$|^created by |^Traceback|^Usage:|^\s{6}|^Node\.js v/,
    -90,
  ],
];

/** Lines that differ only in numbers, addresses and ids have one shape. */
const shapeOf = (message: string): string =>
  (message.length > 200 ? message.slice(0, 80) + message.slice(-30) : message).replace(/[0-9a-f]{8,}|\d+/g, '0');

/**
 * The line that most likely says what is wrong: severe, late, and unlike the lines of healthy peers.
 * Nothing if no line looks like trouble.
 */
export function tellingLine(lines: readonly Line[], healthy: readonly Line[] = []): string | undefined {
  const usual = new Set(healthy.map(({ message }) => shapeOf(message)));
  let best: { score: number; message: string } | undefined;
  for (const [index, { message, level, supervisor }] of lines.entries()) {
    let score = level ? LEVELS[level] : 10;
    for (const [pattern, weight] of WEIGHTS) if (pattern.test(message)) score += weight;
    if (supervisor) score -= /Failed (at step|to (locate|execute|load))/.test(message) ? -40 : 15;
    if (usual.has(shapeOf(message))) score -= 50;
    if (score <= 10) continue;
    score += (20 * (index + 1)) / lines.length;
    if (!best || score >= best.score) best = { score, message };
  }
  return best?.message.trim();
}
