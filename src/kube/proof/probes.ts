import { statusOf } from '../client.ts';
import { type KubeEvent, type Metadata, type Named, type Pod, podProblem, type Service } from '../objects.ts';
import { CORE, JOBS, PROOF_LABEL, temporary } from './leftovers.ts';
import { once, type Run, shared, unknown, type Verdict, verdictOf } from './run.ts';
import { PROBE_PORT, SERVE } from './scripts.ts';

export interface Probe {
  readonly name: string;
  readonly node: string;
  readonly address: string;
}

/** Meets the `restricted` Pod Security Standard. It asks for no resources, so that a full node still takes it. */
const probeSpec = (image: string, name: string): object => ({
  restartPolicy: 'Never',
  terminationGracePeriodSeconds: 0,
  automountServiceAccountToken: false,
  enableServiceLinks: false,
  tolerations: [{ operator: 'Exists' }],
  securityContext: {
    runAsNonRoot: true,
    runAsUser: 65_534,
    runAsGroup: 65_534,
    seccompProfile: { type: 'RuntimeDefault' },
  },
  containers: [
    {
      name: 'probe',
      image,
      imagePullPolicy: 'IfNotPresent',
      command: ['busybox', 'sh', '-c', SERVE, name],
      terminationMessagePolicy: 'FallbackToLogsOnError',
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ['ALL'] },
      },
    },
  ],
});

/** The probe pods of one proof and the Service in front of them. Each is made when it is first asked for. */
export class Probes {
  readonly prefix: string;
  readonly service: () => Promise<Service>;
  readonly #run: Run;
  readonly #image: () => Promise<string>;
  readonly #owner: () => Promise<Named>;
  readonly #pods: () => Promise<Map<string, Pod>>;
  readonly #warnings: () => Promise<KubeEvent[]>;
  readonly #creations = new Map<number, () => Promise<Pod>>();

  constructor(run: Run, image: () => Promise<string>) {
    const { endpoint } = run.target;
    const name = (this.prefix = `slipway-probe-${run.id}`);
    const pods = `${CORE}/pods?labelSelector=${PROOF_LABEL}%3D${run.id}`;
    let used = false;
    this.#run = run;
    this.#image = image;
    // This Job runs nothing. It expires and takes what it owns with it, even if this process is killed.
    this.#owner = once(async () => {
      const spec = {
        parallelism: 0,
        completions: 1,
        activeDeadlineSeconds: run.lifetimeSeconds,
        ttlSecondsAfterFinished: 0,
        template: { spec: probeSpec(await image(), name) },
      };
      used = true;
      return run.write((signal) => this.#create(JOBS, { metadata: temporary(run, name), spec }, signal));
    });
    this.service = once(async () => {
      const spec = { selector: { [PROOF_LABEL]: run.id }, ports: [{ port: PROBE_PORT }] };
      const metadata = await this.#owned(name);
      return run.write((signal) => this.#create<Service>(`${CORE}/services`, { metadata, spec }, signal));
    });
    const byName = async (): Promise<Map<string, Pod>> =>
      new Map((await run.list<Pod>(pods)).map((pod) => [pod.metadata.name, pod]));
    this.#pods = shared(byName, 150, true);
    this.#warnings = shared(() => run.list<KubeEvent>(`${CORE}/events?fieldSelector=type%3DWarning`), 2000, true);
    for (const path of [pods, `${CORE}/services/${name}`, `${JOBS}/${name}`]) {
      run.onClose((signal) => (used ? endpoint.delete(path, signal) : undefined));
    }
  }

  /** Creates the probe of a seat if need be. Returns it once it runs, and until then the reason why it does not. */
  async start(seat: number, node: string): Promise<Probe | Verdict> {
    const name = `${this.prefix}-${seat}`;
    const create = this.#creations.get(seat) ?? once(() => this.#createPod(name, node));
    this.#creations.set(seat, create);
    try {
      await create();
    } catch (error) {
      return verdictOf(error, 'unknown', `the probe pod for ${node} cannot be created`);
    }
    const pod = (await this.#pods()).get(name);
    if (!pod) return unknown(`the probe pod on ${node} was created but is not listed`, 10_000);
    const { phase, podIP } = pod.status ?? {};
    if (phase === 'Running' && podIP) return { name, node, address: podIP };
    const problem = podProblem(pod);
    const vague = problem === undefined || problem === 'ContainerCreating';
    const cause = (vague && (await this.#lastWarning(name))) || problem || 'the kubelet has not picked it up';
    const hopeless = phase === 'Failed' || phase === 'Succeeded' || /InvalidImageName|ErrImageNeverPull/.test(cause);
    const graceMs = hopeless ? 0 : /ErrImagePull|ImagePullBackOff/.test(cause) ? 20_000 : undefined;
    return unknown(`the probe pod on ${node} does not run: ${cause}`, graceMs);
  }

  async #lastWarning(pod: string): Promise<string | undefined> {
    const events = await this.#warnings().catch(() => []);
    const last = events.findLast(({ metadata }) => metadata.name.startsWith(`${pod}.`));
    return last && `${last.reason}: ${last.message}`;
  }

  async #createPod(name: string, nodeName: string): Promise<Pod> {
    const metadata = await this.#owned(name);
    const spec = { ...probeSpec(await this.#image(), name), nodeName };
    // Long enough for a webhook to time out, so that the API server's message names it.
    return this.#run.call((signal) => this.#create<Pod>(`${CORE}/pods`, { metadata, spec }, signal), 35_000);
  }

  async #owned(name: string): Promise<Metadata> {
    const { uid = '' } = (await this.#owner()).metadata;
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: this.prefix, uid }];
    return { ...temporary(this.#run, name), ownerReferences };
  }

  async #create<T>(collection: string, object: Named & { spec: object }, signal: AbortSignal): Promise<T> {
    const { endpoint } = this.#run.target;
    try {
      return await endpoint.create<T>(collection, object, signal);
    } catch (error) {
      // An earlier try got through, though its answer did not.
      if (statusOf(error) === 409) return endpoint.get<T>(`${collection}/${object.metadata.name}`, signal);
      throw error;
    }
  }
}
