import { expect, test } from 'vitest';
import { describeHop, hopsOf } from './versions.ts';

test.each([
  [undefined, ['1.36.1 with etcd 3.6.11', '1.37.3']],
  ['3.6.12-0', ['1.37.3']],
  ['3.5.33-0', ['1.36.1 with etcd 3.6.11', '1.37.3']],
  ['3.5.21-0', ['1.36.1 with etcd 3.5.32', '1.36.1 with etcd 3.6.11', '1.37.3']],
])('from etcd %s, no minor and no required patch is skipped', (etcdTag, hops) => {
  const record = { releaseSource: 'upstream', version: '1.36.1', targetVersion: '1.37.3', etcdTag } as const;
  expect(hopsOf(record).map(describeHop)).toEqual(hops);
});
