import { isLoopback } from '../../checks/no-proxy.ts';
import { isAddress } from '../../util/cidr.ts';
import { few } from '../../util/words.ts';
import { about, CONTROLLERS, type Fault, onMachine, quote } from './fault.ts';
import { namesPort, ruleOn } from './firewall.ts';

import { recentLines } from './logs.ts';
import { describeProbe } from './paths.ts';
import type { View } from './view.ts';
import { groupBy } from './words.ts';

export const LOOP_FIX =
  "Point the kubelet's resolvConf at a file with real name servers, and create the CoreDNS pods again. Removing the loop plugin only hides it.";
const COREFILE = { kind: 'ConfigMap', namespace: 'kube-system', name: 'coredns' };

export function* resolvers(view: View): Iterable<Fault> {
  const probes = groupBy(view.probes.get('dns'), ({ from }) => from);
  const servers = view.select('kube-system', { matchLabels: { 'k8s-app': 'kube-dns' } });
  const serving = new Set(servers.map(({ spec }) => spec.nodeName));
  const forwards = /resolv\.conf/.test(view.configMap('coredns')?.Corefile ?? 'resolv.conf');
  for (const machine of view.inspected) {
    const { name, host, role } = machine;
    if (!host.resolver || role === 'etcd' || view.isBeingSetUp(machine)) continue;
    const { path, nameservers } = host.resolver;
    const loopback = nameservers.find(isLoopback);
    const tried = probes.get(name) ?? [];
    if (loopback && forwards) {
      yield onMachine(name, 'RESOLVER_LOOPBACK', {
        summary: (where) =>
          `${path} on ${where} names the loopback address ${loopback}, so CoreDNS forwards queries to itself.`,
        evidence: [quote(`${name}: ${path}`, `nameserver ${loopback}`)],
        fix: LOOP_FIX,
        breaks: [`resolver/${name}`],
        // Docker's own resolver is reached through an address translation, which kind-like nodes rewrite.
        suspect: !serving.has(name) || loopback === '127.0.0.11',
      });
    } else if (tried.length > 0 && tried.every(({ outcome }) => outcome === 'timeout' || outcome === 'refused')) {
      yield onMachine(name, 'RESOLVER_DEAD', {
        summary: (where) =>
          `On ${where}, no name server in ${path} answers (${few(nameservers)}), so names outside the cluster do not resolve.`,
        evidence: [
          ...tried.map((probe) => quote('probe', describeProbe(probe))),
          ruleOn(view, name, (rule) => namesPort(rule, 53)),
        ],
        fix: `Repair that server, or name a working one in ${path} and create the CoreDNS pods again.`,
        breaks: [`resolver/${name}`],
        needs: [`machine/${name}`, `route/${name}`],
        compare: true,
      });
    }
  }
}

export function* clusterDns(view: View): Iterable<Fault> {
  const corefile = view.configMap('coredns')?.Corefile?.replace(/#.*/g, '');
  const domain = view.facts.dnsDomain;
  const zones = /^\s*kubernetes\b(.*)/m.exec(corefile ?? '')?.[1];
  if (
    corefile &&
    !/^\s*import /m.test(corefile) &&
    (zones === undefined || (domain && /\w/.test(zones) && !zones.includes(domain)))
  ) {
    yield about(COREFILE, 'DNS_MISCONFIGURED', {
      summary: `CoreDNS's Corefile does not serve ${domain ?? "the cluster's domain"} from the kubernetes plugin, so Service names do not resolve.`,
      evidence: [quote('Corefile', corefile)],
      fix: `Put \`kubernetes ${domain ?? 'cluster.local'} in-addr.arpa ip6.arpa\` back into ConfigMap kube-system/coredns.`,
      breaks: ['dns'],
    });
  }
  const upstreams = [...(corefile ?? '').matchAll(/^\s*forward \S+ ([^{\n]+)/gm)].flatMap(([, list = '']) =>
    list.trim().split(/\s+/),
  );
  const pods = view.select('kube-system', { matchLabels: { 'k8s-app': 'kube-dns' } }).slice(0, 5);
  const lines = pods.flatMap(({ metadata }) => recentLines(view, view.logsOf(metadata), 60));
  for (const upstream of upstreams.map((each) => each.replace(/:53$/, '')).filter(isAddress)) {
    const errors = lines
      .map(({ message }) => message)
      .filter((text) => text.includes(`${upstream}:53`) && /timeout|refused|unreachable/.test(text));
    const line = errors.at(-1);
    // A busy server loses a query now and then. HINFO is the one that CoreDNS sends when it starts.
    const names = new Set(errors.map((text) => /errors: \d+ (\S+)/.exec(text)?.[1]));
    if (!line) continue;
    yield about(COREFILE, 'RESOLVER_DEAD', {
      summary: `CoreDNS forwards to ${upstream}, which does not answer.`,
      confidence: 'medium',
      evidence: [quote('log', line)],
      fix: 'Repair that server, or correct the forward line in ConfigMap kube-system/coredns.',
      breaks: ['resolver/*'],
      suspect: names.size < 5 && !errors.some((text) => text.includes('HINFO')),
    });
  }

  const service = view.services.get('kube-system/kube-dns');
  const address = service?.spec.clusterIP;
  if (view.hasAll('services') && !service) {
    yield about({ kind: 'Service', namespace: 'kube-system', name: 'kube-dns' }, 'SERVICE_MISSING', {
      summary: 'The Service kube-system/kube-dns, which pods ask for names, does not exist.',
      evidence: [quote('API', 'kube-system has no Service kube-dns')],
      fix: 'Create it again with its old address: `kubeadm init phase addon coredns` does so.',
      breaks: ['dns'],
      suspect: view.changing || view.snapshot.origin !== 'slipway',
    });
  }
  const deployment = view.workloads.get('Deployment/kube-system/coredns');
  if (
    deployment?.spec?.replicas === 0 ||
    (!deployment && service && view.hasAll('deployments') && view.backendsOf(service)?.length === 0)
  ) {
    yield about({ kind: 'Deployment', namespace: 'kube-system', name: 'coredns' }, 'SYSTEM_POD_MISSING', {
      summary: `The Deployment kube-system/coredns ${deployment ? 'is scaled to 0' : 'does not exist'}, so nothing answers for cluster DNS.`,
      evidence: [quote('Deployment coredns', deployment ? 'spec.replicas is 0' : 'not found')],
      fix: deployment
        ? 'Run `kubectl -n kube-system scale deployment coredns --replicas=2`.'
        : 'Install CoreDNS again.',
      breaks: ['dns', 'workload/kube-system/coredns', 'service/kube-system/kube-dns'],
      needs: deployment ? [] : CONTROLLERS,
      suspect: view.changing || !!view.backendsOf(service)?.length,
    });
  }
  for (const { name, host } of address ? view.inspected : []) {
    const given = Object.entries(host.kubelet?.config ?? {}).flatMap(([key, value]) =>
      key.startsWith('clusterDNS') ? value : [],
    );
    const told = host.kubelet?.flags?.['cluster-dns'] ?? given.join(',');
    // A node-local cache listens on a link-local address.
    if (!told || told.split(/[^\w.:]+/).includes(address ?? '') || told.includes('169.254.')) continue;
    yield onMachine(name, 'DNS_MISCONFIGURED', {
      summary: (where) =>
        `The kubelet on ${where} gives pods the name server ${told}, but cluster DNS is at ${address}.`,
      evidence: [quote(`${name}: kubelet`, `clusterDNS: ${told}`)],
      fix: `Set clusterDNS to ${address} in /var/lib/kubelet/config.yaml, restart the kubelet, and create its pods again.`,
      breaks: [`resolver/${name}`],
      suspect: view.serviceAt.has(told),
    });
  }
}
