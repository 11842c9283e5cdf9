import { constants } from 'node:fs';
import { access, mkdir, readlink, realpath, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { type Document, isMap, isSeq, parseDocument } from 'yaml';
import { waitUntil } from '../../engine/wait.ts';
import { codeOf, diskFull, isDiskFull, messageOf, SlipwayError } from '../../model/error.ts';
import { ignoring, removeDrafts, writeAtomically } from '../../util/files.ts';
import { decodeText, readBounded } from '../../util/text.ts';

export const SECTIONS = ['clusters', 'users', 'contexts'] as const;
const MOST_BYTES = 16 * 1024 * 1024;
const LOCK_PATIENCE_MS = 5_000;

export interface KubeconfigFile {
  readonly path: string;
  readonly exists: boolean;
  readonly text: string;
  readonly crlf: boolean;
  readonly document: Document;
}

const unusable = (file: string, reason: string, line?: number): SlipwayError =>
  new SlipwayError(`This kubeconfig cannot be changed: ${reason}`, {
    code: 'KUBECONFIG_UNUSABLE',
    subject: { kind: 'File', name: file },
    location: { file, ...(line && { line }) },
    fix: 'Repair the file, or name another with --merge FILE. It has been left untouched.',
    badInput: true,
  });

const explained =
  (file: string) =>
  (error: unknown): never => {
    if (isDiskFull(error)) throw diskFull(file, error);
    throw error instanceof SlipwayError || !codeOf(error) ? error : unusable(file, messageOf(error));
  };

export async function readKubeconfig(path: string): Promise<KubeconfigFile> {
  const facts = await stat(path).catch(ignoring('ENOENT')).catch(explained(path));
  if (facts && !facts.isFile()) throw unusable(path, 'it is not a regular file.');
  const bytes = Buffer.from(facts ? await readBounded(path, MOST_BYTES) : []);
  const text = decodeText(bytes, path);
  const document: Document = parseDocument(text);
  const [error] = document.errors;
  // The parser's message goes on to quote the file, which holds credentials.
  if (error) throw unusable(path, `it is not valid YAML (${error.code}).`, error.linePos?.[0].line);
  if (document.toJS() === null) document.contents = document.createNode({ apiVersion: 'v1', kind: 'Config' });
  const isList = (key: string): boolean => document.get(key) === undefined || isSeq(document.get(key));
  if (!isMap(document.contents) || (document.get('kind') ?? 'Config') !== 'Config' || !SECTIONS.every(isList)) {
    throw unusable(path, 'it holds something other than a kubeconfig.');
  }
  return { path, exists: facts !== undefined, text, crlf: bytes.includes('\r'), document };
}

/** Changes a kubeconfig under the lock that kubectl takes, and keeps its links, owner, mode and style. */
export async function editKubeconfig(path: string, edit: (file: KubeconfigFile) => void): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 }).catch(explained(path));
  const lock = await takeLock(path);
  try {
    const file = await readKubeconfig(path);
    const before = JSON.stringify(file.document);
    edit(file);
    if (JSON.stringify(file.document) !== before) await save(file).catch(explained(path));
  } finally {
    await rm(lock, { force: true });
  }
}

async function takeLock(path: string): Promise<string> {
  const lock = `${path}.lock`;
  const signal = AbortSignal.timeout(LOCK_PATIENCE_MS);
  const taken = (): Promise<string | undefined> =>
    writeFile(lock, '', { flag: 'wx', mode: 0o600 }).then(
      () => undefined,
      (error: unknown) => (codeOf(error) === 'EEXIST' ? 'locked' : explained(path)(error)),
    );
  await waitUntil({ signal, progress: () => undefined }, taken, 50).catch((error: unknown) => {
    if (error instanceof SlipwayError) throw error;
    throw new SlipwayError(`Another program is changing ${path}.`, {
      code: 'KUBECONFIG_LOCKED',
      subject: { kind: 'File', name: path },
      fix: `Repeat the command. If neither kubectl nor Slipway is running, remove ${lock} first.`,
    });
  });
  return lock;
}

async function save({ path, text, crlf, document }: KubeconfigFile): Promise<void> {
  const content = /^\s*\{\s*"/.test(text)
    ? `${JSON.stringify(document, null, 2)}\n`
    : document.toString({ lineWidth: 0, indentSeq: /^(clusters|users|contexts):\s*\n +- /m.test(text) });
  const target = await followLinks(path);
  const facts = await stat(target).catch(ignoring('ENOENT'));
  if (facts) await access(target, constants.W_OK);
  const kept = facts && { mode: facts.mode & 0o777, ...(process.getuid?.() === 0 && { owner: facts }) };
  // A killed merge leaves a copy of all the file's credentials.
  await removeDrafts(dirname(target), (name) => name === basename(target));
  await writeAtomically(target, crlf ? content.replaceAll('\n', '\r\n') : content, kept);
}

/** Like realpath, also for a link to a file that does not exist yet. */
async function followLinks(path: string): Promise<string> {
  const real = await realpath(path).catch(ignoring('ENOENT'));
  if (real) return real;
  const link = await readlink(path).catch(ignoring('ENOENT', 'EINVAL'));
  return link ? followLinks(resolve(await realpath(dirname(path)), link)) : path;
}
