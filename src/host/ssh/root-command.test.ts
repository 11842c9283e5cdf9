import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findProgram } from '../../util/process.ts';
import { quoteAll } from '../quote.ts';
import { forAnyShell } from './root-command.ts';

const shells = ['sh', 'bash', 'zsh', 'tcsh', 'fish'].filter((shell) => findProgram(shell, process.env));

test.for(shells)('%s as the login shell passes any words on unchanged', (shell) => {
  const character = fc.constantFrom(...'a7 \n\t\'"\\!$`%-#*~(){};é☃');
  const property = fc.property(fc.array(fc.string({ unit: character }), { minLength: 1 }), (words) => {
    const line = forAnyShell(quoteAll(['printf', '%s|', ...words]));
    expect(execFileSync(shell, ['-c', line]).toString()).toBe(`${words.join('|')}|`);
  });
  fc.assert(property, { seed: 3, numRuns: 25 });
});
