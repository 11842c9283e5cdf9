import { isTransient } from '../../../model/error.ts';
import { faultError, faultOf, notYet } from './faults.ts';
import { type Login, managerIn, type Soap } from './soap.ts';
import type { Fields, Ref, Xml } from './xml.ts';

const ATTEMPTS = 10;
const PAGE = 1000;

/** An object with the properties that were asked for. One that is unset, or hidden from the account, is missing. */
export class Item {
  readonly ref: Ref;
  readonly #values: ReadonlyMap<string | undefined, Xml | undefined>;

  constructor(ref: Ref, properties: readonly Xml[]) {
    this.ref = ref;
    this.#values = new Map(properties.map((each) => [each.text('name'), each.get('val')]));
  }

  get(property: string): Xml | undefined {
    return this.#values.get(property);
  }

  text(property: string): string | undefined {
    return this.get(property)?.content || undefined;
  }

  /** The members of an array. */
  list(property: string): readonly Xml[] {
    return this.get(property)?.children ?? [];
  }
}

/** The properties to read, by the type of object. */
export type Wanted = Readonly<Record<string, readonly string[]>>;

const purpose = 'list its inventory';

function itemsIn(page: Xml): Item[] {
  return page.all('objects').flatMap((object) => {
    // An expired session shows here, and not as a fault of the call.
    const failures = object.all('missingSet.fault').filter((each) => each.get('fault')?.kind !== 'NoPermission');
    const [failure] = failures;
    if (failure?.get('fault')?.kind === 'ManagedObjectNotFound') return [];
    if (failure) throw faultError(purpose, failure.get('fault'), failure.text('localizedMessage'));
    return object.all('obj').map(({ asRef }) => new Item(asRef, object.all('propSet')));
  });
}

async function allPages(soap: Soap, login: Login, specSet: Fields, signal: AbortSignal): Promise<Item[]> {
  const common = { on: 'propertyCollector', purpose };
  const first = { ...common, method: 'RetrievePropertiesEx', fields: { specSet, options: { maxObjects: PAGE } } };
  for (let attempt = 1; ; attempt++) {
    const pages = await soap.send(login, { ...first, repeatable: true }, signal);
    try {
      for (let token = pages[0]?.text('token'); token;) {
        // Asking again for a page whose reply was lost might skip it, so the list is begun anew.
        const next = await soap.send(
          login,
          { ...common, method: 'ContinueRetrievePropertiesEx', fields: { token } },
          signal,
        );
        pages.push(...next);
        token = next[0]?.text('token');
      }
    } catch (error) {
      if (isTransient(error) && faultOf(error) === undefined && attempt < ATTEMPTS) continue;
      throw error;
    }
    return pages.flatMap(itemsIn);
  }
}

function retrieve(soap: Soap, wanted: Wanted, from: (login: Login) => Fields[], signal: AbortSignal): Promise<Item[]> {
  const propSet = Object.entries(wanted).map(([type, pathSet]) => ({ type, pathSet }));
  const specSet = (login: Login): Fields => ({ propSet, objectSet: from(login), reportMissingObjectsInResults: true });
  return soap.inSession((login) => allPages(soap, login, specSet(login), signal), signal);
}

/** Those of the objects that exist. They are all of one type. */
export async function read(
  soap: Soap,
  refs: readonly Ref[],
  properties: readonly string[],
  signal: AbortSignal,
): Promise<Item[]> {
  const [first] = refs;
  return first
    ? retrieve(soap, { [first.type]: properties }, () => refs.map((obj) => ({ obj, skip: false })), signal)
    : [];
}

const step = (name: string, type: string, path: string, next: readonly string[]): Fields => ({
  $kind: 'TraversalSpec',
  name,
  type,
  path,
  skip: false,
  selectSet: next.map((each) => ({ $kind: 'SelectionSpec', name: each })),
});

const FOLDERS = ['vmFolder', 'hostFolder', 'datastoreFolder', 'networkFolder'];
const TREE = [
  step('children', 'Folder', 'childEntity', ['children', ...FOLDERS, 'rootPool', 'members']),
  ...FOLDERS.map((folder) => step(folder, 'Datacenter', folder, ['children'])),
  step('rootPool', 'ComputeResource', 'resourcePool', ['pools']),
  step('pools', 'ResourcePool', 'resourcePool', ['pools', 'members']),
  step('members', 'VirtualApp', 'vm', []),
];

/** Everything of the wanted types that the account can see, and the folders. */
export async function walk(soap: Soap, wanted: Wanted, signal: AbortSignal): Promise<Item[]> {
  const from = (login: Login): Fields[] => [{ obj: managerIn(login, 'rootFolder'), skip: false, selectSet: TREE }];
  const items = await retrieve(soap, { Folder: ['name'], ...wanted }, from, signal);
  // A true answer holds at least the root folder, so an empty one cannot pass for an empty vCenter.
  if (items.length === 0) throw notYet('vCenter listed nothing, not even its root folder.');
  return items;
}
