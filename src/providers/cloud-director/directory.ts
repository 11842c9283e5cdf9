import { notFound } from '../../guest/names.ts';
import { groupsOf } from '../../spec/groups.ts';
import { Once } from '../../util/once.ts';
import type { ProviderContext } from '../provider.ts';
import type { Api, QueryRecord } from './api.ts';
import { failure, FIELD, placeOf, settingsOf } from './settings.ts';
import { all, attribute, type Element } from './xml.ts';

export interface Reference {
  readonly id: string;
  readonly name?: string;
}

export interface Span {
  readonly startAddress: string;
  readonly endAddress: string;
}

export interface Subnet {
  readonly gateway: string;
  readonly prefixLength: number;
  readonly dnsServer1?: string | null;
  readonly dnsServer2?: string | null;
  readonly ipRanges?: { readonly values?: readonly Span[] | null } | null;
}

export interface OrgNetwork {
  readonly id: string;
  readonly name: string;
  readonly href: string;
  readonly networkType: string;
  readonly orgVdcIsNsxTBacked?: boolean;
  readonly connection?: { readonly routerRef?: Reference } | null;
  readonly subnets: { readonly values: readonly Subnet[] };
  /** Of its static pools. */
  readonly totalIpCount?: number | null;
  readonly usedIpCount?: number | null;
}

export interface Policy extends Required<Reference> {
  readonly isSizingOnly: boolean;
  readonly cpuCount?: number | null;
  readonly coresPerSocket?: number | null;
  readonly memory?: number | null;
}

export interface Allocation {
  readonly ipAddress: string;
  readonly entityName?: string;
  readonly vAppName?: string;
}

export const spansOf = (subnet: Subnet | undefined): readonly Span[] => subnet?.ipRanges?.values ?? [];
export const cidrOf = ({ gateway, prefixLength }: Subnet): string => `${gateway}/${prefixLength}`;
export const uuidIn = (hrefOrUrn: string): string => hrefOrUrn.slice(-36);

/** What the organization has, by name. Each list is read once. */
export class Directory {
  readonly #api: Api;
  readonly #context: ProviderContext;
  readonly #vdcName: string | undefined;
  readonly #records = new Once<QueryRecord[]>();
  readonly #documents = new Once<Element>();
  readonly #networks = new Once<OrgNetwork>();
  readonly #policies = new Once<Policy[]>();

  /** `vdcName` stands in for the spec's. */
  constructor(api: Api, context: ProviderContext, vdcName?: string) {
    this.#api = api;
    this.#context = context;
    this.#vdcName = vdcName;
  }

  records(type: 'orgVdc' | 'catalog', signal: AbortSignal): Promise<QueryRecord[]> {
    return this.#records.get(type, () => this.#api.query(type, {}, signal));
  }

  /** Not kept, since an import adds to them. */
  templates(signal: AbortSignal, name?: string): Promise<QueryRecord[]> {
    return this.#api.query('vAppTemplate', name ? { name } : {}, signal);
  }

  document(href: string, signal: AbortSignal): Promise<Element> {
    return this.#documents.get(href, () => this.#api.xml(href, `show ${this.#api.url(href).pathname}`, signal));
  }

  async vdc(signal: AbortSignal): Promise<Element> {
    const name = this.#vdcName ?? placeOf(this.#context, 'vdc');
    const records = await this.records('orgVdc', signal);
    const href = records.find((each) => each.name === name)?.href;
    if (href) return this.document(href, signal);
    const candidates = records.map((each) => each.name ?? '');
    throw failure(
      notFound({ code: 'VDC_NOT_FOUND', what: 'virtual data center', name, field: `${FIELD}.vdc`, candidates }),
    );
  }

  async vdcHref(signal: AbortSignal): Promise<string> {
    return attribute(await this.vdc(signal), 'href');
  }

  profiles(signal: AbortSignal): Promise<QueryRecord[]> {
    const type = 'orgVdcStorageProfile';
    return this.#records.get(type, async () => this.#api.query(type, { vdc: await this.vdcHref(signal) }, signal));
  }

  policies(signal: AbortSignal): Promise<Policy[]> {
    return this.#policies.get('', async () => {
      const path = `/cloudapi/2.0.0/vdcs/${attribute(await this.vdc(signal), 'id')}/computePolicies`;
      return this.#api.list<Policy>(path, {}, 'list the compute policies', signal);
    });
  }

  /** The data center's own list also has the networks that a group of data centers shares with it. */
  async network(name: string, field: string, signal: AbortSignal): Promise<OrgNetwork> {
    const available = all(await this.vdc(signal), 'AvailableNetworks/Network').map(({ attributes }) => attributes);
    const href = available.find((each) => each.name === name || uuidIn(each.href ?? '') === uuidIn(name))?.href;
    if (!href) {
      const candidates = available.map((each) => each.name ?? '');
      throw failure(notFound({ code: 'NETWORK_NOT_FOUND', what: 'network', name, field, candidates }));
    }
    return this.#networks.get(href, async () => {
      const path = `/cloudapi/1.0.0/orgVdcNetworks/urn:vcloud:network:${uuidIn(href)}`;
      return { ...(await this.#api.json<OrgNetwork>(path, `show the network ${name}`, signal)), href };
    });
  }

  /** Where the endpoint is: on the control planes' first network. With hosts for those, on the one that is named. */
  clusterNetwork(signal: AbortSignal): Promise<OrgNetwork> {
    const { spec } = this.#context.cluster;
    const groups = groupsOf(spec).slice(
      0,
      spec.controlPlane.hosts && !settingsOf(this.#context).network ? undefined : 1,
    );
    for (const { name: owner, group } of groups) {
      const name = group.machine.networks?.[0]?.name;
      if (name) return this.network(name, `machine.networks of ${owner}`, signal);
    }
    return this.defaultNetwork(signal);
  }

  async defaultNetwork(signal: AbortSignal): Promise<OrgNetwork> {
    const names = all(await this.vdc(signal), 'AvailableNetworks/Network').map((each) => attribute(each, 'name'));
    const named = settingsOf(this.#context).network ?? this.#context.recall('place/network');
    const chosen = named ?? (names.length === 1 ? names[0] : undefined);
    if (chosen) return this.network(chosen, `${FIELD}.network`, signal);
    throw failure({
      ...notFound({ code: 'PROVIDER_SETTING_MISSING', what: 'network', name: '', field: '', candidates: names }),
      message: `${FIELD}.network is not set.`,
    });
  }

  allocations({ id, name }: OrgNetwork, signal: AbortSignal): Promise<Allocation[]> {
    const path = `/cloudapi/1.0.0/orgVdcNetworks/${id}/allocatedIpAddresses`;
    return this.#api.list(path, {}, `list the addresses in use on ${name}`, signal);
  }
}
