// The model as a program of its own. Bundled, it starts in a second, and can be given stand-ins and planted bugs.
import { build, type Plugin } from 'esbuild';
import { type ChildProcess, fork } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const STAND_INS = join(ROOT, 'test/model/stand-ins.ts');

/** By module: the exports that come from `stand-ins.ts` instead. */
const REPLACED: Record<string, string> = {
  'node:fs': 'createReadStream',
  'node:timers/promises': 'setImmediate, setTimeout',
  'src/backup/read.ts': 'readBackup',
  'src/backup/write.ts': 'packBackup',
  'src/checks/index.ts': 'checkHosts',
  'src/checks/probes/egress.ts': 'probeEgress',
  'src/engine/run.ts': 'runSteps',
  'src/host/ssh/hosts.ts': 'SshHosts',
  'src/kube/foreign.ts': 'connectionFromKubeconfig',
  'src/kube/proof/index.ts': 'prove',
  'src/kubeadm/pki.ts': 'createPki, issueAdmin, issueClientCertificate, reissue',
  'src/kubeadm/served.ts': 'servedCertificate',
  'src/operations/release-images.ts': 'addonImages',
  'src/operations/steps/explain.ts': 'explained, explaining',
  'src/release/index.ts': 'checkRelease, ensureRelease, findRelease, preferCached',
  'src/state/holder.ts': 'livenessOf, thisProcess',
  'src/util/age.ts': 'generateKey',
};

const ANY_REPLACED = new RegExp(
  `(${Object.keys(REPLACED)
    .map((module) => basename(module))
    .join('|')})$`,
);

/** Changes a source file's text on its way into the program. */
export type Edit = (path: string, text: string) => string;

const plugin = (edit: Edit): Plugin => ({
  name: 'model',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: ANY_REPLACED }, ({ path, importer, namespace, resolveDir }) => {
      const module = path.startsWith('.') ? relative(ROOT, resolve(resolveDir, path)) : path;
      // Only uploads are spared the opening of their files.
      if (module === 'node:fs' && !importer.endsWith('node/install.ts')) return undefined;
      if (!REPLACED[module] || importer === STAND_INS || namespace === 'replaced') return undefined;
      return { path: module, namespace: 'replaced' };
    });
    onLoad({ filter: /./, namespace: 'replaced' }, ({ path }) => ({
      resolveDir: ROOT,
      contents: `${path.startsWith('src') ? `export * from './${path}';` : ''} export { ${REPLACED[path]} } from ${JSON.stringify(STAND_INS)};`,
    }));
    onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const text = edit(relative(ROOT, path), readFileSync(path, 'utf8'));
      return { loader: 'ts', contents: text.replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path))) };
    });
  },
});

export interface Counts {
  steps: number;
  effects: number;
  kills: number;
  failures: number;
  commands: number;
  cpuMs: number;
  /** A digest of all calls, in their order. */
  trace: string;
}

export class Program {
  readonly #folder: string;
  readonly #all: ChildProcess[] = [];
  readonly #idle: ChildProcess[] = [];

  private constructor(folder: string) {
    this.#folder = folder;
  }

  static async build(edit: Edit = (_, text) => text): Promise<Program> {
    // From there it finds the packages.
    const cache = join(ROOT, 'node_modules/.cache');
    mkdirSync(cache, { recursive: true });
    const folder = mkdtempSync(join(cache, 'model-'));
    await build({
      entryPoints: [join(ROOT, 'test/model/main.ts')],
      outfile: join(folder, 'main.mjs'),
      bundle: true,
      format: 'esm',
      platform: 'node',
      packages: 'external',
      plugins: [plugin(edit)],
    });
    return new Program(folder);
  }

  scenarios(): Promise<string[]> {
    return this.#ask({});
  }

  /** Throws with the first thing that goes wrong, and the moment of the disturbance that led to it. */
  explore(scenario: string, seed: number): Promise<Counts> {
    return this.#ask({ scenario, seed });
  }

  close(): void {
    for (const child of this.#all) if (child.connected) child.disconnect();
    rmSync(this.#folder, { recursive: true });
  }

  /** A process has one clock, so questions that overlap each get their own. */
  #ask(question: object): Promise<any> {
    const child = this.#idle.pop() ?? this.#start();
    return new Promise((answer, fail) => {
      const ended = (code: number) => fail(new Error(`The model has ended with the exit code ${code}.`));
      child.once('exit', ended).once('message', ({ result, error }: any) => {
        this.#idle.push(child.off('exit', ended));
        return error ? fail(new Error(error)) : answer(result);
      });
      child.send(question);
    });
  }

  #start(): ChildProcess {
    // It makes short-lived garbage at a rate for which the default space is far too small.
    const child = fork(join(this.#folder, 'main.mjs'), { execArgv: ['--max-semi-space-size=64'] });
    this.#all.push(child);
    return child;
  }
}
