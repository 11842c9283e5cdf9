import { join } from 'node:path';
import { ignoring } from '../../util/files.ts';
import { decodeText, readBounded } from '../../util/text.ts';

export const readText = async (file: string, maxBytes: number): Promise<string> =>
  decodeText(await readBounded(file, maxBytes), file);

export const readOptionalText = (file: string, maxBytes: number): Promise<string | undefined> =>
  readText(file, maxBytes).catch(ignoring('FILE_NOT_FOUND'));

export const expandHome = (path: string, home: string): string =>
  /^~(\/|$)/.test(path) ? join(home, path.slice(1)) : path;
