// Shows that the model has teeth: plants each bug in a bundled copy of Slipway, and requires the model to catch it.
// An argument chooses the bugs whose names match it. No source file is written.
import { join } from 'node:path';
import { type Bug, BUGS } from './bugs.ts';
import { Program } from './program.ts';

/** Why the bug does not count as caught, if it does not. */
async function missOf({ scenario, caught, edits }: Bug): Promise<string | undefined> {
  const unplanted = new Set(edits);
  const program = await Program.build((path, source) =>
    edits.reduce((text, edit) => {
      const [file, from, to] = edit;
      const parts = path === join('src/operations', file) ? text.split(from) : [];
      return parts.length === 2 && unplanted.delete(edit) ? parts.join(to) : text;
    }, source),
  );
  try {
    for (const [file, from] of unplanted) return `${file} does not have this exactly once: ${from}`;
    await program.explore(scenario, 1);
    return `"${scenario}" passes with it`;
  } catch (error: any) {
    return caught.test(error.message) ? undefined : `"${scenario}" fails otherwise: ${error.message.slice(0, 600)}`;
  } finally {
    program.close();
  }
}

const chosen = BUGS.filter(({ name }) => new RegExp(process.argv[2] ?? '').test(name));
let count = 0;
for (const bug of chosen) {
  const miss = await missOf(bug);
  console.log(miss === undefined ? `caught: ${bug.name}` : `MISSED: ${bug.name}. ${miss}`);
  if (miss === undefined) count++;
}
console.log(`${count} of ${chosen.length} planted bugs were caught.`);
process.exitCode = count > 0 && count === chosen.length ? 0 : 1;
