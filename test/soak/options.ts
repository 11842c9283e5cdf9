import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { OPERATIONS } from './operations.ts';

const USAGE = `Usage: npm run test:soak -- [--seed TEXT] [--rounds N] [--operations N | KIND,KIND...] [--keep-going]
A count of 0 leaves that half out. The kinds are: ${Object.keys(OPERATIONS).join(', ')}.`;

function parse() {
  const { values } = parseArgs({
    options: {
      seed: { type: 'string', default: String(randomInt(1e6)) },
      rounds: { type: 'string', default: '30' },
      operations: { type: 'string', default: '20' },
      'keep-going': { type: 'boolean', default: false },
    },
  });
  if (!/^\d+$/.test(values.rounds)) throw new Error(`--rounds takes a number, not "${values.rounds}".`);
  const operations = /^\d+$/.test(values.operations) ? Number(values.operations) : values.operations.split(',');
  const unknown = Array.isArray(operations) ? operations.find((kind) => !Object.hasOwn(OPERATIONS, kind)) : undefined;
  if (unknown !== undefined) throw new Error(`There is no operation "${unknown}".`);
  return { seed: values.seed, rounds: Number(values.rounds), operations, keepGoing: values['keep-going'] };
}

export function readOptions() {
  try {
    return parse();
  } catch (error: any) {
    console.error(`${error.message}\n${USAGE}`);
    return process.exit(2);
  }
}
