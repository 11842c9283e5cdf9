import { existsSync } from 'node:fs';
import { readdir, readFile, realpath } from 'node:fs/promises';
import { basename, dirname, join, posix } from 'node:path';
import { rootCertificates } from 'node:tls';
import type { Member } from '../release/oci/tar.ts';
import { packagePath } from '../util/assets.ts';
import { USER } from './manifests.ts';

export const APP = 'opt/slipway';
const ROOT = packagePath('');
/** What no program reads as it runs. Licences stay. */
const UNUSED = /\.([cm]?ts|map)$|^(readme|changelog|history)\.md$/i;

interface Manifest {
  readonly version: string;
  readonly files?: readonly string[];
  readonly dependencies?: Readonly<Record<string, string>>;
  readonly optionalDependencies?: Readonly<Record<string, string>>;
  readonly peerDependencies?: Readonly<Record<string, string>>;
}

export const manifestOf = async (folder: string = ROOT): Promise<Manifest> =>
  JSON.parse(await readFile(join(folder, 'package.json'), 'utf8')) as Manifest;

async function filesIn(folder: string, target: string): Promise<Member[]> {
  const entries = await readdir(folder, { withFileTypes: true });
  const members = entries.map(async (entry): Promise<Member[]> => {
    const [file, path] = [join(folder, entry.name), `${target}/${entry.name}`];
    if (entry.isDirectory()) return entry.name === 'node_modules' ? [] : filesIn(file, path);
    return entry.isFile() && !UNUSED.test(entry.name) ? [{ path, file, mode: 0o644 }] : [];
  });
  return (await Promise.all(members)).flat();
}

export async function packageFiles(): Promise<Member[]> {
  const { files = [] } = await manifestOf();
  const folders = await Promise.all(files.map((name) => filesIn(join(ROOT, name), `${APP}/${name}`)));
  return [{ path: `${APP}/package.json`, file: join(ROOT, 'package.json'), mode: 0o644 }, ...folders.flat()];
}

function locate(name: string, from: string): string | undefined {
  const candidate = join(from, 'node_modules', name);
  if (existsSync(join(candidate, 'package.json'))) return candidate;
  return dirname(from) === from ? undefined : locate(name, dirname(from));
}

/** The installed dependencies, however the package manager has laid them out, each where Node.js will look for it. */
export async function dependencyFiles(): Promise<Member[]> {
  const placed = new Map([[APP, await realpath(ROOT)]]);
  const visible = (name: string, from: string): string | undefined =>
    placed.get(`${from}/node_modules/${name}`) ?? (from === APP ? undefined : visible(name, posix.dirname(from)));
  for (const [target, folder] of placed) {
    const { dependencies, optionalDependencies, peerDependencies } = await manifestOf(folder);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies }).toSorted()) {
      const found = name.startsWith('@types/') ? undefined : locate(name, folder);
      const [source, seen] = [found && (await realpath(found)), visible(name, target)];
      if (source && source !== seen) placed.set(`${seen ? target : APP}/node_modules/${name}`, source);
    }
  }
  placed.delete(APP);
  return (await Promise.all([...placed].map(([target, folder]) => filesIn(folder, target)))).flat();
}

/** The Node.js that runs now, with the system's libraries that it has loaded. */
export function runtimeFiles(): Member[] {
  const report = Object.assign(process.report, { excludeNetwork: true }).getReport() as { sharedObjects: string[] };
  const loaded = report.sharedObjects.filter((path) => path.startsWith('/') && !path.endsWith('.node'));
  // The kubectl and Helm of a `packages` release link to these parts of the C library.
  const beside = loaded
    .filter((path) => basename(path) === 'libc.so.6')
    .flatMap((path) =>
      ['libresolv.so.2', 'librt.so.1', 'libdl.so.2', 'libpthread.so.0'].map((name) => join(dirname(path), name)),
    )
    .filter((path) => existsSync(path));
  return [
    ...[process.execPath, ...loaded, ...beside].map((file) => ({ path: posix.normalize(file).slice(1), file })),
    { path: 'etc/passwd', mode: 0o644, text: `slipway:x:${USER}:${USER}::/var/lib/slipway:/nonexistent\n` },
    // For Helm. Node.js has them built in.
    { path: 'etc/ssl/certs/ca-certificates.crt', mode: 0o644, text: `${rootCertificates.join('\n')}\n` },
    { path: 'tmp', directory: true, mode: 0o1777 },
  ];
}
