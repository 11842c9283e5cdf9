import { notFound } from '../../guest/names.ts';
import { refuseOnErrors } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { Once } from '../../util/once.ts';
import type { MachineRequest } from '../provider.ts';
import { tolerating } from './api/faults.ts';
import { pathOf } from './api/rest.ts';
import type { VCenter } from './api/vcenter.ts';
import type { Ref } from './api/xml.ts';
import { fieldOf } from './place.ts';
import { finding, SUBJECT } from './settings.ts';

const CATEGORY = 'cis/tagging/category';
const TAG = 'cis/tagging/tag';
const AT_ONCE = 8;

interface Named {
  readonly id: string;
  readonly name: string;
}

/**
 * The tags that a spec asks for, and the cluster's own. That one is for people and backup jobs: no decision rests on it,
 * so an account that may not make it goes without. Its category is the cluster's alone, and so can go with it.
 */
export class Tags {
  readonly #vcenter: VCenter;
  readonly #lists = new Once<Named[]>();
  readonly #own = new Once<string | undefined>();

  constructor(vcenter: VCenter) {
    this.#vcenter = vcenter;
  }

  /** The ids of the group's tags. */
  async resolve(request: MachineRequest, signal: AbortSignal): Promise<{ ids: string[]; findings: Finding[] }> {
    const field = fieldOf(request, 'tags');
    const [ids, findings]: [string[], Finding[]] = [[], []];
    for (const name of request.group.machine.tags ?? []) {
      const known = await (name.startsWith('urn:')
        ? this.#describe(TAG, [name], signal)
        : this.#lists.get(TAG, () => this.#all(TAG, signal)));
      const found = known.filter((tag) => tag.id === name || tag.name === name).map(({ id }) => id);
      ids.push(...found);
      if (found.length > 1) {
        const message = `"${name}", which ${field} names, is a tag in ${found.length} categories.`;
        findings.push(finding('VSPHERE_TAG_AMBIGUOUS', message, `Name one of: ${found.join(', ')}.`));
      } else if (found.length === 0) {
        const candidates = (await this.#lists.get(TAG, () => this.#all(TAG, signal))).map((tag) => tag.name);
        findings.push(
          notFound({ code: 'VSPHERE_TAG_NOT_FOUND', what: 'tag', name, field, candidates, subject: SUBJECT }),
        );
      }
    }
    return { ids, findings };
  }

  async attach(vm: Ref, request: MachineRequest, signal: AbortSignal): Promise<void> {
    const attach = (tag: string): Promise<unknown> => {
      const path = pathOf('cis/tagging/tag-association', tag, 'attach');
      const json = { object_id: { type: vm.type, id: vm.id } };
      return this.#vcenter.rest.call({ path, json, purpose: `tag ${request.name}`, repeatable: true }, signal);
    };
    const { ids, findings } = await this.resolve(request, signal);
    refuseOnErrors(findings);
    for (const id of ids) await attach(id);
    const own = await this.#own.get('', () => this.#ensureOwn(signal).catch(tolerating('unauthorized')));
    if (own) await attach(own).catch(tolerating('unauthorized'));
  }

  async removeOwn(signal: AbortSignal): Promise<Finding[]> {
    const id = await this.#findCategory(signal);
    if (!id) return [];
    const call = { path: pathOf(CATEGORY, id), method: 'DELETE', purpose: "remove the cluster's tag" };
    const removed = await this.#vcenter.rest
      .call(call, signal)
      .catch(tolerating('not_found'))
      .then(() => true, tolerating('unauthorized'));
    if (removed) return [];
    const message = `The tag category ${this.#categoryName} is kept, since the account may not delete it.`;
    return [finding('VSPHERE_TAG_KEPT', message, 'Delete it in the vSphere Client.', 'warning')];
  }

  get #categoryName(): string {
    return `slipway-${this.#vcenter.context.clusterId}`;
  }

  async #findCategory(signal: AbortSignal): Promise<string | undefined> {
    return (await this.#all(CATEGORY, signal)).find(({ name }) => name === this.#categoryName)?.id;
  }

  /** Names are unique, so a creation can be repeated, and one that is refused as a duplicate is looked up. */
  async #ensureOwn(signal: AbortSignal): Promise<string | undefined> {
    const { rest, context } = this.#vcenter;
    const { name } = context.cluster.metadata;
    const purpose = "make the cluster's tag";
    const create = (path: string, fields: object): Promise<string | undefined> => {
      const json = { create_spec: { description: `The Kubernetes cluster ${name}`, ...fields } };
      return rest.call<string>({ path, json, purpose, repeatable: true }, signal).catch(tolerating('already_exists'));
    };
    const kind = { name: this.#categoryName, cardinality: 'SINGLE', associable_types: ['VirtualMachine'] };
    const category = (await create(CATEGORY, kind)) ?? (await this.#findCategory(signal));
    if (!category) return undefined;
    const path = pathOf(TAG, category, 'list-tags-for-category');
    return (
      (await create(TAG, { name, category_id: category })) ??
      (await rest.list({ path, method: 'POST', purpose }, signal))[0]
    );
  }

  async #all(kind: string, signal: AbortSignal): Promise<Named[]> {
    return this.#describe(
      kind,
      await this.#vcenter.rest.list({ path: kind, purpose: 'list its tags' }, signal),
      signal,
    );
  }

  async #describe(kind: string, ids: readonly string[], signal: AbortSignal): Promise<Named[]> {
    const found = await mapLimit(ids, AT_ONCE, (id) =>
      this.#vcenter.rest
        .call<Named>({ path: pathOf(kind, id), purpose: 'show a tag' }, signal)
        .catch(tolerating('not_found', 'unauthorized')),
    );
    return found.filter((each) => each !== undefined);
  }
}
