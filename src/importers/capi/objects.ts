import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';
import { absent, settle } from './fields.ts';

export const kindOf = (object: Field): string => object.get('kind').peek() ?? '';
export const nameOf = (object: Field): string => object.at('metadata.name').peek() ?? '';
export const apiGroupOf = (object: Field): string =>
  object.get('apiGroup').peek() ??
  object
    .get('apiVersion')
    .peek()
    ?.replace(/\/?v\d\w*$/, '') ??
  '';

/** What an object, or the template of one, asks for. */
export function specOf(object: Field): Field {
  if (!kindOf(object).endsWith('Template')) return object.get('spec');
  object.at('spec.template.metadata.labels').settle();
  return object.at('spec.template.spec');
}

/** Settles what only matters to an API server, or ties objects together. */
export function settleRecords(object: Field): void {
  settle(object, 'apiVersion', 'kind', 'status');
  for (const [key, field] of object.get('metadata').entries()) if (key !== 'annotations') field.settle();
  object.at('metadata.annotations').get('kubectl.kubernetes.io/last-applied-configuration').settle();
}

/** Names the fields that nothing has read. A wrapper such as `spec` says too little, so its fields are named instead. */
export function loseUnread(object: Field): void {
  for (const field of object.unsettled()) {
    const isWrapper = /^(spec|template|backend)$/.test(String(field.path.at(-1))) && field.keys.length > 0;
    if (isWrapper) for (const [, child] of field.entries()) loseUnread(child);
    else field.lose('minor', 'Slipway has no such setting');
  }
}

/** The objects of the user's files, and which of them belong to the cluster. */
export class Objects {
  readonly #input: Input;
  readonly #all: Field[] = [];
  readonly #used = new Set<Field>();

  constructor(input: Input) {
    this.#input = input;
    this.add(input.documents);
  }

  /** `kubectl get -o yaml` wraps objects in a List. */
  add(documents: readonly Field[]): void {
    for (const document of documents) {
      if (kindOf(document).endsWith('List') && document.get('items').present) {
        settleRecords(document);
        this.add(document.get('items').items());
      } else if (kindOf(document) && document.get('apiVersion').peek()) this.#all.push(document);
      else document.refuse('is not an object with an apiVersion and a kind', 'Add them, or remove this document.');
    }
  }

  ofKind(...kinds: string[]): Field[] {
    return this.#all.filter((object) => kinds.includes(kindOf(object)));
  }

  use(object: Field): Field {
    this.#used.add(object);
    settleRecords(object);
    return object;
  }

  /** As with `kubectl apply`, the last object of a name stands. */
  find(kind: string, name: string | undefined): Field | undefined {
    const found = this.ofKind(kind).findLast((object) => nameOf(object) === name);
    return found && this.use(found);
  }

  lookUp(reference: Field, kind: string = kindOf(reference)): Field | undefined {
    return this.find(kind, reference.settle().get('name').peek());
  }

  /** Cluster API would wait for an object that is missing, so that is no fault of form. */
  follow(reference: Field, kind: string = kindOf(reference)): Field {
    const found = this.lookUp(reference, kind);
    if (found || !reference.filled) return found ?? absent(reference);
    this.missing(reference, `${kind}/${reference.get('name').peek() ?? ''}`);
    return absent(reference);
  }

  missing(reference: Field, what: string, consequence: string = ''): void {
    this.#input.ledger.need(
      {
        code: 'OBJECT_MISSING',
        message: `${reference.name} refers to ${what}, which is not in the file${consequence}.`,
        fix: 'Add it to the file, or give the file that holds it with --include.',
        location: reference.location,
        flags: ['--include', 'FILE'],
      },
      // A rehearsal can do without any other part, but not without the control plane's size and version.
      !/control ?plane(\/|$)/i.test(what),
    );
  }

  /** Names each field that nothing has read, and each object that nothing has led to. */
  loseTheRest(cluster: string): void {
    this.#used.forEach(loseUnread);
    for (const object of this.#all.filter((each) => !this.#used.has(each))) {
      const isAuthority = ['ca', 'etcd', 'proxy', 'sa'].some((end) => nameOf(object) === `${cluster}-${end}`);
      if (kindOf(object) === 'Secret' && isAuthority)
        object.lose('security', 'Slipway makes its own authorities', 'For a cluster that runs, use `slipway adopt`.');
      else object.lose('minor', `nothing that Slipway reads of cluster "${cluster}" refers to it`, 'Remove it.');
    }
  }
}
