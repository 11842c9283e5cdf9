import type { Finding, Location } from '../model/finding.ts';

/** What is at stake when a field is not carried over. `apply` refuses all but `minor` unless it is told otherwise. */
export type Weight = 'minor' | 'security' | 'shape';

export interface Loss {
  readonly weight: Weight;
  readonly finding: Finding;
}

/** Something that the file leaves open. It is well formed, but no cluster can be planned from it. */
export interface Need {
  /** Only the machines' provider needs it, so a rehearsal on `local` goes without. */
  readonly ofProvider: boolean;
  readonly finding: Finding;
}

export interface Remark {
  readonly code: Uppercase<string>;
  readonly message: string;
  readonly fix: string;
  readonly location: Location;
  /** The command line's words that would settle it, such as ['--hardware-csv', 'FILE']. */
  readonly flags?: readonly string[];
}

const LOSS_CODES = { minor: 'FIELD_DROPPED', security: 'LOSS_OF_SECURITY', shape: 'LOSS_OF_SHAPE' } as const;

const findingOf = (remark: Remark, severity: Finding['severity']): Finding => ({
  ...remark,
  severity,
  subject: { kind: 'File', name: remark.location.file },
});

/** All that an importer has to say of its input. Nothing is thrown, so that everything is said at once. */
export class Ledger {
  readonly refusals: Finding[] = [];
  readonly needs: Need[] = [];
  readonly losses: Loss[] = [];
  readonly notes: Finding[] = [];
  readonly #said = new Set<string>();

  /** The source tool rejects this, so even `validate` and `convert` fail. */
  refuse(remark: Remark): void {
    if (this.#isNew(remark)) this.refusals.push(findingOf(remark, 'error'));
  }

  need(remark: Remark, ofProvider: boolean = false): void {
    if (this.#isNew(remark)) this.needs.push({ ofProvider, finding: findingOf(remark, 'error') });
  }

  lose(weight: Weight, remark: Omit<Remark, 'code'>): void {
    const coded = { code: LOSS_CODES[weight], ...remark };
    if (this.#isNew(coded)) this.losses.push({ weight, finding: findingOf(coded, 'warning') });
  }

  /** Carried over, but not quite as it was. */
  note(remark: Remark): void {
    if (this.#isNew(remark)) this.notes.push(findingOf(remark, 'warning'));
  }

  /** Several groups may read one template. */
  #isNew({ code, message, location }: Remark): boolean {
    return this.#said.size < this.#said.add(JSON.stringify([code, message, location])).size;
  }
}
