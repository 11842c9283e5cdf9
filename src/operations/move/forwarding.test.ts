import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sample, sampleJson } from '../../../test/fixtures/formats/sample.ts';
import { decode } from '../../state/format.ts';
import { FORWARDING_FORMAT } from './forwarding.ts';

test("a moved cluster's note of format 1 is read whole", () => {
  const file = 'forwarding-1.json';
  expect(decode(FORWARDING_FORMAT, readFileSync(sample(file), 'utf8'), 'moved', file)).toEqual(sampleJson(file).state);
});
