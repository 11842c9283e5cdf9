import { few, plural } from '../../util/words.ts';
import type { ApiPod, Probe } from '../snapshot.ts';
import type { Code } from './codes.ts';
import { about, API, type Details, type Fault, type Part, quote, stack } from './fault.ts';
import { namesAddress, namesPort, ruleOn } from './firewall.ts';
import { type Hook, hooksOf } from './hooks.ts';
import { lastMatch, tellingLine } from './log-lines.ts';
import { linesOf } from './logs.ts';
import { describeProbe } from './paths.ts';
import { declaredPorts } from './services.ts';
import { isReady, type View } from './view.ts';
import { type Signs, signsOf } from './webhook-signs.ts';
import { inSeconds, keyOf, saying, unique } from './words.ts';

/** A server that does not listen after this long is taken never to. */
const STARTING_SECONDS = 60;
const LATE = /deadline exceeded|Client\.Timeout|timeout|timed out|in the time allotted/i;
const NO_PATH =
  /dial tcp.*(i\/o timeout|no route to host|unreachable)|while waiting for connection|TLS handshake timeout/;

type Verdict = Details & { readonly code: Code };

interface Case extends Signs {
  readonly view: View;
  readonly hook: Hook;
  readonly said: string;
  readonly pod: ApiPod | undefined;
  readonly target: number | undefined;
  /** `The webhook NAME (Service NAMESPACE/NAME)`. */
  readonly who: string;
}

const ok = ({ outcome }: Probe): boolean => outcome === 'ok';
const probed = (probes: readonly Probe[]): Fault['evidence'] =>
  probes.slice(0, 3).map((probe) => quote('probe', describeProbe(probe)));

function certificate({ hook, said, probes, who }: Case): Verdict | undefined {
  const handshake = probes.find(({ outcome }) => outcome === 'untrusted');
  const bundle = hook.config.caBundle;
  const placeholder = bundle !== undefined && bundle.length < 16;
  const text = /x509|root certificates|tls: /.test(said) ? said : (handshake?.detail ?? (handshake && 'x509'));
  if (!text) return undefined;
  const evidence = [handshake && quote('probe', describeProbe(handshake))];
  if (
    /expired|not yet valid|is valid for|not valid for|altnames|doesn't contain any IP|legacy Common Name/i.test(text)
  ) {
    const what = /expired|not yet valid/i.test(text) ? 'is outside its dates' : 'is for another name';
    return {
      code: 'WEBHOOK_CERTIFICATE_INVALID',
      summary: `${who} serves a certificate that ${what}.`,
      evidence,
      fix: "Issue its certificate again, for the Service's name, and restart its pods.",
    };
  }
  const state = !bundle ? 'is empty' : placeholder ? 'is a placeholder' : 'is not the CA that signed its certificate';
  return {
    code: 'WEBHOOK_WRONG_CA',
    summary: `${who} is reached but not trusted: its caBundle ${state}.`,
    evidence,
    fix: `Repair the CA injection, or set the right caBundle on ${hook.owner.kind} ${hook.owner.name}.`,
  };
}

/** The pod is Ready, and nothing listens on the port that its Service sends to. */
function refusal({ view, said, probes, pod, target, who }: Case): Verdict | undefined {
  const direct = probes.filter(({ kind }) => kind === 'webhook-pod');
  const refused =
    direct.length > 0
      ? direct.some(({ outcome }) => outcome === 'refused') && !direct.some(ok)
      : /connection refused/.test(said);
  if (!pod || !refused) return undefined;
  const line = lastMatch(linesOf(view, view.logsOf(pod.metadata)), /(listen|serving).*\b\d{2,5}\b/i);
  const seen = direct.find(({ listening }) => listening)?.listening;
  const logged = Number(line?.match(/\b\d{2,5}\b/g)?.at(-1));
  const declared = declaredPorts(pod).map(({ containerPort }) => containerPort);
  const others = seen ?? (logged ? [logged] : declared);
  const running = view.age(pod.status?.containerStatuses?.[0]?.state?.running?.startedAt);
  const elsewhere =
    target !== undefined &&
    others.length > 0 &&
    !others.includes(target) &&
    !(declared.includes(target) && others.length > 1 && running < STARTING_SECONDS);
  const evidence = [...probed(direct.slice(0, 1)), quote('log', line)];
  if (elsewhere || running > STARTING_SECONDS) {
    return {
      code: 'WEBHOOK_WRONG_PORT',
      summary: `${who} is sent to port ${target}, but its pod ${elsewhere ? `listens on ${few(others.map(String))}` : 'does not listen there'}.`,
      confidence: elsewhere ? 'high' : 'medium',
      evidence,
      fix: "Make the Service's targetPort and the port of the webhook's server agree.",
      needs: [`pod/${keyOf(pod.metadata)}`, ...(direct.length > 0 ? [] : (['proxy/*'] as const))],
    };
  }
  return {
    code: 'WEBHOOK_NOT_READY',
    summary: `${who} does not listen yet: its pod started ${inSeconds(running)} ago, and counts as Ready.`,
    confidence: 'medium',
    evidence,
    fix: 'Wait, and give the pod a readiness probe on the port of the webhook.',
    needs: [`pod/${keyOf(pod.metadata)}`],
  };
}

function brokenPath({ view, hook, said, probes, failures, answered, pod, target, who }: Case): Verdict | undefined {
  const node = pod?.spec.nodeName ?? '';
  const failing = (kind: Probe['kind']): Probe[] => probes.filter((probe) => probe.kind === kind && !ok(probe));
  const [toPod, toService, stalled] = [
    failing('webhook-pod'),
    failing('webhook-service'),
    failing('webhook-tls').filter(({ outcome }) => outcome === 'timeout'),
  ];
  const hops = toPod.length > 0 ? toPod : toService.length > 0 ? toService : stalled;
  const partial = answered.length > 0 && LATE.test(said) && probes.length === 0;
  if (hops.length === 0 && !(probes.length === 0 && NO_PATH.test(said)) && !partial) return undefined;

  const sources = unique(hops.length > 0 ? hops.map(({ from }) => from) : failures.flatMap(({ from }) => from ?? []));
  const remote = sources.filter((from) => from !== node);
  const from = few(remote.length > 0 ? remote : sources) || 'the API servers';
  const home = probes.find((probe) => probe.kind === 'webhook-pod' && probe.from === node && ok(probe));
  const address = hops[0]?.address ?? pod?.status?.podIP;
  const where = pod ? `its pod ${pod.status?.podIP} on ${node}` : (hook.config.url ?? 'it');
  const hop =
    hops === toService
      ? `${from} can reach ${where}, but not its Service address ${address}`
      : hops === stalled && hops.length > 0
        ? `${from} can connect to ${where}, but the TLS handshake stalls, as when large packets are lost`
        : `traffic from ${from} does not reach ${where}${home ? ', though it answers on its own node' : ''}`;
  const ends = [...sources.slice(0, 5), node];
  const rules = ends.map((end) =>
    ruleOn(view, end, (rule) => namesAddress(rule, address) || namesPort(rule, target ?? 0)),
  );
  const parts = (kind: 'traffic' | 'proxy' | 'filter'): Part[] => ends.map((end) => `${kind}/${end}` as const);
  return {
    code: 'WEBHOOK_PATH_BROKEN',
    summary: `${who} cannot be called: ${hop}.`,
    confidence: hops.length > 0 ? 'high' : 'medium',
    evidence: [rules.find(Boolean), ...probed([...hops.slice(0, 2), ...(home ? [home] : [])])],
    fix:
      hops === toService
        ? `Check kube-proxy and the firewall on ${from}.`
        : `Repair that hop: check firewalls, routes and NetworkPolicies between ${from} and ${node || 'it'}, and the tunnel offload of their network cards.`,
    needs: [
      ...stack(node, 'machine'),
      ...(hops === toPod ? [] : parts('proxy')),
      ...parts('traffic'),
      ...(rules.some(Boolean) ? [] : [`policy/${pod?.metadata.namespace}` as const, ...parts('filter')]),
    ],
  };
}

function slowness({ view, hook, said, probes, pod, who }: Case): Verdict | undefined {
  if (!LATE.test(said)) return undefined;
  const handshake = probes.find((probe) => probe.kind === 'webhook-tls' && ok(probe));
  const calls = view.snapshot.apiServers
    ?.flatMap(({ webhookCalls = [] }) => webhookCalls)
    .find(({ name }) => name === hook.name);
  const node = pod?.spec.nodeName ?? '';
  const open = hook.failsOpen ? ' Its failurePolicy is Ignore, so requests are slow and then pass unchecked.' : '';
  return {
    code: 'WEBHOOK_SLOW',
    summary: `${who} ${handshake ? 'is reached at once, but answers' : 'answers'} later than its timeout of ${hook.timeoutSeconds} s${handshake ? '' : ', or is not reached'}.${open}`,
    confidence: handshake ? 'high' : 'low',
    evidence: [
      ...probed(handshake ? [handshake] : []),
      calls?.count
        ? quote(
            'API server metrics',
            `${plural(calls.count, 'call')} took ${(calls.totalSeconds / calls.count).toFixed(1)} s on average`,
          )
        : undefined,
    ],
    fix: 'Give the webhook more resources, narrow its rules, and exempt the system namespaces.',
    needs: handshake
      ? []
      : [
          ...stack(node, 'machine'),
          `silent/${node}`,
          'traffic/*',
          'proxy/*',
          `policy/${pod?.metadata.namespace}`,
          'filter/*',
        ],
  };
}

function otherwise({ view, said, pod, who }: Case): Verdict {
  const line = pod && tellingLine(linesOf(view, view.logsOf(pod.metadata)));
  return {
    code: 'WEBHOOK_FAILING',
    summary: `${who} fails${saying(said.replace(/^API server on \S+ -> (Service )?\S+: |; pod .*$/g, ''))}`,
    confidence: 'medium',
    evidence: [quote('log', line)],
    fix: "Check the webhook's path and its server's log. If it is no longer wanted, delete its configuration.",
    needs: API,
  };
}

function judge(view: View, hook: Hook, signs: Signs): Verdict | undefined {
  const reference = hook.config.service;
  const key = reference && keyOf(reference);
  const service = key ? view.services.get(key) : undefined;
  const who = `The webhook ${hook.name} (${key ? `Service ${key}` : hook.config.url})`;
  const said = signs.failures[0]?.text ?? '';
  if (signs.answered.length > 0 && !said) return undefined;
  if (key && view.hasAll('services') && !service) {
    return {
      code: 'SERVICE_MISSING',
      summary: `The webhook ${hook.name} calls the Service ${key}, which does not exist.`,
      evidence: [quote('API', `there is no Service ${key}`)],
      fix: `Install the webhook's server again, or delete ${hook.owner.kind} ${hook.owner.name} if it was left behind.`,
    };
  }
  const pods = view.backendsOf(service);
  const pod =
    pods?.find((each) => keyOf(each.metadata) === signs.probes.find((probe) => probe.pod && !ok(probe))?.pod) ??
    pods?.find(isReady);
  if ((pods && !pod) || /no endpoints available/.test(said)) {
    return {
      code: 'WEBHOOK_NOT_READY',
      summary: `${who} has no Ready pod.`,
      evidence: [quote(`Service ${key}`, 'no endpoints')],
      fix: "Bring the webhook's pods up.",
      needs: [`service/${key}`, `target/${key}`],
    };
  }
  const port = service?.spec.ports?.find((each) => each.port === (reference?.port ?? 443));
  if (service?.spec.ports && !port && service.spec.type !== 'ExternalName') {
    return {
      code: 'WEBHOOK_WRONG_PORT',
      summary: `${who} is called on port ${reference?.port ?? 443}, which the Service does not have.`,
      evidence: [quote(`Service ${key}`, `ports ${service.spec.ports.map((each) => each.port).join(', ')}`)],
      fix: `Correct the port in ${hook.owner.kind} ${hook.owner.name}, or in the Service.`,
    };
  }
  const wanted = port?.targetPort ?? port?.port;
  const target =
    typeof wanted === 'string' ? pod && declaredPorts(pod).find(({ name }) => name === wanted)?.containerPort : wanted;
  const placeholder = hook.config.caBundle === 'Cg==' ? 'x509: the caBundle holds no certificate' : '';
  if (!said && !placeholder && signs.probes.every(ok)) return undefined;
  const whole: Case = { ...signs, view, hook, said: said || placeholder, pod, target, who };
  return (
    certificate(whole) ??
    refusal(whole) ??
    brokenPath(whole) ??
    slowness(whole) ??
    (said ? otherwise(whole) : undefined)
  );
}

export function* webhooks(view: View): Iterable<Fault> {
  const signsFor = signsOf(view);
  for (const hook of hooksOf(view)) {
    const signs = signsFor(hook);
    const verdict = judge(view, hook, signs);
    if (!verdict) continue;
    const { code, evidence, needs = [], ...details } = verdict;
    const [failure] = signs.failures;
    const { service, url } = hook.config;
    const server = service ? keyOf(service) : url;
    // With its pod down, the rest of the way does not matter.
    const proxied: Part[] = code === 'WEBHOOK_NOT_READY' || code === 'SERVICE_MISSING' ? [] : [`proxied/${server}`];
    yield about(hook.owner, code, {
      ...details,
      group: server,
      evidence: [...evidence, failure && quote(failure.source, failure.text)],
      breaks: [`webhook/${hook.name}`],
      needs: [...proxied, ...needs],
      effect: hook.effect,
      consequence: hook.effect,
    });
  }
}
