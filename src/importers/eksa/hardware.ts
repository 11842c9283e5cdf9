import type { Hardware } from '../../spec/hardware/read.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { hardwareOf, inventoryOf } from '../hardware.ts';
import { block, type Reading, type SourceGroup } from './platform.ts';
import { oneOf, required } from './rules.ts';

type Labels = Readonly<Record<string, string>>;

/** Which machines a machine config may take. */
interface Choice {
  readonly field: Field;
  readonly selector: Labels;
  /** The selector is a label that the import gives to the machines, since none of their own says the same. */
  readonly isMade: boolean;
  matches(labels: Labels): boolean;
}

export interface Inventory {
  readonly provider: Record<string, Draft>;
  readonly choices: ReadonlyMap<SourceGroup, { readonly selector?: Draft; readonly disks: readonly string[] }>;
}

const hasAll = (labels: Labels, wanted: Labels): boolean =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);

function expressionOf(field: Field): (labels: Labels) => boolean {
  const key = required(field.get('key')) ?? '';
  required(field.get('operator'));
  const operator = oneOf(field.get('operator'), ['In', 'NotIn', 'Exists', 'DoesNotExist']);
  const values = field.get('values').texts();
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (operator && takesValues !== values.length > 0) {
    const says = `must be ${takesValues ? 'given' : 'left out'} for the operator ${operator}`;
    field.get('values').refuse(says, 'Correct the values or the operator.');
  }
  const holds = (labels: Labels): boolean =>
    Object.hasOwn(labels, key) && (!takesValues || values.includes(labels[key] ?? ''));
  return (labels) => holds(labels) === (operator === 'In' || operator === 'Exists');
}

function affinityOf(field: Field, madeLabel: string): Choice {
  const terms = field
    .get('required')
    .items()
    .map((term) => ({
      wanted: term.at('labelSelector.matchLabels').textMap(),
      expressions: term.at('labelSelector.matchExpressions').items().map(expressionOf),
    }));
  if (terms.length === 0) field.get('required').refuse('must have at least one term', 'Add a labelSelector.');
  for (const weight of field
    .get('preferred')
    .items()
    .map((term) => term.get('weight'))) {
    const value = weight.integer() ?? 0;
    if (value < 1 || value > 100) weight.refuse('must be in the range 1 to 100', 'Write such a number.');
  }
  field
    .get('preferred')
    .lose('minor', 'any machine that the required terms allow may be taken', 'Make the term required.');
  const plain = terms.length === 1 && terms[0]?.expressions.length === 0 ? terms[0].wanted : undefined;
  return {
    field,
    selector: plain ?? { [madeLabel]: 'true' },
    isMade: !plain,
    matches: (labels) =>
      terms.some(({ wanted, expressions }) => hasAll(labels, wanted) && expressions.every((test) => test(labels))),
  };
}

function choiceOf(group: SourceGroup, config: Field): Choice | undefined {
  const [field, affinity] = [config.get('hardwareSelector'), config.get('hardwareAffinity')];
  const selector = field.textMap();
  const pairs = Object.keys(selector).length;
  if (affinity.present && pairs > 0)
    affinity.refuse('and hardwareSelector are mutually exclusive', 'Keep one of them.');
  else if (affinity.present)
    return affinityOf(affinity, `affinity.slipway.dev/${group.field.at('machineGroupRef.name').peek()}`);
  else if (pairs === 0)
    field.refuse('or hardwareAffinity must be specified', 'Write a label of the hardware, as in {type: cp}.');
  else if (pairs > 1) field.refuse('must have only one key and value', 'Keep one, or use hardwareAffinity.');
  else return { field, selector, isMade: false, matches: (labels) => hasAll(labels, selector) };
  return undefined;
}

const described = ({ selector }: Choice): string =>
  Object.entries(selector)
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(',');

function checkSupply(reading: Reading, machines: readonly Hardware[], chosen: ReadonlyMap<SourceGroup, Choice>): void {
  const distinct = new Map([...chosen.values()].map((choice) => [described(choice), choice]));
  for (const [name, choice] of distinct) {
    const wanted = [...chosen].reduce((sum, [{ count }, each]) => sum + (described(each) === name ? count : 0), 0);
    const found = machines.filter(({ labels }) => choice.matches(labels)).length;
    if (found >= wanted) continue;
    const says = `matches ${found} of the CSV's machines, but ${wanted} ${wanted === 1 ? 'is' : 'are'} needed`;
    const label = choice.isMade ? 'labels that match' : `the label ${name}`;
    block(
      reading,
      'HARDWARE_SHORT',
      choice.field,
      says,
      `List every machine of the cluster, with ${label}. Letter case matters.`,
    );
  }
  const file = reading.companions.hardwareCsv?.file ?? reading.file;
  for (const { row, hostname, labels } of machines) {
    // EKS Anywhere lets an affinity's expressions overlap with other groups.
    const matched = [...distinct]
      .filter(([, choice]) => !choice.isMade && choice.matches(labels))
      .map(([name]) => name);
    if (matched.length < 2) continue;
    const message = `Row ${row}: ${hostname} must satisfy only one selector, but matches ${matched.join(' and ')}.`;
    const fix = 'Change its labels, or the selectors.';
    reading.ledger.refuse({ code: 'HARDWARE_AMBIGUOUS', message, fix, location: { file, line: row } });
  }
}

/** The machines of the hardware CSV without their BMC logins, which stay in that file, and each group's share. */
export function readInventory(reading: Reading, configs: readonly [SourceGroup, Field][]): Inventory {
  const chosen = new Map<SourceGroup, Choice>();
  for (const [group, config] of configs) {
    const choice = choiceOf(group, config);
    if (choice) chosen.set(group, choice);
  }
  const machines = hardwareOf(reading, reading.spec.get('datacenterRef'));
  if (machines) checkSupply(reading, machines, chosen);

  const labelled = ({ labels, ...rest }: Hardware): Hardware => {
    const made = [...chosen.values()].filter((choice) => choice.isMade && choice.matches(labels));
    const all = Object.fromEntries([labels, ...made.map(({ selector }) => selector)].flatMap(Object.entries));
    return { ...rest, labels: all };
  };
  const shareOf = ({ field, selector, matches }: Choice): { selector: Draft; disks: string[] } => ({
    selector: field.as(selector),
    disks: (machines ?? []).filter(({ labels }) => matches(labels)).map(({ disk }) => disk),
  });
  return {
    provider: inventoryOf(reading, machines?.map(labelled)),
    choices: new Map([...chosen].map(([group, choice]) => [group, shareOf(choice)])),
  };
}
