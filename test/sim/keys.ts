// Certificates, the keys of Secrets and the keys of SSH on simulated machines. Importing this adds them.
import { ENCRYPTION_CONFIG } from '../../src/kubeadm/api-server.ts';
import { certificatesIn } from '../../src/kubeadm/pki.ts';
import { sha256Of } from '../../src/release/cache.ts';
import { existing, ROUTES } from './api.ts';
import { ETCD, requireQuorum } from './etcd.ts';
import { requireFile } from './machine.ts';
import { all, keyOf, put, Refusal } from './objects.ts';
import { SCRIPTS } from './scripts.ts';
import { carryOut, report, type Script, unquote, WORD, wordsIn } from './shell.ts';
import type { SimMachine } from './world.ts';

export const AUTHORIZED_KEYS = '/root/.ssh/authorized_keys';

export interface Key {
  readonly name: string;
  readonly secret: string;
}

/** The keys that a running API server read when it started. The first writes. */
export const keysOf = ({ readByApiServer }: SimMachine): Key[] =>
  JSON.parse(readByApiServer![ENCRYPTION_CONFIG]!).resources[0].providers[0].secretbox.keys;

export const canRead = (keys: readonly Key[], key: Key) =>
  keys.some(({ name, secret }) => name === key.name && secret === key.secret);

// Only a Secret that has `encryptedWith` counts as encrypted, so a test chooses those that it follows.
ROUTES.unshift([
  /^PATCH \/api\/v1\/namespaces\/(default)\/secrets\/([^/]+)$/,
  (request, namespace, name) => {
    const [secret, keys] = [existing(request, 'secrets', name!, namespace), keysOf(request.machine)];
    if (!canRead(keys, secret.encryptedWith))
      throw new Refusal(500, 'no matching key was found for the provided Secretbox transformer');
    return put(request.store, 'secrets', { ...secret, encryptedWith: keys[0] });
  },
]);

ETCD['kv/range'] = (request) => {
  requireQuorum(request);
  const secrets = request.body.range_end ? all(request.store, 'secrets').filter((each) => each.encryptedWith) : [];
  return {
    kvs: secrets.map(({ metadata, encryptedWith }) => ({
      key: btoa(`/registry/secrets/${keyOf(metadata)}`),
      value: btoa(`k8s:enc:secretbox:v1:${encryptedWith.name}:sealed`),
    })),
  };
};

function reseal({ machine: { seals, files }, text }: Script): void {
  for (const [, path] of text.matchAll(/line=\$\(sha256sum -- (\S+)\)/g))
    for (const sealed of Object.values(seals)) if (path! in sealed) sealed[path!] = files[path!]!;
}

function listCertificates({ machine: { files }, text }: Script): string {
  const held = [...text.matchAll(/^report_(file|kubeconfig) (\/\S+)$/gm)].map(([, form, path]) => {
    const content = files[path!] ?? '';
    const found =
      form === 'file' ? btoa(certificatesIn(content).join('')) : /client-certificate-data: (\S+)/.exec(content)?.[1];
    return [path!, found || undefined] as const;
  });
  return report([['clock', Math.floor(Date.now() / 1000)], ...held]);
}

function takeCertificates(script: Script): void {
  const { machine, text } = script;
  for (const [, content, path] of text.matchAll(new RegExp(`^printf %s (${WORD}) \\| (?:draft|rotate) (/\\S+)`, 'gm')))
    machine.files[path!] = unquote(content!);
  for (const [, words] of text.matchAll(/^draft_kubeconfig (\/.*)/gm)) {
    const [path, certificate, key] = wordsIn(words!);
    machine.files[path!] = requireFile(machine, path!)
      .replace(/(client-certificate-data:).*/, `$1 ${certificate}`)
      .replace(/(client-key-data:).*/, `$1 ${key}`);
  }
  reseal(script);
}

Object.assign(SCRIPTS, {
  'list its certificates': listCertificates,
  'take its new certificates': takeCertificates,
  'show its encryption keys': ({ machine }) => `config=${btoa(requireFile(machine, ENCRYPTION_CONFIG))}\n`,
  'take its encryption keys': (script) => (carryOut(script), reseal(script)),
  'run a command': () => undefined,

  'compare its credentials': ({ machine: { files }, text }) =>
    report(
      [...text.matchAll(/sha256sum <(\S+) .* != (\w+) \]; then echo stale=(\d+)/g)].map(
        ([, path, digest, index]) => sha256Of(files[path!] ?? '') !== digest && ['stale', index],
      ),
    ),

  'read the authorized keys of root': ({ machine }) =>
    `file=checksum ${btoa(requireFile(machine, AUTHORIZED_KEYS))} ${AUTHORIZED_KEYS}\n`,

  [`rewrite ${AUTHORIZED_KEYS}`]({ machine, text }) {
    machine.files[AUTHORIZED_KEYS] = atob(wordsIn(/^replace_keys (\/.*)/m.exec(text)![1]!)[2] ?? '');
  },
} satisfies typeof SCRIPTS);
