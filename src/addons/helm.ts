import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Task } from '../engine/step.ts';
import { type KubeClient, withQuery } from '../kube/client.ts';
import { withKubeconfig } from '../kube/forward.ts';
import type { Named } from '../kube/objects.ts';
import { SlipwayError } from '../model/error.ts';
import { MANAGED, WEBHOOK_DOWN } from './apply.ts';
import type { AddonCluster } from './cluster.ts';
import { parseManifests } from './manifests.ts';
import { withEndpoint } from './networks.ts';
import { addonSubject, referenceTo } from './objects.ts';
import type { Reference, StoredChart } from './stored.ts';
import { complaintOf, inScratch } from './tools.ts';

const PASSING =
  /connection refused|connection reset|: EOF|i\/o timeout|unable to handle the request|etcdserver: |is being terminated/;

export interface ReleaseName {
  readonly name: string;
  readonly namespace: string;
}

/** Helm keeps each revision in a Secret. Newest first. */
export async function revisionsOf(
  api: KubeClient,
  { name, namespace }: ReleaseName,
  signal: AbortSignal,
): Promise<Named[]> {
  const path = withQuery(`/api/v1/namespaces/${namespace}/secrets`, { labelSelector: `owner=helm,name=${name}` });
  const number = ({ metadata }: Named): number => Number(metadata.labels?.['version']);
  return (await api.list<Named>(path, signal)).sort((a, b) => number(b) - number(a));
}

export const stateOf = (revision: Named | undefined): string | undefined => revision?.metadata.labels?.['status'];

/** One Helm release in a cluster, worked on by the real helm. */
export class HelmRelease {
  readonly #cluster: AddonCluster;
  readonly #release: ReleaseName;
  readonly #task: Task;

  constructor(cluster: AddonCluster, release: ReleaseName, task: Task) {
    this.#cluster = cluster;
    this.#release = release;
    this.#task = task;
  }

  /** The objects of the revision that Helm would compare an upgrade with, and of any later one. */
  async objects(): Promise<Reference[]> {
    const revisions = await this.#revisions();
    const deployed = revisions.find((revision) => stateOf(revision) === 'deployed');
    const references: Reference[] = [];
    for (const { metadata } of new Set([...revisions.slice(0, 1), ...(deployed ? [deployed] : [])])) {
      const bytes = await this.#helm(async () => [
        'get',
        'manifest',
        this.#release.name,
        `--revision=${metadata.labels?.['version']}`,
      ]);
      const { objects } = parseManifests({ file: this.#release.name, bytes });
      references.push(...objects.map(({ object }) => referenceTo(object, this.#release.namespace)));
    }
    return references;
  }

  /** A killed helm leaves a revision that blocks all others. Its objects carry the release's name, and are taken up again. */
  async recover(): Promise<void> {
    const { name, namespace } = this.#release;
    const [latest] = await this.#revisions();
    const state = stateOf(latest) ?? '';
    if (!latest || !/^(pending-|uninstalling)/.test(state)) return;
    if (latest.metadata.labels?.[MANAGED] !== 'true') {
      throw new SlipwayError(`The Helm release ${namespace}/${name} is ${state}, and not by Slipway's doing.`, {
        code: 'ADDON_RELEASE_BUSY',
        subject: addonSubject(name),
        fix: `Wait for the other helm. If none runs, use \`helm rollback\` or \`helm uninstall\` with \`-n ${namespace} ${name}\`.`,
      });
    }
    const path = `/api/v1/namespaces/${namespace}/secrets/${latest.metadata.name}`;
    await this.#cluster.target.endpoint.delete(path, this.#task.signal);
  }

  /** `adopt` takes over objects that the add-on had before it became a chart. */
  async upgrade(chart: StoredChart, adopt: boolean): Promise<void> {
    const { endpoint } = this.#cluster;
    const args = async (scratch: string): Promise<string[]> => {
      const archive = join(scratch, 'chart.tgz');
      await writeFile(archive, Buffer.from(chart.archive, 'base64'));
      return [
        ...this.#upgrading(archive),
        '--install',
        '--skip-crds',
        '--values=-',
        ...(adopt ? ['--take-ownership'] : []),
      ];
    };
    await this.#helm(args, JSON.stringify(endpoint ? withEndpoint(chart.values, endpoint) : chart.values));
  }

  /**
   * An uninstall deletes even what is marked to be kept, unless the chart did the marking. An upgrade heeds the mark, so
   * `sparing` first upgrades to an empty chart.
   */
  async uninstall(sparing: boolean): Promise<void> {
    if (sparing) {
      await this.#helm(async (scratch) => {
        const folder = join(scratch, 'empty');
        await mkdir(folder);
        await writeFile(
          join(folder, 'Chart.yaml'),
          JSON.stringify({ apiVersion: 'v2', name: 'empty', version: '0.0.0' }),
        );
        return this.#upgrading(folder);
      });
    }
    await this.#helm(async () => ['uninstall', this.#release.name, '--ignore-not-found']);
  }

  #upgrading(chart: string): string[] {
    // The step's own deadline is the one that counts.
    return ['upgrade', this.#release.name, chart, '--reset-values', `--labels=${MANAGED}=true`, '--timeout=168h'];
  }

  #revisions(): Promise<Named[]> {
    return revisionsOf(this.#cluster.target.endpoint, this.#release, this.#task.signal);
  }

  #helm(args: (scratch: string) => Promise<string[]>, input?: string): Promise<string> {
    const { tools, kubeconfig, connection } = this.#cluster;
    const { name, namespace } = this.#release;
    return inScratch(async (scratch) => {
      const own = [...(await args(scratch)), `--namespace=${namespace}`];
      const run = async (file: string, context?: string): Promise<string> => {
        const where = [`--kubeconfig=${file}`, ...(context ? [`--kube-context=${context}`] : [])];
        const output = await tools.run('helm', [...own, ...where], scratch, this.#task, input);
        if (output.exitCode === 0) return output.stdout;
        const complaint = complaintOf(output);
        throw new SlipwayError(`helm ${own[0]} failed for ${namespace}/${name}: ${complaint}`, {
          code: 'ADDON_HELM',
          subject: addonSubject(name),
          fix: 'Correct what the message names, then repeat the command.',
          transient: WEBHOOK_DOWN.test(complaint) || PASSING.test(complaint),
        });
      };
      if (kubeconfig) return run(kubeconfig.file, kubeconfig.context);
      return withKubeconfig(connection, async (text) => {
        const file = join(scratch, 'kubeconfig');
        await writeFile(file, text, { mode: 0o600 });
        return run(file);
      });
    });
  }
}
