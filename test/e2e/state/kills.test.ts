import { test } from 'vitest';
import { writerRuns } from '../../bed/writer-runs.ts';

const { expectOldOrNew } = writerRuns();

// The state has its turn in core.test.ts. The audit log's line is written in one call, which no kill cuts short.
test.each(['kubeconfig', 'backup', 'cache', 'plan'] as const)(
  'a kill at any request to the file system leaves the old %s or the new',
  (name) => expectOldOrNew(name),
);
