import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join, posix } from 'node:path';
import type { Task } from '../engine/step.ts';
import { codeOf, SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import type { MachineRequest, ProviderContext } from '../providers/provider.ts';
import { readBytes } from '../release/cache.ts';
import type { Architecture } from '../release/release.ts';
import { Http, shown, smallBody, unexpectedAnswer } from '../release/upstream/http.ts';
import { SUPPORTED_FAMILIES } from '../spec/schema/machines.ts';
import { writeAtomically } from '../util/files.ts';

const UBUNTU = { site: 'https://cloud-images.ubuntu.com', codename: 'noble', version: '24.04' };
const EXTENSIONS = { ova: 'ova', qcow2: 'img' };

export interface ImageSource {
  /** Fit for a template's name. It changes whenever the content does. */
  readonly name: string;
  readonly url: string;
  /** `sha256:...` or `sha512:...` */
  readonly checksum: string;
}

type Downloads = Pick<ProviderContext, 'cluster' | 'env' | 'cacheDirectory' | 'attachment'>;

function withHttp<T>(context: Downloads, signal: AbortSignal, work: (http: Http) => Promise<T>): Promise<T> {
  const { caFile, ca } = context.cluster.spec.release;
  const options = { env: context.env, signal, ca: caFile ? context.attachment(caFile) : ca };
  return Http.use(options, (http) => http.retrying(() => work(http)));
}

/** The checksum that a SHA256SUMS file gives for one name. */
const checksumIn = (sums: string, file: string): string | undefined =>
  sums
    .split('\n')
    .map((line) => /^([0-9a-f]{64}) [ *](.+)$/i.exec(line.trim()))
    .find((match) => match?.[2] === file)?.[1]
    ?.toLowerCase();

/** Ubuntu's current cloud image, by its published checksum. A cluster keeps the one that it first got. */
export async function stockImage(
  context: Downloads & Pick<ProviderContext, 'recall' | 'remember'>,
  { format, architecture = 'amd64' }: { format: keyof typeof EXTENSIONS; architecture?: Architecture },
  signal: AbortSignal,
): Promise<ImageSource> {
  const site = (context.cluster.spec.release.mirrors.ubuntu ?? UBUNTU.site).replace(/\/+$/, '');
  const key = `stockImage/${format}/${architecture}`;
  const look = async (http: Http): Promise<string> => {
    const read = async (path: string): Promise<string> =>
      String(await smallBody(await http.get(new URL(`${site}/${path}`))));
    const latest = `releases/${UBUNTU.codename}/release`;
    // The dated folder stays as it is when the next image comes out. A mirror may have only the latest.
    const info = await read(`${latest}/unpacked/build-info.txt`).catch((error: unknown) =>
      codeOf(error) === 'DOWNLOAD_NOT_FOUND' ? '' : Promise.reject(error),
    );
    const serial = /^serial=([\d.]+)\s*$/m.exec(info)?.[1];
    const folder = serial ? `${latest}-${serial}` : latest;
    const file = `ubuntu-${UBUNTU.version}-server-cloudimg-${architecture}.${EXTENSIONS[format]}`;
    const sum = checksumIn(await read(`${folder}/SHA256SUMS`), file);
    if (!sum) throw unexpectedAnswer(new URL(`${site}/${folder}/SHA256SUMS`), `does not list ${file}`);
    return `${folder}/${file} ${sum}`;
  };
  const found = context.recall(key) ?? (await withHttp(context, signal, look));
  await context.remember(key, found);
  const [path = '', sum = ''] = found.split(' ');
  return { name: `${posix.parse(path).name}-${sum.slice(0, 12)}`, url: `${site}/${path}`, checksum: `sha256:${sum}` };
}

/** Returns the path of the image in the cache. Nothing is there under that name unless it has matched its checksum. */
export async function downloadImage(
  context: Downloads,
  { url, checksum }: Omit<ImageSource, 'name'>,
  task: Task,
): Promise<string> {
  const [algorithm = '', expected = ''] = checksum.toLowerCase().split(':');
  const folder = join(context.cacheDirectory, 'images');
  const path = join(folder, `${algorithm}-${expected}`);
  const source = new URL(url);
  async function* verified(bytes: AsyncIterable<Uint8Array>, verb: string): AsyncIterable<Uint8Array> {
    const hash = createHash(algorithm);
    let [size, shownAt] = [0, 0];
    for await (const chunk of bytes) {
      hash.update(chunk);
      size += chunk.length;
      if (Date.now() - shownAt > 1000) {
        shownAt = Date.now();
        task.progress(`${verb} ${posix.basename(source.pathname)}: ${Math.round(size / 2 ** 20)} MiB`);
      }
      yield chunk;
    }
    const actual = hash.digest('hex');
    if (actual === expected) return;
    throw new SlipwayError(`${shown(source)} does not match its checksum.`, {
      code: 'CHECKSUM_MISMATCH',
      subject: { kind: 'Image', name: posix.basename(source.pathname) },
      evidence: [
        { source: 'expected', text: `${algorithm}:${expected}` },
        { source: 'downloaded', text: `${algorithm}:${actual}` },
      ],
      fix: 'The download was discarded. Check the checksum, and that the server or mirror holds this very image.',
    });
  }
  const isWhole = async (): Promise<boolean> => {
    for await (const _ of verified(readBytes(path), 'checking')) task.signal.throwIfAborted();
    return true;
  };
  if (existsSync(path) && (await isWhole().catch(() => false))) return path;
  await mkdir(folder, { recursive: true });
  await withHttp(context, task.signal, async (http) =>
    writeAtomically(path, verified((await http.get(source)).bytes(), 'downloading'), { mode: 0o644 }),
  );
  return path;
}

const CLAIMS: readonly (readonly [family: string, words: RegExp])[] = [
  ['bottlerocket', /bottlerocket/i],
  ['flatcar', /flatcar/i],
  ['photon', /photon/i],
  ['windows', /windows/i],
  ['ubuntu', /ubuntu/i],
  ['debian', /debian/i],
  ['rocky', /rocky/i],
  ['alma', /alma/i],
  ['rhel', /rhel|red ?hat/i],
];

/** What is odd about the system that an image's name or description claims. The first login settles it, so these only warn. */
export function claimFindings(
  { group, groupName }: Pick<MachineRequest, 'group' | 'groupName'>,
  { name, description = '' }: { readonly name: string; readonly description?: string | undefined },
): Finding[] {
  const claimIn = (text: string): string | undefined => CLAIMS.find(([, words]) => words.test(text))?.[0];
  const claimed = claimIn(posix.basename(name)) ?? claimIn(description);
  const { family = claimed } = group.os;
  const supported = SUPPORTED_FAMILIES.some((each) => each === claimed);
  if (!claimed || (supported && claimed === family)) return [];
  return [
    {
      code: supported ? 'IMAGE_OS_MISMATCH' : 'IMAGE_OS_UNSUPPORTED',
      severity: 'warning',
      subject: { kind: 'Group', name: groupName },
      message: `The image "${name}" of ${groupName} claims to be ${claimed}, ${supported ? `and os.family is ${family}` : 'which Slipway cannot run on'}.`,
      fix: supported ? 'Correct one of the two.' : 'Name a stock Ubuntu or Rocky cloud image.',
    },
  ];
}
