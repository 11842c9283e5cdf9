import type { Evidence } from '../model/finding.ts';
import { isUsable } from './access.ts';
import type { Instance, Signs } from './driver.ts';

const QUOTED_LINES = 12;

export interface ConsoleReading {
  /** How far cloud-init has come in the last boot. Left out if it has printed nothing. */
  readonly cloudInit?: 'running' | 'finished';
  /** It ended without a datasource, and so without user data. */
  readonly noDatasource: boolean;
  /** From its table of interfaces. Left out if it has printed none. */
  readonly addresses?: readonly string[];
}

const linesOf = (log: string): string[] =>
  log
    // oxlint-disable-next-line no-control-regex
    .replace(/\u001b\[[0-9;?]*[A-Za-z]/g, '')
    .split(/[\r\n]+/)
    .map((line) => line.replace(/\p{Cc}/gu, ' ').trim())
    .filter(Boolean);

/** What cloud-init has said on a serial console. */
export function readConsole(log: string = ''): ConsoleReading {
  const all = linesOf(log);
  const lines = all.slice(
    Math.max(
      all.findLastIndex((line) => /Cloud-init v\. \S+ running 'init-local'/.test(line)),
      0,
    ),
  );
  const last = lines.findLast((line) => /Cloud-init v\. \S+ (running|finished)/.test(line));
  const rows = lines.flatMap(
    (line) => /ci-info: \|\s*\S+\s*\|\s*(?:True|False)\s*\|\s*([^\s|/]+)/.exec(line)?.[1] ?? [],
  );
  return {
    ...(last && { cloudInit: last.includes(' finished') ? 'finished' : 'running' }),
    noDatasource: /finished at .*DataSourceNone/.test(last ?? ''),
    ...(rows.length > 0 && { addresses: rows.filter(isUsable) }),
  };
}

/** All that the provider sees of a machine, fit to be quoted. */
export function evidenceOf(seen: Instance & Signs): Evidence[] {
  const { state, agent, guestAddresses, addresses, hostname, userDataRead, evidence = [] } = seen;
  const facts = [
    state === 'running' ? 'powered on' : 'not running',
    agent !== undefined && `guest agent ${agent ? 'reports' : 'does not report'}`,
    `address ${(guestAddresses ?? addresses).join(', ') || 'none'}`,
    hostname && `host name ${hostname}`,
    userDataRead !== undefined && `user data ${userDataRead ? 'fetched' : 'not fetched'}`,
  ];
  const tail = linesOf(seen.console ?? '')
    .slice(-QUOTED_LINES)
    .map((line) => line.slice(0, 240));
  return [
    { source: 'provider', text: facts.filter(Boolean).join('; ') },
    ...evidence,
    ...(tail.length > 0 ? [{ source: 'console', text: tail.join('\n') }] : []),
  ];
}
