import { resolve } from 'node:path';
import { isHost } from '../../spec/schema/fields.ts';
import { httpsUrl } from '../../util/address.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { block, type Reading } from './platform.ts';
import { required } from './rules.ts';

/** The registry of EKS Anywhere's own images, which is the one mirrored unless the file lists others. */
const CORE_REGISTRY = 'public.ecr.aws';
const CURATED_PACKAGES = /^\d{12}\.dkr\.ecr\./;

const isPort = (text: string | undefined): boolean =>
  /^\d{1,5}$/.test(text ?? '') && Number(text) >= 1 && Number(text) <= 65535;

/** References to two variables. One that is not set keeps the cluster from being planned. */
function loginFrom(reading: Reading, field: Field, says: string, prefix: string): Record<string, Draft> {
  const [username, password] = [`${prefix}_USERNAME`, `${prefix}_PASSWORD`];
  const unset = [username, password].filter((name) => !reading.variable(name));
  if (unset.length > 0) {
    const missing = `${unset.join(' and ')} ${unset.length > 1 ? 'are' : 'is'} not set`;
    block(reading, 'CREDENTIAL_MISSING', field, `${says}, and ${missing}`, `Export ${username} and ${password}.`);
  }
  return { username: field.as({ env: username }), password: field.as({ env: password }) };
}

/** Without the login that the file may have in it. */
function proxyUrl(field: Field): Draft {
  const text = required(field, 'Write both httpProxy and httpsProxy, as http://HOST:PORT.');
  if (text === undefined) return undefined;
  const [, scheme = 'http', host, port] =
    /^(?:(https?):\/\/)?(?:.*@)?(\[.*\]|[^:/@]+)(?::([^:/@]*))?\/?$/.exec(text) ?? [];
  if (host === undefined || port === undefined)
    field.refuse('is invalid: a proxy needs a host and a port', 'Write http://HOST:PORT.');
  else if (!isHost(host.replace(/^\[|\]$/g, '').replaceAll('_', '-'))) {
    field.refuse('is invalid: its host is no domain name or IP address', 'Write http://HOST:PORT.');
  } else if (!isPort(port)) {
    field.refuse(
      `has an invalid port${/^\d+$/.test(port) ? `, ${port}` : ''}`,
      'Write a port in the range 1 to 65535.',
    );
  }
  return field.as(`${scheme}://${host}:${port}`);
}

export function readProxy(reading: Reading): Draft {
  const proxy = reading.spec.get('proxyConfiguration');
  if (!proxy.present) return undefined;
  const [http, https] = [proxy.get('httpProxy'), proxy.get('httpsProxy')];
  const withLogin = [https, http].find((field) => field.peek()?.includes('@'));
  const noProxy = proxy
    .get('noProxy')
    .texts()
    .flatMap((entry) => entry.split(/[\s,]+/).filter(Boolean));
  return proxy.as({
    http: proxyUrl(http),
    https: proxyUrl(https),
    noProxy,
    ...(withLogin && loginFrom(reading, withLogin, 'has a login in it, which a spec may only refer to', 'PROXY')),
  });
}

export function readRegistry(reading: Reading): Draft {
  const mirror = reading.spec.get('registryMirrorConfiguration');
  if (!mirror.present) return undefined;
  const [host = '', ...prefix] =
    required(mirror.get('endpoint'))
      ?.replace(/^https:\/\//, '')
      .split('/') ?? [];
  const port = mirror.get('port').text() ?? '443';
  if (!isPort(port)) mirror.get('port').refuse('is an invalid port', 'Write a port in the range 1 to 65535.');

  const [ca, authenticate] = [mirror.get('caCertContent'), mirror.get('authenticate')];
  const caFile = ca.filled ? undefined : reading.variable('EKSA_REGISTRY_MIRROR_CA') || undefined;
  const shared = {
    ca,
    caFile: caFile && resolve(caFile),
    insecureSkipVerify: mirror.get('insecureSkipVerify').boolean(),
    ...(authenticate.boolean() && loginFrom(reading, authenticate, 'is true', 'REGISTRY')),
  };
  const entryOf = (registry: Draft, namespace: string = ''): Draft => {
    const path = [...prefix, ...namespace.split('/')].filter(Boolean);
    return { registry, url: mirror.get('endpoint').as([httpsUrl(host, Number(port)), ...path].join('/')), ...shared };
  };
  const listed = mirror.get('ociNamespaces').items();
  const registries = listed.map((entry) => required(entry.get('registry')) ?? '');
  if (registries.filter((registry) => CURATED_PACKAGES.test(registry)).length > 1) {
    mirror.get('ociNamespaces').refuse('may have only one registry of curated packages', 'Keep one.');
  }
  if (!registries.includes('registry.k8s.io')) {
    mirror.note(
      "is carried over, but Slipway takes Kubernetes from registry.k8s.io and dl.k8s.io, not from EKS Anywhere's images",
      'On a closed network, bring it in with `slipway release export` and `slipway release import`.',
    );
  }
  const mirrors = listed.map((entry) => entryOf(entry.get('registry'), entry.get('namespace').text()));
  return mirror.as({ mirrors: mirrors.length > 0 ? mirrors : [entryOf(CORE_REGISTRY)] });
}
