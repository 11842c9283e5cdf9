import { isCidr, networkOf, prefixOf } from '../../util/cidr.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Reading } from './platform.ts';
import { loseSlip, oneOf } from './rules.ts';

const DEFAULT_NODE_MASK = 24;

function rangeOf(field: Field): string | undefined {
  const [first, second] = field.items();
  const text = first?.text();
  if (text === undefined) field.refuse('is not specified or is empty', 'Give one CIDR block, as in [10.244.0.0/16].');
  else if (second) field.refuse('has several CIDR blocks, but only one is supported', 'Keep one.');
  else if (!isCidr(text))
    first?.refuse('is an invalid CIDR block', 'Write an address and a prefix length, as in 10.244.0.0/16.');
  else {
    if (networkOf(text) !== text) first?.note(`is read as ${networkOf(text)}, the start of its range`, 'Write that.');
    return networkOf(text);
  }
  return undefined;
}

function checkNodeMask(network: Field, pods: string): void {
  const field = network.at('nodes.cidrMaskSize');
  const mask = field.integer() ?? DEFAULT_NODE_MASK;
  const bits = mask - prefixOf(pods);
  if (bits >= 1 && bits <= 16) return;
  const says = `gives each node a /${mask} of a pod range of /${prefixOf(pods)}, but a node's mask must be 1 to 16 bits longer`;
  field.or(network.at('pods.cidrBlocks')).refuse(says, 'Change the pod range, or nodes.cidrMaskSize.');
}

function pluginOf(network: Field, provider: Reading['provider']): Draft {
  const [old, config] = [network.get('cni'), network.get('cniConfig')];
  const chosen = ['cilium', 'kindnetd'].filter((key) => config.get(key).present);
  const field = config.present ? config : old;
  const name = config.present ? chosen[0] : oneOf(old, ['cilium', 'cilium-enterprise', 'kindnetd']);
  if (old.filled && config.present) old.refuse('and cniConfig are both set', 'Keep only cniConfig.');
  else if (chosen.length > 1) config.refuse('cannot name more than one CNI plugin', 'Keep one.');
  else if (!old.filled && !name) {
    config.refuse(
      'names no CNI plugin, and cni is not set either',
      'Write cniConfig: {cilium: {}}, with the empty braces.',
    );
  } else if (name === 'kindnetd' && provider && provider !== 'docker') {
    field.refuse('is kindnetd, which is only supported on Docker', 'Use cilium.');
  }
  if (name === 'cilium-enterprise')
    old.note('becomes the open-source Cilium', 'To bring your own, add --network-plugin none.');
  // The kindnetd of EKS Anywhere enforces no policies, so the builtin network is its equal.
  return field.as(name === 'kindnetd' ? 'builtin' : 'cilium');
}

/** Undefined for `always`, since EKS Anywhere adds policies under it without which no cluster comes up. */
function enforcement(field: Field): Draft {
  if (field.peek() !== 'always') return field;
  const why = "under `always` the cluster's own pods are cut off until policies allow them, so Slipway uses `default`";
  field.lose('security', why, 'Deny by default with a NetworkPolicy in each namespace.');
  return undefined;
}

function helmValue(field: Field): Draft {
  const below = field.path.slice(field.path.indexOf('helmValues') + 1).join('.');
  if (below === 'policyEnforcementMode') return enforcement(field);
  if (field.node?.kind === 'scalar' && /(tls|\bca)\b.*\.key$|(password|token)$/i.test(below)) {
    field.lose(
      'security',
      'it is a secret, which a spec may not hold',
      "Put it into a Secret, and name that in the chart's values.",
    );
    return undefined;
  }
  if (field.node?.kind === 'map')
    return Object.fromEntries(field.entries().map(([key, each]) => [key, helmValue(each)]));
  // A null or an empty value means something to Helm.
  return field.node?.kind === 'list' ? field.items().map(helmValue) : ((field.value() as Draft) ?? null);
}

function ciliumValues(cilium: Field): Draft {
  const mode = cilium.get('policyEnforcementMode');
  oneOf(mode, ['default', 'always', 'never']);
  const isDirect = oneOf(cilium.get('routingMode'), ['overlay', 'direct']) === 'direct';
  const [ipv4, ipv6] = [cilium.get('ipv4NativeRoutingCIDR'), cilium.get('ipv6NativeRoutingCIDR')];
  if (isDirect && !ipv4.filled)
    ipv4.refuse('must be set when routingMode is direct', 'Write the range that needs no masquerading.');
  if (cilium.get('skipUpgrade').boolean()) {
    if (mode.filled) mode.refuse('must be empty when skipUpgrade is true', 'Remove one of the two.');
    const fix = 'If you run a pod network of your own, add --network-plugin none.';
    cilium.get('skipUpgrade').lose('shape', 'Slipway would install Cilium and keep it up to date', fix);
  }
  const helm = cilium.get('helmValues');
  if (helm.present) {
    for (const [, field] of cilium.entries().filter(([key]) => !/^(helmValues|skipUpgrade)$/i.test(key))) {
      field.lose('minor', 'helmValues takes its place, as in EKS Anywhere', 'Say it in helmValues.');
    }
    return helm.as(helmValue(helm));
  }
  const [exclusive, interfaces] = [
    cilium.get('cniExclusive').boolean(),
    cilium.get('egressMasqueradeInterfaces').text(),
  ];
  if (!isDirect)
    for (const field of [ipv4, ipv6]) field.lose('minor', 'it counts only with routingMode: direct', 'Remove it.');
  return unlessEmpty({
    policyEnforcementMode: mode.filled ? enforcement(mode) : undefined,
    egressMasqueradeInterfaces: interfaces,
    cni: exclusive === undefined ? undefined : { exclusive },
    ...(isDirect && {
      routingMode: 'native',
      autoDirectNodeRoutes: true,
      ipv4NativeRoutingCIDR: ipv4,
      ipv6NativeRoutingCIDR: ipv6,
    }),
  });
}

export function readNetwork({ spec, provider }: Reading): { network: Draft; addons: Draft } {
  const network = spec.get('clusterNetwork');
  const [pods, services] = [network.at('pods.cidrBlocks'), network.at('services.cidrBlocks')];
  const podRange = rangeOf(pods);
  if (podRange) checkNodeMask(network, podRange);
  loseSlip(network.get('node'), 'Did you mean "nodes"?');
  const cilium = network.at('cniConfig.cilium');
  const values = ciliumValues(cilium);
  return {
    network: {
      plugin: pluginOf(network, provider),
      pods: pods.as([podRange]),
      services: services.as([rangeOf(services)]),
    },
    addons: values && [cilium.as({ name: 'cilium', values })],
  };
}
