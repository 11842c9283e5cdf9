// All that is not Slipway's own code in a run, apart from the simulator. `program.ts` says what each stands in for.
import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import * as reading from '../../src/backup/read.ts';
import * as writing from '../../src/backup/write.ts';
import * as engine from '../../src/engine/run.ts';
import * as proof from '../../src/kube/proof/index.ts';
import * as pki from '../../src/kubeadm/pki.ts';
import * as release from '../../src/release/index.ts';
import { thisUser } from '../../src/state/holder.ts';
import * as age from '../../src/util/age.ts';
import { outsideTime } from './clock.ts';
import { watched } from './steps.ts';

export { setImmediate } from 'node:timers/promises';
export { sleep as setTimeout } from './clock.ts';

export const wiring = {
  /** The one whose keys are made next. */
  cluster: '',
  /** How SSH reaches the simulator. */
  login: undefined as any,
  /** The proof is most of a short run, and says less than the comparison of its end does. */
  proves: true,
};

export const prove: typeof proof.prove = async (...given) =>
  wiring.proves ? proof.prove(...given) : { ok: true, checks: [], warnings: [] };

/** Slow work is done once. `keyOf` says what the result depends on. */
function remembered(work: (...given: any[]) => Promise<unknown>, keyOf: (...given: any[]) => unknown) {
  const results = new Map<string, Promise<unknown>>();
  return async (...given: any[]): Promise<any> => {
    const key = JSON.stringify(keyOf(...given));
    if (!results.has(key)) results.set(key, outsideTime(work(...given)));
    return structuredClone(await results.get(key));
  };
}

const today = (...given: unknown[]) => [given, new Date().toDateString()];
export const createPki = remembered(pki.createPki, () => wiring.cluster);
export const issueAdmin = remembered(pki.issueAdmin, today);
export const issueClientCertificate = remembered(pki.issueClientCertificate, today);
export const reissue = remembered(pki.reissue, today);

const asked = (_context: unknown, request: unknown) => request;
export const findRelease = remembered(release.findRelease, asked);
export const checkRelease = remembered(release.checkRelease, asked);
export const preferCached = remembered(release.preferCached, asked);
export const ensureRelease = remembered(async (context, request, task) => {
  const whole = await release.ensureRelease(context, request, task);
  // Each further program would only repeat the same upload.
  return { ...whole, files: whole.files.filter(({ target }) => /\/(kubelet|kubeadm|containerd)$/.test(target)) };
}, asked);

// These are the real ones. They work on other threads, which the clock must wait for.
export const generateKey = () => outsideTime(age.generateKey());
export const readBackup: typeof reading.readBackup = (...given) => outsideTime(reading.readBackup(...given));
export async function* packBackup(...given: Parameters<typeof writing.packBackup>): AsyncIterable<Uint8Array> {
  yield await outsideTime(buffer(writing.packBackup(...given)));
}

export const addonImages = async () => [];

/** The simulator reads an upload by its path, so the file need not be opened. */
export function createReadStream(path: string) {
  const unopened = { path, on: () => unopened, destroy: () => undefined };
  return unopened;
}

// These only look, at more than the simulator has: the early checks of hosts, and the diagnosis of a failure.
export const checkHosts = async () => [];
export const probeEgress = async () => [];
export const explained = (_source: unknown, context: unknown) => context;
export const explaining = (_source: unknown, _context: unknown, work: () => unknown) => work();

/** There is no TLS, so etcd is never seen to show its new certificate, and a renewal restarts it. */
export const servedCertificate = async () => undefined;

export function SshHosts(options: unknown) {
  return wiring.login(options);
}

// A killed run is this very process, which would count as alive.
export const livenessOf = async () => 'unknown';
export const thisProcess = async (operation: string) => ({
  ...thisUser(),
  pid: 1,
  pidScope: 'model',
  operation,
  since: new Date().toISOString(),
});

export const connectionFromKubeconfig = async (file: string) => ({
  url: /server: (\S+)/.exec(readFileSync(file, 'utf8'))![1],
});

export const runSteps: typeof engine.runSteps = (steps, options) => engine.runSteps(watched(steps), options);
