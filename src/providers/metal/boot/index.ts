export type { Armed, BootService, DiskImage, Identity, Job, Outcome, Seed, Server } from './job.ts';
export { DEFAULT_PORT, SEED_FOLDER } from './protocol.ts';
