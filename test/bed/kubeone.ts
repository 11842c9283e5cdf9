import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { type LoadOptions, loadSpec } from '../../src/operations/load-spec.ts';

/** A manifest that converts with no warning. */
const QUIET = {
  apiVersion: 'kubeone.k8c.io/v1beta2',
  kind: 'KubeOneCluster',
  name: 'shop',
  versions: { kubernetes: '1.34.3' },
  cloudProvider: { none: {} },
  controlPlane: { hosts: [{ publicAddress: '192.0.2.11', taints: [] }] },
  features: { nodeLocalDNS: { deploy: false }, metricsServer: { enable: false } },
};

export type Files = Record<string, string | object>;

/** Loads QUIET with these fields in the place of its own, from a folder that also has `files`. */
export async function loadManifest(fields: Record<string, any>, files: Files = {}, options: LoadOptions = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-kubeone-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const manifest = { ...QUIET, ...fields, features: { ...QUIET.features, ...fields.features } };
  for (const [name, content] of Object.entries({ 'kubeone.yaml': manifest, ...files })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const write = name.endsWith('.json') ? (value: object) => JSON.stringify(value, null, 2) : stringify;
    writeFileSync(join(folder, name), typeof content === 'string' ? content : write(content));
  }
  const given = (name: string) => (name in files ? join(folder, name) : undefined);
  const loaded = await loadSpec(join(folder, 'kubeone.yaml'), {
    terraform: given('tf.json'),
    credentials: given('credentials.yaml'),
    extras: [given('machines.yaml') ?? []].flat(),
    ...options,
  });
  const findings = [...(loaded.blockers ?? []), ...loaded.warnings];
  return {
    ...loaded,
    folder,
    spec: loaded.cluster.spec,
    said: findings.map(({ code, message }) => `${code} ${message}`),
  };
}
