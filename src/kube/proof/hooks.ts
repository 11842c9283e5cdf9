import type { Named } from '../objects.ts';
import { ADMISSION, MUTATING, PROOF_LABEL } from './leftovers.ts';
import type { Run } from './run.ts';

export interface ServiceReference {
  readonly namespace: string;
  readonly name: string;
}

export interface Rule {
  readonly apiGroups?: readonly string[];
  readonly apiVersions?: readonly string[];
  readonly resources?: readonly string[];
  readonly operations?: readonly string[];
}

/** The object that declares a webhook or an aggregated API. */
export interface HookOwner {
  readonly kind:
    'MutatingWebhookConfiguration' | 'ValidatingWebhookConfiguration' | 'CustomResourceDefinition' | 'APIService';
  readonly name: string;
}

interface Webhook {
  readonly name: string;
  readonly clientConfig: { readonly service?: ServiceReference; readonly url?: string; readonly caBundle?: string };
  readonly timeoutSeconds?: number;
  readonly admissionReviewVersions?: readonly string[];
  readonly sideEffects?: string;
  readonly failurePolicy?: string;
  readonly rules?: readonly Rule[];
}

/** An admission or conversion webhook. */
export interface Hook extends Webhook {
  readonly owner: HookOwner;
  /** The name of its checks, without the machine. */
  readonly check: string;
  /** For a conversion webhook: lists that make the API server convert a stored object. */
  readonly conversions?: readonly string[];
}

interface Crd extends Named {
  readonly spec: {
    readonly group: string;
    readonly names: { readonly plural: string };
    readonly versions: readonly { readonly name: string; readonly served: boolean }[];
    readonly conversion?: { readonly webhook?: Pick<Webhook, 'clientConfig'> };
  };
}

export async function listHooks(run: Run): Promise<Hook[]> {
  const admission = async (kind: HookOwner['kind'], path: string): Promise<Hook[]> => {
    const all = await run.list<Named & { webhooks?: Webhook[] }>(`${path}?labelSelector=!${PROOF_LABEL}`);
    return all.flatMap(({ metadata: { name }, webhooks = [] }) =>
      webhooks.map((webhook) => ({ ...webhook, owner: { kind, name }, check: `webhook/${webhook.name}` })),
    );
  };
  const conversion = async (): Promise<Hook[]> => {
    const crds = await run.list<Crd>('/apis/apiextensions.k8s.io/v1/customresourcedefinitions');
    return crds.flatMap(({ metadata: { name }, spec }): Hook[] => {
      const clientConfig = spec.conversion?.webhook?.clientConfig;
      if (!clientConfig) return [];
      const conversions = spec.versions
        .filter(({ served }) => served)
        .map((version) => `/apis/${spec.group}/${version.name}/${spec.names.plural}?limit=1`);
      const owner = { kind: 'CustomResourceDefinition', name } as const;
      return [{ name, clientConfig, owner, check: `conversion-webhook/${name}`, conversions }];
    });
  };
  const lists = await Promise.all([
    admission('MutatingWebhookConfiguration', MUTATING),
    admission('ValidatingWebhookConfiguration', `${ADMISSION}/validatingwebhookconfigurations`),
    conversion(),
  ]);
  return lists.flat();
}

const has = (list: readonly string[] | undefined, ...wanted: string[]): boolean =>
  list?.some((item) => item === '*' || wanted.includes(item)) ?? false;

export const coversConfigMaps = ({ rules = [] }: Pick<Hook, 'rules'>): boolean =>
  rules.some(
    (rule) => has(rule.apiGroups, '') && has(rule.resources, 'configmaps', '*/*') && has(rule.operations, 'CREATE'),
  );

/** Resources whose creation the webhook asks to see, as far as its rules name them. */
export const createdResources = ({ rules = [] }: Pick<Hook, 'rules'>): { apiVersion: string; resource: string }[] =>
  rules.flatMap(({ apiGroups: [group] = [], apiVersions: [version] = [], resources = [], operations }) => {
    if (!has(operations, 'CREATE') || group === '*') return [];
    const apiVersion = [group, version === '*' ? 'v1' : version].filter(Boolean).join('/');
    return resources.filter((resource) => !/[*/]/.test(resource)).map((resource) => ({ apiVersion, resource }));
  });
