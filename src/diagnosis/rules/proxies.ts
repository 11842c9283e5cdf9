import { isExempt } from '../../checks/no-proxy.ts';
import type { Labels } from '../../kube/objects.ts';
import { type Fault, onMachine, quote } from './fault.ts';
import { hooksOf } from './hooks.ts';
import { parseUrl } from './links.ts';
import { lastMatch } from './log-lines.ts';
import { journalOf } from './logs.ts';
import { isMirror, type View } from './view.ts';

const FIX =
  'Add the nodes, the endpoint, the pod and Service ranges, .svc and the cluster domain to its NO_PROXY, and restart it.';

function proxied(env: Labels | undefined, target: { host: string; port: number } | undefined): string | undefined {
  if (!env?.HTTPS_PROXY || !target || isExempt((env.NO_PROXY ?? '').split(','), target.host, target.port))
    return undefined;
  return `HTTPS_PROXY=${env.HTTPS_PROXY.replace(/[^/]*@/, '')} NO_PROXY=${env.NO_PROXY ?? ''}`;
}

/** By node: from the running process, else from its mirror pod. */
function apiServerEnvironments(view: View): Map<string, Labels | undefined> {
  const found = new Map<string, Labels | undefined>();
  for (const { metadata, spec } of view.select('kube-system', { matchLabels: { component: 'kube-apiserver' } })) {
    const env = spec.containers[0]?.env?.map(({ name, value = '' }) => [name.toUpperCase(), value]) ?? [];
    if (spec.nodeName && isMirror(metadata)) found.set(spec.nodeName, Object.fromEntries(env) as Labels);
  }
  for (const { name, host } of view.inspected)
    if (host.proxy?.['kube-apiserver']) found.set(name, host.proxy['kube-apiserver']);
  return found;
}

export function* proxies(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    const { name, host } = machine;
    const server = parseUrl(host.kubelet?.server) ?? view.facts.endpoint;
    const settings = machine.role === 'etcd' ? undefined : proxied(host.proxy?.kubelet, server);
    if (!settings) continue;
    const calls = journalOf(view, machine, 'kubelet', 60).filter(({ message }) =>
      message.includes(`${server?.host}:${server?.port}`),
    );
    const line = lastMatch(calls, /proxyconnect|": (Service Unavailable|[\w ]*Gateway|Forbidden)/);
    const failing = !!line && !view.ranProbe(name) && (view.heartbeatAge(name) ?? Infinity) > 10;
    yield onMachine(name, 'NO_PROXY_MISSING', {
      summary: (where) =>
        `The kubelet on ${where} sends its API calls to an HTTP proxy, because NO_PROXY lacks ${server?.host}.`,
      evidence: [quote(`${name}: kubelet environment`, settings), quote(`${name}: kubelet`, line)],
      fix: FIX,
      breaks: [`uplink/${name}`, `downlink/${name}`],
      suspect: !line || view.ranProbe(name),
      permanent: failing,
    });
  }
  const services = hooksOf(view).flatMap(({ config: { service } }) => service ?? []);
  for (const [node, env] of apiServerEnvironments(view)) {
    for (const { name, namespace, port = 443 } of services) {
      const settings = proxied(env, { host: `${name}.${namespace}.svc`, port });
      if (!settings) continue;
      yield onMachine(node, 'NO_PROXY_MISSING', {
        summary: (where) =>
          `The API server on ${where} sends its webhook calls to an HTTP proxy, because NO_PROXY lacks .svc.`,
        evidence: [quote(`${node}: kube-apiserver environment`, settings)],
        fix: FIX,
        breaks: [`proxied/${namespace}/${name}`],
        suspect: true,
      });
    }
  }
}
