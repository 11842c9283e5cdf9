import { SlipwayError } from '../model/error.ts';
import { ANNOTATIONS, type ClusterResource } from '../state/secrets-resource.ts';
import type { Gate } from '../util/gate.ts';
import type { Memory } from './pass.ts';
import { reconcile } from './reconcile.ts';
import { Report } from './report.ts';
import type { Surroundings } from './settings.ts';

/** Edits have a gate of their own, so that none waits behind the routine or behind the keys of new clusters. */
export interface Gates {
  readonly edits: Gate;
  readonly creations: Gate;
  readonly routine: Gate;
}

/** All that a user can ask for. The controller's own writes are not among it. */
function intentOf({ metadata: { uid, generation, deletionTimestamp, annotations = {} } }: ClusterResource): string {
  const { paused, secrets, allow, onDelete } = ANNOTATIONS;
  const keys = [paused, secrets, allow, ...(deletionTimestamp ? [onDelete] : [])];
  return JSON.stringify([uid, generation, deletionTimestamp, keys.map((key) => annotations[key])]);
}

const superseded = (): SlipwayError =>
  new SlipwayError('The resource has changed, or the controller is stopping.', {
    code: 'INTERRUPTED',
    fix: 'Nothing: the work is taken up again.',
  });

/** Works on the resource of one name, one pass at a time. An edit ends the pass under way, since operations resume. */
export class Worker {
  readonly #surroundings: Surroundings;
  readonly #gates: Gates;
  #resource: ClusterResource | undefined;
  #known: { report: Report; memory: Memory } | undefined;
  #current = new AbortController();
  #queue: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(surroundings: Surroundings, gates: Gates) {
    this.#surroundings = surroundings;
    this.#gates = gates;
  }

  get resource(): ClusterResource | undefined {
    return this.#resource;
  }

  see(resource: ClusterResource): void {
    const before = this.#resource;
    this.#resource = resource;
    if (!this.#known || before?.metadata.uid !== resource.metadata.uid) {
      const memory = { failingSince: new Map(), certificatesSeen: 0, setbacks: new Map() };
      this.#known = { report: new Report(this.#surroundings, resource), memory };
    }
    if (before && intentOf(before) === intentOf(resource)) return;
    this.#known.memory.setbacks.clear();
    const { status = {}, metadata } = resource;
    const { edits, creations, routine } = this.#gates;
    const found = !status.version ? creations : status.observedGeneration === metadata.generation ? routine : edits;
    this.#start(before ? edits : found);
  }

  /** Returns once the work has ended and its locks are free. */
  stop(): Promise<void> {
    this.#resource = undefined;
    this.#interrupt();
    return this.#queue;
  }

  #interrupt(): void {
    clearTimeout(this.#timer);
    this.#current.abort(superseded());
  }

  #start(gate: Gate): void {
    this.#interrupt();
    const { signal } = (this.#current = new AbortController());
    const run = async (): Promise<void> => {
      const [resource, known] = [this.#resource, this.#known];
      if (!resource || !known) return;
      known.report.about(resource);
      const waitMs = await reconcile({ ...this.#surroundings, ...known, resource, signal });
      if (waitMs === undefined || signal.aborted) return;
      // Clusters that began together drift apart.
      this.#timer = setTimeout(() => this.#start(this.#gates.routine), waitMs * (0.9 + Math.random() / 5));
    };
    this.#queue = this.#queue
      .then(() => gate.through(signal, run))
      .catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
  }
}
