import type { Subject } from '../../model/finding.ts';
import { few } from '../../util/words.ts';
import type { ApiWebhook, WebhookClientConfig } from '../snapshot.ts';
import { type View, withoutProof } from './view.ts';
import { unique } from './words.ts';

/** An admission or conversion webhook. */
export interface Hook {
  readonly name: string;
  readonly owner: Subject;
  readonly config: WebhookClientConfig;
  readonly timeoutSeconds: number;
  readonly failsOpen: boolean;
  /** What its failure does to users. */
  readonly effect: string;
}

const COMPOUND_KINDS = [
  'ConfigMaps',
  'ServiceAccounts',
  'DaemonSets',
  'StatefulSets',
  'ReplicaSets',
  'CronJobs',
  'PersistentVolumeClaims',
  'NetworkPolicies',
];

export const calledWebhook = (message: string): string | undefined =>
  /failed calling webhook \\?"([^"\\]+)/i.exec(message)?.[1];

export function hooksOf({ api }: View): Hook[] {
  const definitions = api.customResourceDefinitions ?? [];
  const kinds = new Map([
    ...COMPOUND_KINDS.map((kind) => [kind.toLowerCase(), kind] as const),
    ...definitions.flatMap(({ spec }) => (spec?.names ? [[spec.names.plural, pluralOf(spec.names)] as const] : [])),
  ]);
  const covered = ({ rules = [] }: ApiWebhook): string => {
    const resources = unique(
      rules.flatMap(({ resources: names = [] }) => names.map((name) => name.replace(/\/.*/, ''))),
    );
    if (resources.length === 0 || resources.includes('*')) return 'the requests that it reviews';
    return few(resources.map((name) => kinds.get(name) ?? name.charAt(0).toUpperCase() + name.slice(1)));
  };
  const admission = (kind: string, list: typeof api.validatingWebhooks): Hook[] =>
    withoutProof(list).flatMap(({ metadata, webhooks = [] }) =>
      webhooks.map((webhook) => ({
        name: webhook.name,
        owner: { kind, name: metadata.name },
        config: webhook.clientConfig,
        timeoutSeconds: webhook.timeoutSeconds ?? 10,
        failsOpen: webhook.failurePolicy === 'Ignore',
        effect: `${covered(webhook)} ${webhook.failurePolicy === 'Ignore' ? 'pass unchecked' : 'are refused'}`,
      })),
    );
  const conversion = definitions.flatMap(({ metadata: { name }, spec }): Hook[] => {
    const config = spec?.conversion?.strategy === 'Webhook' ? spec.conversion.webhook?.clientConfig : undefined;
    const effect = `${spec?.names ? pluralOf(spec.names) : name} cannot be read or written`;
    return config
      ? [
          {
            name,
            owner: { kind: 'CustomResourceDefinition', name },
            config,
            timeoutSeconds: 30,
            failsOpen: false,
            effect,
          },
        ]
      : [];
  });
  return [
    ...admission('MutatingWebhookConfiguration', api.mutatingWebhooks),
    ...admission('ValidatingWebhookConfiguration', api.validatingWebhooks),
    ...conversion,
  ];
}

/** The plural, in the capitals of the kind. */
function pluralOf({ kind, plural }: { kind: string; plural: string }): string {
  return [...plural].map((letter, at) => (kind[at]?.toLowerCase() === letter ? kind[at] : letter)).join('');
}
