import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import type { KubeObject } from '../../kube/objects.ts';
import { SlipwayError } from '../../model/error.ts';
import { parseCluster } from '../../spec/load.ts';
import { API_VERSION, type ClusterSpec } from '../../spec/schema.ts';
import { ANNOTATIONS } from '../../state/secrets-resource.ts';
import { ignoring } from '../../util/files.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import { at, mapAt } from '../objects.ts';
import { type Remote, TOKEN_USER } from './git.ts';

const OWNER = 'slipway.dev/cluster';

export interface Layout extends Remote {
  readonly name: string;
  readonly id: string;
  readonly path: string;
  readonly namespace: string;
  readonly spec: ClusterSpec;
  /** The fingerprint of the spec as it was last written. */
  readonly written: string | undefined;
}

export interface Edits {
  /** By path in the repository. */
  readonly files: ReadonlyMap<string, string>;
  /** The folder belongs to another cluster, whose Flux reads it. */
  readonly isGuest: boolean;
  /** Somebody has edited the spec there, and it is left as it is. */
  readonly isAhead: boolean;
}

/** YAML 1.1 is what Kubernetes reads, so a text such as `on` has to be quoted. */
const yamlOf = (...objects: readonly object[]): string =>
  objects
    .map((object) => stringify(JSON.parse(JSON.stringify(object)), { version: '1.1', lineWidth: 0 }))
    .join('---\n');

const kustomization = (...resources: string[]): string =>
  yamlOf({ apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources });

export const specFileOf = ({ path, name }: Layout): string => posix.join(path, name, 'eksa-system/eksa-cluster.yaml');

function syncOf({ name, namespace, url, branch, path }: Layout): string {
  const metadata = { name: namespace, namespace, annotations: { [OWNER]: name } };
  const source = { interval: '1m0s', url, ref: { branch }, secretRef: { name: namespace } };
  const sync = {
    interval: '10m0s',
    path: `./${path}`,
    prune: true,
    sourceRef: { kind: 'GitRepository', name: namespace },
  };
  return yamlOf(
    { apiVersion: 'source.toolkit.fluxcd.io/v1', kind: 'GitRepository', metadata, spec: source },
    { apiVersion: 'kustomize.toolkit.fluxcd.io/v1', kind: 'Kustomization', metadata, spec: sync },
  );
}

/** Flux's login, which goes into the cluster and never into the repository. */
export function loginSecretOf({ namespace, login }: Layout): KubeObject {
  const values =
    'token' in login
      ? { username: TOKEN_USER, password: login.token }
      : { identity: login.key, known_hosts: login.knownHosts, ...(login.passphrase && { password: login.passphrase }) };
  const data = Object.fromEntries(
    Object.entries(values).map(([key, text]) => [key, Buffer.from(text).toString('base64')]),
  );
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name: namespace, namespace }, data };
}

async function documentsIn(file: string): Promise<unknown[] | undefined> {
  const text = await readFile(file, 'utf8').catch(ignoring('ENOENT'));
  if (text === undefined) return undefined;
  return parseAllDocuments(text).map((document) => (document.errors.length > 0 ? undefined : document.toJS()));
}

/** What Kustomize would make of a folder that only lists files of its own. Nothing for any other folder. */
export async function listedIn(folder: string): Promise<string | undefined> {
  const [listing] = (await documentsIn(join(folder, 'kustomization.yaml'))) ?? [];
  const { apiVersion: _version, kind: _kind, resources, ...more } = mapAt(listing);
  if (!Array.isArray(resources) || Object.keys(more).length > 0) return undefined;
  const own = (await readdir(folder, { withFileTypes: true })).flatMap((entry) => (entry.isFile() ? entry.name : []));
  if (!resources.every((name) => own.includes(name))) return undefined;
  return (await Promise.all(resources.map((name) => readFile(join(folder, name), 'utf8')))).join('\n---\n');
}

function fingerprintIn(document: unknown, name: string): string | undefined {
  try {
    return fingerprint(parseCluster({ metadata: { name }, spec: at(document, 'spec') }).spec);
  } catch {
    return undefined;
  }
}

/** What a clone lacks of EKS Anywhere's layout. Flux's own files, and whatever people have edited, stay as they are. */
export async function editsFor(layout: Layout, clone: string, components: () => Promise<string>): Promise<Edits> {
  const { name, id, path, namespace, spec, written } = layout;
  const files = new Map<string, string>();
  const has = (file: string): boolean => existsSync(join(clone, file));
  const specFile = specFileOf(layout);
  const documents = await documentsIn(join(clone, specFile));
  const [there] = documents ?? [];
  if (documents && (documents.length !== 1 || at(there, 'apiVersion') !== API_VERSION)) {
    throw new SlipwayError(`${specFile} in ${layout.url} holds something else than one Cluster of Slipway's.`, {
      code: 'GITOPS_CONFLICT',
      subject: { kind: 'Repository', name: layout.url },
      fix: 'Set another spec.gitops.path. Or remove the file, once no Flux would prune a running cluster for that.',
    });
  }
  const metadata = mapAt(there, 'metadata');
  const isOurs = at(metadata, 'annotations', ANNOTATIONS.id) === id;
  const found = fingerprintIn(there, name);
  const isAhead = isOurs && found !== fingerprint(spec) && (found === undefined || found !== written);
  if (!isOurs || (!isAhead && found !== fingerprint(spec))) {
    // With the id, a controller that lacks the state does not make a second cluster.
    const own = { [ANNOTATIONS.id]: id, 'kustomize.toolkit.fluxcd.io/prune': 'disabled' };
    const annotations = { ...mapAt(metadata, 'annotations'), ...own };
    const head = { name, namespace: 'default', ...metadata, annotations };
    files.set(specFile, yamlOf({ apiVersion: API_VERSION, kind: 'Cluster', metadata: head, spec }));
  }
  const listing = posix.join(posix.dirname(specFile), 'kustomization.yaml');
  if (!has(listing)) files.set(listing, kustomization('eksa-cluster.yaml'));

  const ofFlux = (file: string): string => posix.join(path, namespace, file);
  const [sync] = (await documentsIn(join(clone, ofFlux('gotk-sync.yaml')))) ?? [];
  const owner = at(sync, 'metadata', 'annotations', OWNER);
  const named = posix.basename(path);
  const isGuest = owner ? owner !== name : named !== name && has(posix.join(path, named, 'eksa-system'));
  if (isGuest) return { files, isGuest, isAhead };
  if (!sync || owner) files.set(ofFlux('gotk-sync.yaml'), syncOf(layout));
  if (!has(ofFlux('gotk-components.yaml'))) files.set(ofFlux('gotk-components.yaml'), await components());
  if (!has(ofFlux('kustomization.yaml')))
    files.set(ofFlux('kustomization.yaml'), kustomization('gotk-components.yaml', 'gotk-sync.yaml'));
  return { files, isGuest, isAhead };
}
