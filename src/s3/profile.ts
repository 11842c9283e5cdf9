import { homedir } from 'node:os';
import { join } from 'node:path';
import { codeOf } from '../model/error.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';

const MAX_FILE_BYTES = 2 ** 20;

/** Settings by lower-case name. One that is indented under `s3 =` is named `s3.NAME`. */
export type Section = Map<string, string>;

/** The dialect of INI in which AWS's tools keep their `config` and `credentials`. */
export function parseSections(text: string): Map<string, Section> {
  const sections = new Map<string, Section>();
  let section: Section | undefined;
  let parent: { name: string; indent: number } | undefined;
  for (const line of text.split('\n')) {
    const title = /^\s*\[([^\]]*)\]/.exec(line)?.[1]?.trim().replace(/\s+/, ' ');
    const [, indent = '', key, rest = ''] = /^(\s*)([\w.-]+)\s*[=:](.*)$/s.exec(line) ?? [];
    if (title !== undefined) {
      section = sections.get(title) ?? new Map();
      sections.set(title, section);
      parent = undefined;
    } else if (key !== undefined) {
      const name = key.toLowerCase();
      const value = rest.replace(/\s[#;].*/s, '').trim();
      if (parent && indent.length > parent.indent) section?.set(`${parent.name}.${name}`, value);
      else {
        section?.set(name, value);
        parent = value === '' ? { name, indent: indent.length } : undefined;
      }
    }
  }
  return sections;
}

async function readSections(file: string): Promise<Map<string, Section>> {
  try {
    return parseSections(decodeText(await readBounded(file, MAX_FILE_BYTES), file));
  } catch (error) {
    if (codeOf(error) === 'FILE_NOT_FOUND') return new Map();
    throw error;
  }
}

export interface Profile {
  readonly found: boolean;
  readonly settings: Section;
  readonly credentialsFile: string;
}

/** One profile from both shared files. The credentials file has the last word. */
export async function readProfile(name: string, env: Environment): Promise<Profile> {
  const home = env['HOME'] || homedir();
  const pathOf = (variable: string, usual: string): string =>
    env[variable]?.replace(/^~(?=\/)/, () => home) || join(home, '.aws', usual);
  const credentialsFile = pathOf('AWS_SHARED_CREDENTIALS_FILE', 'credentials');
  const [config, credentials] = await Promise.all([
    readSections(pathOf('AWS_CONFIG_FILE', 'config')),
    readSections(credentialsFile),
  ]);
  const configured = config.get(`profile ${name}`) ?? (name === 'default' ? config.get(name) : undefined);
  const services = config.get(`services ${configured?.get('services')}`);
  const parts = [configured, services, credentials.get(name)].filter((part) => part !== undefined);
  return { found: parts.length > 0, settings: new Map(parts.flatMap((part) => [...part])), credentialsFile };
}
