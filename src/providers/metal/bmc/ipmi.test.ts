import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { IpmiBmc } from './ipmi.ts';

// ipmi_sim is never busy, so a script gives ipmitool's words for these completion codes.
test.each([
  ['Node busy', true],
  ['BMC initialization in progress', true],
  ['Invalid command', false],
])('"%s" is worth another try: %s', async (says, transient) => {
  const PATH = mkdtempSync(join(tmpdir(), 'slipway-ipmi-'));
  onTestFinished(() => rmSync(PATH, { recursive: true }));
  const script = `#!/bin/sh\necho 'Unable to get Chassis Power Status: ${says}' >&2\nexit 1\n`;
  writeFileSync(join(PATH, 'ipmitool'), script, { mode: 0o700 });
  const login = { username: 'admin', password: 'secret', loginSource: 'row 2' };
  const bmc = new IpmiBmc({ machine: 'rack1', address: '127.0.0.1', ...login, env: { PATH } });
  await expect(bmc.power(new AbortController().signal)).rejects.toMatchObject({ code: 'BMC_REFUSED', transient });
});
