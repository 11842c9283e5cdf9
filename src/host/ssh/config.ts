import { readdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { LineType, parse } from 'ssh-config';
import type { SlipwayError } from '../../model/error.ts';
import type { Location } from '../../model/finding.ts';
import { ignoring } from '../../util/files.ts';
import { fileError, quoted } from '../../util/text.ts';
import { expandHome, readOptionalText, readText } from './files.ts';
import { matchesList, matchesPattern } from './patterns.ts';

// ssh-config splits the lines. Its own evaluation is not used: it skips Include, and it starts programs.

const MAX_BYTES = 4 * 2 ** 20;
const MAX_DEPTH = 16;
const USED = new Set(
  `hostname user port identityfile identitiesonly identityagent proxyjump proxycommand userknownhostsfile
  globalknownhostsfile hostkeyalias`.split(/\s+/),
);

export interface Directive {
  /** In lower case. */
  readonly keyword: string;
  readonly values: readonly string[];
  readonly location: Location;
  readonly included?: readonly SshConfig[];
}

export type SshConfig = readonly Directive[];

export interface Lookup {
  /** The directives that apply, in order. For most keywords the first wins. */
  readonly directives: readonly Directive[];
  /** Match lines that could not be judged, and whose settings were left out. */
  readonly skipped: readonly Directive[];
}

export const configError = (location: Location, message: string, fix: string): SlipwayError =>
  fileError('SSH_CONFIG_INVALID', location, `${location.file}, line ${location.line}: ${message}`, fix);

export function parseConfig(text: string, file: string): Directive[] {
  return text.split('\n').flatMap((line, index): Directive[] => {
    const keyword = /^\s*(\w+)/.exec(line)?.[1]?.toLowerCase() ?? '';
    if (!USED.has(keyword) && !['host', 'match', 'include'].includes(keyword)) return [];
    const location = { file, line: index + 1 };
    // A command follows the shell's quoting, and is never run.
    const values = keyword === 'proxycommand' ? [line.replace(/^\s*\w+[\s=]*/, '').trim()] : valuesOf(line.trim());
    if (values?.[0]) return [{ keyword, values, location }];
    throw configError(location, `${quoted(line.trim())} lacks a value or a closing quote.`, 'Correct the line.');
  });
}

function valuesOf(line: string): string[] | undefined {
  try {
    const [parsed] = parse(line);
    if (parsed?.type !== LineType.DIRECTIVE) return undefined;
    return typeof parsed.value === 'string' ? [parsed.value] : parsed.value.map(({ val }) => val);
  } catch {
    return undefined;
  }
}

async function expandGlob(path: string): Promise<string[]> {
  let found = ['/'];
  for (const part of path.split('/').filter(Boolean)) {
    const entries = async (directory: string): Promise<string[]> => {
      if (!/[*?]/.test(part)) return [join(directory, part)];
      const names = await readdir(directory).catch((): string[] => []);
      const visible = names.filter((name) => part.startsWith('.') || !name.startsWith('.'));
      return visible
        .filter((name) => matchesPattern(part, name))
        .toSorted()
        .map((name) => join(directory, name));
    };
    found = (await Promise.all(found.map(entries))).flat();
  }
  return found;
}

async function withIncludes(text: string, file: string, home: string, depth: number): Promise<SshConfig> {
  const config: Directive[] = [];
  for (const directive of parseConfig(text, file)) {
    const included: SshConfig[] = [];
    for (const pattern of directive.keyword === 'include' ? directive.values : []) {
      if (depth === MAX_DEPTH)
        throw configError(directive.location, 'the files include each other without end.', 'Remove one Include.');
      for (const path of await expandGlob(resolve(home, '.ssh', expandHome(pattern, home)))) {
        const content = await readOptionalText(path, MAX_BYTES).catch(ignoring('FILE_IS_DIRECTORY'));
        included.push(await withIncludes(content ?? '', path, home, depth + 1));
      }
    }
    config.push({ ...directive, included });
  }
  return config;
}

/** Reads `file`, which must exist, or else ~/.ssh/config, which need not. */
export async function loadConfig(file: string | undefined, home: string): Promise<SshConfig> {
  const path = file ?? join(home, '.ssh/config');
  const text = await (file ? readText : readOptionalText)(path, MAX_BYTES);
  return withIncludes(text ?? '', path, home, 0);
}

/** Undefined when the answer depends on a criterion that cannot be judged here. */
function judgeMatch(words: readonly string[], subjects: Readonly<Record<string, string>>): boolean | undefined {
  let verdict: boolean | undefined = true;
  for (let at = 0; at < words.length; at++) {
    const word = words[at]?.toLowerCase() ?? '';
    const criterion = word.replace(/^!/, '');
    const argument = ['all', 'canonical', 'final'].includes(criterion) ? '' : (words[++at] ?? '');
    const subject = Object.hasOwn(subjects, criterion) ? subjects[criterion] : undefined;
    if (criterion !== 'all' && subject === undefined) verdict = undefined;
    else if ((subject === undefined || matchesList(argument.split(','), subject)) === word.startsWith('!'))
      return false;
  }
  return verdict;
}

export function lookUp(config: SshConfig, alias: string, users: { local: string; remote?: string }): Lookup {
  const directives: Directive[] = [];
  const skipped: Directive[] = [];
  const first = (name: string): string | undefined => directives.find(({ keyword }) => keyword === name)?.values[0];
  const walk = (file: SshConfig): void => {
    let active: boolean | undefined = true;
    let section: Directive | undefined;
    for (const directive of file) {
      const { keyword, values, included = [] } = directive;
      if (keyword === 'host') active = matchesList(values, alias);
      else if (keyword === 'match') {
        section = directive;
        active = judgeMatch(values, {
          host: first('hostname')?.replaceAll('%h', alias) ?? alias,
          originalhost: alias,
          user: users.remote ?? first('user') ?? users.local,
          localuser: users.local,
        });
      } else if (active === undefined && section && !skipped.includes(section)) skipped.push(section);
      else if (active && keyword === 'include') included.forEach(walk);
      else if (active) directives.push(directive);
    }
  };
  walk(config);
  return { directives, skipped };
}
