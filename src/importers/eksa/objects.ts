import { didYouMean } from '../../util/suggest.ts';
import { quoted } from '../../util/text.ts';
import type { Field } from '../field.ts';
import type { Input } from '../importer.ts';

export const API_VERSION = 'anywhere.eks.amazonaws.com/v1alpha1';

const kindOf = (document: Field): string | undefined => document.get('kind').peek();
const nameOf = (document: Field): string | undefined => document.at('metadata.name').peek();
const namespaceOf = (document: Field): string => document.at('metadata.namespace').peek() ?? 'default';
const isOwn = (document: Field): boolean =>
  document.get('apiVersion').peek()?.startsWith('anywhere.eks.amazonaws.com/') ?? false;

/** The documents of a file: one Cluster, and the objects that it refers to by kind and name. */
export class Objects {
  readonly cluster: Field;
  readonly #documents: readonly Field[];
  readonly #used = new Set<Field>();

  private constructor(cluster: Field, documents: readonly Field[]) {
    this.cluster = cluster;
    this.#documents = documents;
    this.#use(cluster);
  }

  /** Undefined, with the reason in the ledger, if there is no Cluster. */
  static of({ documents, file, ledger }: Input): Objects | undefined {
    for (const document of documents) {
      const version = document.get('apiVersion');
      if (document.entries().length === 0 || !kindOf(document)) continue;
      if (!version.filled) version.refuse('is not set', `Add apiVersion: ${API_VERSION}.`);
    }
    const [cluster, ...more] = documents.filter((document) => kindOf(document) === 'Cluster' && isOwn(document));
    for (const other of more)
      other.refuse('is a second Cluster, but a file may hold only one', 'Give each its own file.');
    const version = cluster?.get('apiVersion');
    if (version && version.peek() !== API_VERSION) version.refuse('is unknown', `Write ${API_VERSION}.`);
    if (cluster) return new Objects(cluster, documents);
    ledger.refuse({
      code: 'SOURCE_INVALID',
      message: `${file} has no object of kind Cluster and apiVersion ${API_VERSION}.`,
      fix: 'Give the file that has the Cluster. `slipway eksa generate clusterconfig` prints one to start from.',
      location: documents[0]?.location ?? { file, line: 1 },
    });
    return undefined;
  }

  /** The object that a reference names. Of two with one name the last counts, as in EKS Anywhere. */
  find(ref: Field): Field | undefined {
    const [kind, name] = [ref.get('kind').text(), ref.get('name').text()];
    const found = this.#documents.findLast((each) => isOwn(each) && kindOf(each) === kind && nameOf(each) === name);
    if (found && kind !== 'TinkerbellTemplateConfig' && namespaceOf(found) !== namespaceOf(this.cluster)) {
      const fix = `Set it to ${quoted(namespaceOf(this.cluster))}.`;
      found.at('metadata.namespace').refuse("must be the same as the Cluster's namespace", fix);
    }
    if (found) this.#use(found);
    return found;
  }

  /** Like `find`, but a reference to nothing or to another kind is refused. */
  get(ref: Field, kind: string): Field | undefined {
    if (!ref.filled) ref.refuse('is not set, but is required', `Write {kind: ${kind}, name: NAME}.`);
    else if (ref.get('kind').text() !== kind) ref.get('kind').refuse(`must be ${kind}`, `Write ${kind}.`);
    else {
      const found = this.find(ref);
      if (found) return found;
      const { says, fix } = this.absence(ref);
      ref.refuse(says, fix, 'SOURCE_MISSING_OBJECT');
    }
    return undefined;
  }

  absence(ref: Field): { says: string; fix: string } {
    const [kind, name = ''] = [ref.get('kind').peek(), ref.get('name').peek()];
    const names = this.#documents.filter((each) => kindOf(each) === kind).flatMap((each) => nameOf(each) ?? []);
    return {
      says: `names the ${kind} ${quoted(name)}, which is not found in the file`,
      fix: `${didYouMean(name, names)}Add that object after a "---" line, or correct the name.`,
    };
  }

  reportUnused(): void {
    for (const document of this.#documents.filter((each) => !this.#used.has(each))) {
      if (isOwn(document)) document.lose('minor', 'the Cluster does not use it', 'Remove it, or refer to it.');
      else document.lose('minor', 'it is no part of an EKS Anywhere spec', 'Install it with `slipway install FILE`.');
    }
  }

  #use(document: Field): void {
    this.#used.add(document);
    for (const key of ['apiVersion', 'kind', 'status']) document.get(key).settle();
    // Beside these two, metadata only identifies the object or was set by the management cluster.
    for (const [key, field] of document.get('metadata').entries()) {
      if (!/^(labels|annotations)$/i.test(key)) field.settle();
      else for (const [name, each] of field.entries()) if (isBookkeeping(name)) each.settle();
    }
  }
}

/** kubectl's annotation is a copy of the whole object, with any credentials in it. */
export const isBookkeeping = (key: string): boolean =>
  /^(anywhere\.eks\.amazonaws\.com|kubectl\.kubernetes\.io|kustomize\.toolkit\.fluxcd\.io)\//.test(key);
