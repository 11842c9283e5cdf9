// Validates XML against VMware's own schemas, which are read where they lie.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const ROOT = resolve('../shared/corpus/schemas/vcd');

/** Why nothing can be validated here, if that is so. */
export function schemasMissing(): string | undefined {
  if (!existsSync(ROOT)) return 'there is no corpus with the XSDs beside the project';
  return spawnSync('xmllint', ['--version']).error ? 'xmllint is not installed' : undefined;
}

const at = (path: string): string => pathToFileURL(join(ROOT, path)).href;

const CATALOG = `<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">
  ${['ovf/envelope/1/', 'ovf/environment/1/', 'wbem/wscim/1/cim-schema/2.22.0/', 'wbem/wscim/1/']
    .map(
      (path) =>
        `<rewriteURI uriStartString="http://schemas.dmtf.org/${path}" rewritePrefix="${at('schemas/external/ovf1.1/')}"/>`,
    )
    .join('\n')}
  <uri name="http://www.w3.org/2001/xml.xsd" uri="${at('schemas/external/xml.xsd')}"/>
</catalog>`;

const SCHEMA = `<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" targetNamespace="http://www.vmware.com/vcloud/v1.5">
  <xs:include schemaLocation="${at('1.5/schemas/vcloud/vApp.xsd')}"/>
  <xs:include schemaLocation="${at('1.5/schemas/vcloud/vAppTemplate.xsd')}"/>
  <!-- They refer to these two, which no request holds, and do not define them. -->
  <xs:complexType name="SupportedOperatingSystemsInfoType"/>
  <xs:complexType name="HardDiskAdapterType"/>
</xs:schema>`;

// These schemas are older than compute policies, and lack the files that define the two other documents.
const NEWER = /<ComputePolicy>.*?<\/ComputePolicy>/gs;
const UNDEFINED = /<(ProductSectionList|DiskAttachOrDetachParams)\b/;

/** What xmllint finds wrong with the documents. */
export function schemaViolations(documents: readonly string[]): string[] {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-xsd-'));
  const write = (name: string, text: string): string => (writeFileSync(join(folder, name), text), name);
  try {
    const known = [...new Set(documents)].filter((text) => !UNDEFINED.test(text));
    if (known.length === 0) return [];
    const files = known.map((text, i) => write(`${i}.xml`, text.replace(NEWER, '')));
    const env = { ...process.env, XML_CATALOG_FILES: join(folder, write('catalog.xml', CATALOG)) };
    const { status, stderr } = spawnSync(
      'xmllint',
      ['--nonet', '--noout', '--schema', write('all.xsd', SCHEMA), ...files],
      { cwd: folder, env, encoding: 'utf8' },
    );
    return status === 0 ? [] : stderr.split('\n').filter((line) => line && !/ validates$|Skipping import/.test(line));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The same for a test that goes on without the schemas, and says so. */
export function violationsIfCheckable(documents: readonly string[]): string[] {
  const missing = schemasMissing();
  if (missing) console.log(`The requests met only the fake's own checks, and not the XSDs: ${missing}.`);
  return missing ? [] : schemaViolations(documents);
}
