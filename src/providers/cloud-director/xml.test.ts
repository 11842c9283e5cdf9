import fc from 'fast-check';
import { expect, test } from 'vitest';
import { attribute, element, leaf, parseXml, textAt, writeXml } from './xml.ts';

test("users' text stays text, in an attribute and in an element", () => {
  const piece = fc.oneof(
    fc.constantFrom('&', '<', '>', '"', "'", '&amp;', '&#10;', ']]>', '<!--', '\r', '\n', '\t', 'é', '😀'),
    fc.string(),
  );
  const text = fc.array(piece).map((pieces) => pieces.join(''));
  const property = fc.property(text, (value) => {
    const read = parseXml(writeXml(element('Vm', { name: value }, leaf('Description', value))));
    expect([attribute(read, 'name'), textAt(read, 'Description')]).toEqual([value, value]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('prefixes, references and CDATA read alike', () => {
  const read = parseXml(
    '<n:Vm xmlns:n="x" xmlns:key="y" n:key="a&#x41;&apos;"><n:Name>007<![CDATA[&amp;]]></n:Name></n:Vm>',
  );
  expect([attribute(read, 'key'), textAt(read, 'Name')]).toEqual(["aA'", '007&amp;']);
});

test.each(['', 'Bad gateway', '{"a":1}', '<Vm><Name></Vm>'])('%j is no document', (text) => {
  expect(parseXml(text)).toBeUndefined();
});
