import type { ApplyOptions, PlanRequest, PlanResult, Source, StoredSpec } from '../../server/api-types.ts';
import { button, checkbox, consent, labelled, loading, waiting } from '../controls.ts';
import { type Child, fill, h, on } from '../dom.ts';
import { folded, type Schema } from '../fields.ts';
import { count, providerTitle } from '../format.ts';
import { href, operate, type Page } from '../page.ts';
import { changeTable, empty, findingList, heading, link, problem, row, section } from '../parts.ts';
import { blankSpec, specForm } from './form.ts';
import { attachments, filePicker, importOptions, type Options } from './source.ts';

const PERMISSIONS: readonly (readonly [keyof ApplyOptions, string])[] = [
  ['dropGroups', 'Remove the worker groups that the spec no longer has'],
  ['pruneData', 'Remove the data of add-ons that the spec no longer has'],
  ['abandonUnreachable', 'Leave behind machines to be removed that cannot be reached'],
  ['allowRemovedApis', 'Upgrade although removed APIs are still in use'],
];

function planView(page: Page, request: PlanRequest, { name, exists, findings, changes, plan }: PlanResult): Child {
  if (plan === null) return section('This cannot be applied', findingList(findings));
  const disrupts = changes.some(({ disruption }) => disruption !== 'none');
  const text = !exists
    ? 'Create the cluster'
    : changes.length > 0
      ? `Apply ${count(changes.length, 'change')}`
      : 'Apply and verify';
  return section(
    `The plan for ${name}`,
    exists &&
      request.cluster === undefined &&
      h('p', { class: 'card finding warning' }, 'A cluster of this name exists. This plan changes it.'),
    findingList(findings),
    changes.length > 0 ? changeTable(changes) : empty('The cluster already matches this spec.'),
    consent(
      name ?? '',
      changes.some(({ disruption }) => disruption === 'data-loss'),
      button(text, () => operate(page, { kind: 'apply', ...request, plan }), disrupts ? 'danger' : 'primary'),
    ),
  );
}

/** A spec, as a form or as a file, and its plan. Any edit takes the plan away, so that only what is shown is applied. */
class Editor {
  readonly #page: Page;
  readonly #schema: Schema;
  readonly #name: string | undefined;
  readonly #files = new Map<string, string>();
  readonly #options: Options = {};
  readonly #permissions: Partial<Record<keyof ApplyOptions, boolean>> = {};
  readonly #modes = h('div', { class: 'tabs' });
  readonly #body = h('div', { class: 'stack' });
  readonly #text = h('textarea', { class: 'file', rows: '22', spellcheck: 'false', wrap: 'off' });
  readonly #fileView: Child;
  #result = h('div');
  #cluster: unknown;
  #fileName: string | undefined;
  #mode: 'Form' | 'File' = 'Form';

  constructor(page: Page, schema: Schema, name: string | undefined, stored: StoredSpec | undefined) {
    this.#page = page;
    this.#schema = schema;
    this.#name = name;
    this.#cluster = stored?.cluster ?? blankSpec(page.tenant.providers[0]);
    const example = (provider: string): Child =>
      button(
        providerTitle(provider),
        async () =>
          this.#load(undefined, (await page.general.call('GET /starters/:provider', { params: { provider } })).text),
        'small',
      );
    this.#fileView = h(
      'div',
      { class: 'card stack' },
      labelled(
        'Open a file',
        filePicker(false, (file, text) => this.#load(file, text)),
        'A Slipway spec, or a file of EKS Anywhere, KubeOne, Cluster API or CSE.',
      ),
      !stored && row('Or start from an example:', page.tenant.providers.map(example)),
      labelled('Text of the file', this.#text),
      importOptions(this.#options),
    );
  }

  view(): Child {
    const page = this.#page;
    const permit = (): Child => PERMISSIONS.map(([key, text]) => checkbox(text, (is) => (this.#permissions[key] = is)));
    const back = link(this.#name === undefined ? href(page) : href(page, 'clusters', this.#name), 'Cancel', 'button');
    const form = h(
      'form',
      { class: 'stack' },
      this.#modes,
      this.#body,
      h(
        'div',
        { class: 'card stack' },
        attachments(this.#files, () => this.#report(null)),
        this.#name !== undefined && folded('Permissions for this change', permit),
      ),
      row(h('button', { class: 'primary' }, 'Show the plan'), back),
    );
    on(form, 'input', () => this.#report(null));
    on(form, 'submit', () => this.#plan());
    this.#draw();
    return [form, this.#result];
  }

  #draw(): void {
    const tabs = (['Form', 'File'] as const).map((mode) => {
      const tab = button(mode, () => mode === this.#mode || this.#switch());
      tab.ariaPressed = String(mode === this.#mode);
      return tab;
    });
    fill(this.#modes, tabs);
    const slot = {
      get: () => this.#cluster,
      set: (value: unknown) => {
        this.#cluster = value;
        this.#report(null);
      },
    };
    fill(
      this.#body,
      this.#mode === 'File'
        ? this.#fileView
        : specForm(this.#schema, slot, this.#page.tenant.providers, this.#name !== undefined),
    );
  }

  #load(fileName: string | undefined, text: string): void {
    this.#fileName = fileName;
    this.#text.value = text;
    this.#report(null);
  }

  #source(): Source {
    const files = Object.fromEntries(this.#files);
    if (this.#mode === 'Form') return { text: JSON.stringify(this.#cluster, null, 2), files };
    return { text: this.#text.value, fileName: this.#fileName, files, options: { ...this.#options } };
  }

  /** The server reads and writes the YAML. A form that is not yet a valid spec becomes JSON, which is a file too. */
  async #switch(): Promise<void> {
    const source = this.#source();
    const { spec, format, findings } = await this.#page.api.call('POST /validations', { body: source });
    if (this.#mode === 'Form') this.#load(undefined, spec?.yaml ?? source.text);
    else if (format === 'slipway') this.#cluster = spec?.cluster;
    else if (spec)
      return this.#report(
        section("The form is for Slipway's own specs", empty("Another tool's file is planned and applied as it is.")),
      );
    else if (source.text.trim() && source.text !== JSON.stringify(this.#cluster, null, 2))
      return this.#report(section('The form needs a valid spec', findingList(findings)));
    this.#mode = this.#mode === 'Form' ? 'File' : 'Form';
    this.#report(null);
    this.#draw();
  }

  async #plan(): Promise<void> {
    const request = { source: this.#source(), cluster: this.#name, ...this.#permissions };
    this.#report(waiting('Checking the spec and the machines'));
    const mine = this.#result;
    const view = await this.#page.api
      .call('POST /plans', { body: request })
      .then((result) => planView(this.#page, request, result), problem);
    if (this.#result === mine) this.#report(view);
  }

  #report(content: Child): void {
    const next = h('div', { tabindex: '-1' }, content);
    this.#result.replaceWith(next);
    this.#result = next;
    if (content) next.focus();
  }
}

export function editorView(page: Page, cluster?: string): Child {
  const load = (): Promise<[unknown, StoredSpec | undefined]> =>
    Promise.all([
      page.general.call('GET /schema'),
      cluster === undefined ? undefined : page.api.call('GET /clusters/:cluster/spec', { params: { cluster } }),
    ]);
  return [
    heading(cluster === undefined ? 'New cluster' : `Edit ${cluster}`),
    page.operates
      ? loading(page, 'Preparing the form', load, ([schema, stored]) =>
          new Editor(page, schema as Schema, cluster, stored).view(),
        )
      : empty('Only an operator can create or edit a cluster.'),
  ];
}
